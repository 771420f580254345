// Linked into each shared library that `fluoro cc` builds. It announces the library's sleds before
// any of its constructors run, if the process has a runtime, and does nothing otherwise.
#include "format/registration.h"

// NOLINTBEGIN(readability-redundant-declaration): here they are weak
#pragma GCC visibility push(default)
__attribute__((weak)) void __fluoro_register(const struct registration *registration);
__attribute__((weak)) void __fluoro_unregister(const struct registration *registration);
#pragma GCC visibility pop
// NOLINTEND(readability-redundant-declaration)

extern const char __start_xray_instr_map[] __attribute__((weak, visibility("hidden")));
extern const char __stop_xray_instr_map[] __attribute__((weak, visibility("hidden")));

static struct registration registration;

static void load(int count, char **arguments, char **environment)
{
    (void)count;
    registration = (struct registration){REGISTRATION_VERSION, __start_xray_instr_map,
                                         __stop_xray_instr_map, arguments, environment};
    if (__fluoro_register)
        __fluoro_register(&registration);
}

static void unload(void)
{
    if (__fluoro_unregister)
        __fluoro_unregister(&registration);
}

__attribute__((section(".init_array.00000"), used)) static void (*const at_load)(int, char **,
                                                                                 char **) = load;
__attribute__((section(".fini_array.00000"), used)) static void (*const at_unload)(void) = unload;

// Event sleds name these, so they must link. Patching points the sleds elsewhere.
__attribute__((weak, visibility("hidden"))) void __xray_CustomEvent(void)
{
}

__attribute__((weak, visibility("hidden"))) void __xray_TypedEvent(void)
{
}
