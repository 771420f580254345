#include "record/control/foreign.h"

#include <elf.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/text.h"
#include "record/control/launch.h"

#ifdef __aarch64__
#define OTHER "x86_64"
enum { OTHER_MACHINE = EM_X86_64 };
#else
#define OTHER "aarch64"
enum { OTHER_MACHINE = EM_AARCH64 };
#endif

#define EMULATOR "qemu-" OTHER
#define LIBRARIES "/usr/" OTHER "-linux-gnu"

static bool is_foreign(const struct catalog_file *file)
{
    return file && file->binary && binary_machine(file->binary) == OTHER_MACHINE;
}

static char *find_emulator(void)
{
    char *path = launch_find(EMULATOR);
    return path ? path : launch_find(EMULATOR "-static");
}

bool foreign_recognise(struct foreign *foreign, char *const *command, struct catalog *catalog,
                       struct error *err)
{
    SCOPED(free_pointer) char *path = launch_find(command[0]);
    bool emulator = strncmp(path_base(command[0]), EMULATOR, sizeof EMULATOR - 1) == 0;
    if (!emulator && !(path && is_foreign(catalog_open(catalog, path, path))))
        return true;
    foreign->architecture = OTHER;
    if (!emulator && access(LIBRARIES "/lib", F_OK) == 0)
        setenv("QEMU_LD_PREFIX", LIBRARIES, 0);
    if (emulator || access("/proc/sys/fs/binfmt_misc/" EMULATOR, F_OK) == 0)
        return true;
    char *found = find_emulator();
    if (!found)
        return error_set(err, ERR_IO,
                         "%s is a program for " OTHER "; to run it here, install " EMULATOR
                         " (Debian's qemu-user)",
                         command[0]);
    size_t count = 1;
    while (command[count])
        count++;
    char **words = foreign->command = xcalloc(count + 4, sizeof *words);
    words[0] = found;
    words[1] = xstrdup("-0");
    words[2] = xstrdup(command[0]);
    words[3] = xstrdup(path);
    for (size_t i = 1; i < count; i++)
        words[3 + i] = xstrdup(command[i]);
    return true;
}

void foreign_free(struct foreign *foreign)
{
    for (char **word = foreign->command; word && *word; word++)
        free(*word);
    free(foreign->command);
}

bool foreign_seen(const struct catalog *catalog)
{
    for (size_t i = 0; i < catalog->files.count; i++)
        if (catalog->files.items[i]->announced && is_foreign(catalog->files.items[i]))
            return true;
    return false;
}
