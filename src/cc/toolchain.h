// Which compiler a command is, what it builds for, and what its links need from us.
#pragma once

#include "cc/arguments.h"

enum family { FAMILY_GCC, FAMILY_CLANG };

struct toolchain {
    enum family family;
    int major;
    const char *machine; // "x86_64" or "aarch64"
};

// Asks the compiler, since `cc` or `mpicc` may be anything. `target` holds the options that choose
// the machine. Fails, and names a compiler that works, for what cannot be instrumented.
bool toolchain_identify(struct toolchain *toolchain, const char *compiler,
                        const struct words *target, struct error *err);

// Appends the linker's own arguments that put the runtime for `machine` into an executable, or the
// object that registers a shared library into one. Other products need nothing.
bool runtime_link_arguments(struct words *linker, const char *machine, const struct request *link,
                            struct error *err);
