// Linked into each shared library that `fluoro cc` builds. It announces the library's sleds before
// any of its constructors run, if the process has a runtime, and does nothing otherwise.
#include <fcntl.h>
#include <sys/syscall.h>

#include "runtime/link/owner.h"

// NOLINTBEGIN(readability-redundant-declaration): here they are weak
#pragma GCC visibility push(default)
__attribute__((weak)) void __fluoro_register(const struct registration *registration);
__attribute__((weak)) void __fluoro_unregister(const struct registration *registration);
__attribute__((weak)) unsigned long getauxval(unsigned long type);
#pragma GCC visibility pop
// NOLINTEND(readability-redundant-declaration)

extern const char __start_xray_instr_map[] __attribute__((weak, visibility("hidden")));
extern const char __stop_xray_instr_map[] __attribute__((weak, visibility("hidden")));

static struct registration registration;
static struct runtime_entries runtime;

static long system_call(long number, long a, long b, long c)
{
#ifdef __x86_64__
    __asm__ volatile("syscall" : "+a"(number) : "D"(a), "S"(b), "d"(c) : "rcx", "r11", "memory");
    return number;
#else
    register long x8 __asm__("x8") = number, x0 __asm__("x0") = a, x1 __asm__("x1") = b,
                     x2 __asm__("x2") = c;
    __asm__ volatile("svc #0" : "+r"(x0) : "r"(x8), "r"(x1), "r"(x2) : "memory");
    return x0;
#endif
}

// A library that needs nothing of libc has none in a namespace of its own. The loader has just made
// these same calls, so no sandbox forbids them.
static uintptr_t program_headers(void)
{
    if (getauxval)
        return getauxval(AT_PHDR);
    long fd = system_call(SYS_openat, AT_FDCWD, (long)"/proc/self/auxv", O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return 0;
    ElfW(auxv_t) entry = {0};
    while (entry.a_type != AT_PHDR &&
           system_call(SYS_read, fd, (long)&entry, sizeof entry) == sizeof entry)
        continue;
    system_call(SYS_close, fd, 0, 0);
    return entry.a_type == AT_PHDR ? entry.a_un.a_val : 0;
}

static void load(int count, char **arguments, char **environment)
{
    (void)count;
    registration = (struct registration){REGISTRATION_VERSION, __start_xray_instr_map,
                                         __stop_xray_instr_map, arguments, environment};
    const struct runtime_entries *owner = __fluoro_register ? NULL : owner_find(program_headers());
    runtime = owner ? *owner : (struct runtime_entries){__fluoro_register, __fluoro_unregister};
    if (runtime.add)
        runtime.add(&registration);
}

static void unload(void)
{
    if (runtime.remove)
        runtime.remove(&registration);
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
