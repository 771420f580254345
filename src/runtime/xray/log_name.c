#include "runtime/xray/log_name.h"

#include <errno.h>
#include <sys/random.h>

#include "runtime/os/clock.h"
#include "runtime/os/process.h"
#include "runtime/os/say.h"
#include "runtime/os/text.h"
#include "runtime/xray/settings.h"

enum { SUFFIX_SIZE = 6, TRIES = 100 };

static void choose_suffix(char *suffix)
{
    static const char letters[] = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";
    uint64_t bits = 0;
    if (sys(SYS_getrandom, &bits, sizeof bits, GRND_NONBLOCK) < 0)
        bits = clock_monotonic() * (uint64_t)sys(SYS_getpid);
    for (int i = 0; i < SUFFIX_SIZE; i++, bits /= sizeof letters - 1)
        suffix[i] = letters[bits % (sizeof letters - 1)];
    suffix[SUFFIX_SIZE] = '\0';
}

bool log_file_create(struct log_file *file)
{
    const char *prefix = settings.given[OPTION_PREFIX] ? settings.prefix : DEFAULT_PREFIX;
    long folder = prefix[0] == '/' ? 0 : sys(SYS_getcwd, file->path, PATH_MAX);
    char *name = file->path + (folder > 0 ? folder : 0);
    if (folder > 0)
        name[-1] = '/';
    name[0] = '\0';
    text_append(name, PATH_MAX - SUFFIX_SIZE, prefix);
    text_append(name, PATH_MAX - SUFFIX_SIZE, settings_program_name());
    text_append(name, PATH_MAX - SUFFIX_SIZE, ".");
    size_t stem = text_length(name);
    file->fd = -EEXIST;
    for (int i = 0; i < TRIES && file->fd == -EEXIST; i++) {
        choose_suffix(name + stem);
        file->fd = sys(SYS_openat, AT_FDCWD, name, LOG_OPEN_FLAGS | O_CREAT | O_EXCL, 0600);
    }
    if (file->fd < 0) {
        say_once("cannot create the log %.*sXXXXXX: %s; set xray_logfile_base in " XRAY_VARIABLE,
                 (int)stem, name, say_error(file->fd));
        return false;
    }
    log_file_adopt(file, file->fd);
    if (setting(OPTION_VERBOSITY))
        say("Log file in '%s'", name);
    return true;
}
