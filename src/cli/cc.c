#include "cc/wrapper.h"
#include "cli/usage/command.h"

static int run(void *settings, int count, char **operands, struct error *err)
{
    (void)settings;
    if (count == 0 || operands[0][0] == '-')
        return error_set(err, ERR_USAGE,
                         "name the compiler first, as in: fluoro cc gcc -O2 -g app.c -o app");
    return wrapper_run(operands, (size_t)count, err);
}

const struct command cc_command = {
    .name = "cc",
    .summary = "compile and link a program so that it can be recorded",
    .usage = "COMPILER ARGS...",
    .description =
        "Runs gcc, g++, clang, clang++ or rustc so that every function gets sleds: a few idle "
        "bytes at its entry and exits, which Fluoro patches while it records. Executables get the "
        "runtime. A program that is not being recorded behaves as before and writes nothing.\n\n"
        "It stands in for the compiler in any build, and exits with the compiler's status. Clang's "
        "-fxray options, such as -fxray-instruction-threshold=N and -fxray-attr-list=FILE, choose "
        "fewer functions, under GCC too.",
    .examples = "fluoro cc gcc -O2 -g app.c -o app\n"
                "# Make, Autoconf, CMake and Meson all take the compiler from CC and CXX\n"
                "make CC=\"fluoro cc gcc\" CXX=\"fluoro cc g++\"\n"
                "# Leave out small functions that have no loop\n"
                "fluoro cc clang -O2 -g -fxray-instruction-threshold=50 app.c -o app",
    .parsing = PARSE_NOTHING,
    .run = run,
};
