#include "cc/toolchain.h"

#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "base/paths.h"

// The first releases with --start-no-unused-arguments and with -minstrument-return.
enum { OLDEST_CLANG = 14, OLDEST_GCC = 9 };

#ifdef __aarch64__
static const char host_machine[] = "aarch64";
#else
static const char host_machine[] = "x86_64";
#endif

// The value of a macro in the output of -dM, or 0.
static int macro(const char *macros, const char *name)
{
    SCOPED(free_pointer) char *definition = xasprintf("#define %s ", name);
    const char *found = strstr(macros, definition);
    return found ? (int)strtol(found + strlen(definition), NULL, 10) : 0;
}

static const char *machine_of(const char *macros)
{
    if (!macro(macros, "__linux__") || !macro(macros, "__LP64__") || macro(macros, "__ANDROID__"))
        return NULL;
    if (macro(macros, "__x86_64__"))
        return "x86_64";
    return macro(macros, "__AARCH64EL__") ? "aarch64" : NULL;
}

bool toolchain_identify(struct toolchain *toolchain, const char *compiler,
                        const struct words *target, struct error *err)
{
    SCOPED(vector_free_each) struct words probe = {0};
    words_add(&probe, compiler);
    words_add_all(&probe, target->items, target->count);
    WORDS_ADD(&probe, "-dM", "-E", "-x", "c", "/dev/null");
    SCOPED(free_pointer) char *macros = NULL;
    int status = run_command(probe.items, &macros, ERRORS_DROPPED);
    if (status < 0)
        return error_errno(err, "cannot run %s", compiler);
    if (status != 0 && target->count)
        return error_set(err, ERR_USAGE,
                         "%s does not accept %s; gcc builds for x86-64 Linux, and clang also for "
                         "--target=aarch64-linux-gnu",
                         compiler, target->items[target->count - 1]);

    int clang = macro(macros, "__clang_major__");
    bool imitation = macro(macros, "__INTEL_COMPILER") || macro(macros, "__NVCOMPILER");
    *toolchain = (struct toolchain){
        .family = clang ? FAMILY_CLANG : FAMILY_GCC,
        .major = clang ? clang : macro(macros, "__GNUC__"),
        .machine = machine_of(macros),
    };
    if (imitation || toolchain->major < (clang ? OLDEST_CLANG : OLDEST_GCC))
        return error_set(err, ERR_USAGE,
                         "cannot instrument with %s; use gcc %d or later, clang %d or later, or "
                         "rustc",
                         compiler, OLDEST_GCC, OLDEST_CLANG);
    if (!toolchain->machine)
        return error_set(err, ERR_USAGE,
                         "cannot instrument for the target of %s%s%s; build for 64-bit Linux: "
                         "x86-64 with gcc or clang, or AArch64 with clang",
                         compiler, target->count ? " " : "",
                         target->count ? target->items[target->count - 1] : "");
    if (!clang && strcmp(toolchain->machine, "aarch64") == 0)
        return error_set(err, ERR_USAGE,
                         "%s cannot instrument for AArch64; use clang --target=aarch64-linux-gnu",
                         compiler);
    return true;
}

// `usual` is where the file lies for the host's own machine.
static char *runtime_file(const char *machine, const char *usual, struct error *err)
{
    if (strcmp(machine, host_machine) == 0)
        return support_path(usual, err);
    SCOPED(free_pointer) char *cross = xasprintf("lib/fluoro/%s%s", machine, strrchr(usual, '/'));
    char *path = support_path(cross, err);
    if (!path)
        error_set(err, ERR_IO,
                  "this installation has no runtime for %s (%s); install clang and the C library "
                  "for %s-linux-gnu, then build Fluoro again",
                  machine, cross, machine);
    return path;
}

bool runtime_link_arguments(struct words *linker, const char *machine, const struct request *link,
                            struct error *err)
{
    if (link->product == PRODUCT_LIBRARY) {
        SCOPED(free_pointer) char *object = runtime_file(machine, "lib/fluoro/object.o", err);
        if (object)
            words_add(linker, object);
        return object != NULL;
    }
    if (link->product != PRODUCT_EXECUTABLE)
        return true;
    // Libraries must see the runtime's symbols, and --exclude-libs spares only plain objects.
    SCOPED(free_pointer)
    char *runtime =
        link->hides_archives ? runtime_file(machine, "lib/fluoro/runtime.o", IGNORE_ERROR) : NULL;
    if (!runtime && !(runtime = runtime_file(machine, "lib/libfluoro.a", err)))
        return false;
    WORDS_ADD(linker, "--whole-archive", runtime, "--no-whole-archive");
    if (link->is_static)
        return true;
    SCOPED(free_pointer) char *exports = runtime_file(machine, "lib/fluoro/exports.list", err);
    if (!exports)
        return false;
    SCOPED(free_pointer) char *option = xasprintf("--dynamic-list=%s", exports);
    words_add(linker, option);
    return true;
}
