// Linked with --wrap into the cases that start themselves again. Without a binfmt_misc entry the
// kernel cannot run an AArch64 program, so these put qemu in front of it, as that entry would.
#define _GNU_SOURCE
#include <spawn.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define EMULATOR "qemu-aarch64"
#define UNTRACED __attribute__((xray_never_instrument))

enum { MOST_WORDS = 16 };

int __real_system(const char *command);

UNTRACED int __wrap_execl(const char *path, const char *name, ...)
{
    const char *words[MOST_WORDS] = {EMULATOR, path};
    va_list rest;
    va_start(rest, name);
    for (int i = 2; i < MOST_WORDS - 1 && words[i - 1]; i++)
        words[i] = va_arg(rest, const char *);
    va_end(rest);
    return execvp(EMULATOR, (char **)words);
}

UNTRACED int __wrap_posix_spawn(pid_t *pid, const char *path,
                                const posix_spawn_file_actions_t *actions,
                                const posix_spawnattr_t *attributes, char *const *arguments,
                                char *const *environment)
{
    const char *words[MOST_WORDS] = {EMULATOR, path};
    for (int i = 2; i < MOST_WORDS - 1 && words[i - 1]; i++)
        words[i] = arguments[i - 1];
    return posix_spawnp(pid, EMULATOR, actions, attributes, (char **)words, environment);
}

UNTRACED int __wrap_system(const char *command)
{
    char line[256];
    snprintf(line, sizeof line, EMULATOR " %s", command);
    return __real_system(line);
}
