#include "record/control/obstacles.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "collect/proc.h"
#include "format/arena.h"
#include "format/control.h"
#include "record/control/sandbox.h"
#include "symbols/libraries.h"

char *obstacle_in_file(const struct stat *file)
{
    bool user = file->st_mode & S_ISUID && file->st_uid != getuid();
    bool group = file->st_mode & S_ISGID && file->st_gid != getgid();
    return user || group
               ? xasprintf("it is set-%s, and such a program ignores the recorder; record a copy "
                           "that lacks that bit, or attach to it as root with -p",
                           user ? "uid" : "gid")
               : NULL;
}

char *obstacle_in_runtime(const struct binary *binary)
{
    uint64_t offset;
    struct control control;
    SCOPED(close_fd) int fd = open(binary_object(binary)->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (!binary_section(binary, CONTROL_SECTION, &offset) ||
        pread(fd, &control, sizeof control, (off_t)offset) <
            (ssize_t)offsetof(struct control, owner) ||
        control.magic != CONTROL_MAGIC || control.version == CONTROL_VERSION)
        return NULL;
    return xasprintf(
        "it has the runtime of %s release of Fluoro; link it again with this `fluoro cc`",
        control.version < CONTROL_VERSION ? "an earlier" : "a later");
}

char *obstacle_in_sleds(const struct binary *binary)
{
    size_t count;
    binary_sleds(binary, &count);
    return count && binary_section(binary, BOLT_SECTION, NULL)
               ? xstrdup(
                     "BOLT has rewritten it, which moves or removes sleds and leaves their map as "
                     "it was; record the build from before BOLT, or give --patch a BOLT build that "
                     "has no sleds")
               : NULL;
}

char *obstacle_in_library(const struct binary *binary)
{
    return library_keeps_sleds_to_itself(binary_object(binary)->path)
               ? xstrdup("it has sleds, but not the constructor that tells the runtime of them; "
                         "link it through `fluoro cc` too")
               : NULL;
}

static bool differs_in(pid_t pid, const char *name)
{
    struct stat its = proc_stat(pid, name), ours = proc_stat(getpid(), name);
    return its.st_ino != ours.st_ino || its.st_dev != ours.st_dev;
}

// The two ways to the arena are our /proc, and the socket of format/handover.h.
static char *obstacle_in_confinement(pid_t pid)
{
    if (!differs_in(pid, "ns/user") && !differs_in(pid, "root/proc"))
        return NULL;
    const char *barrier = differs_in(pid, "ns/net")     ? "a network namespace of its own"
                          : proc_status(pid, "Seccomp") ? "a seccomp filter"
                                                        : NULL;
    return barrier
               ? xasprintf("it cannot open the recorder's files in /proc, and has %s, which keeps "
                           "it from the recorder's socket; run the recorder inside its "
                           "container, or attach to it with -p",
                           barrier)
               : NULL;
}

static char *obstacle_in_filters(void)
{
    SCOPED(free_pointer) char *calls = sandbox_needs();
    return xasprintf(
        "it was started under a seccomp filter that might kill it for recording, so it "
        "was left alone. Have the filter allow %s; if it does, start the recorder "
        "under it too, or attach as root with -p",
        calls);
}

static char *obstacle_in_user(uid_t user)
{
    return user == geteuid()
               ? NULL
               : xasprintf("it runs as user %u, who may not share the recorder's memory; record it "
                           "as that user, or attach to it as root with -p",
                           user);
}

static const char *find_variable(const struct bytes *variables, const char *start)
{
    const char *text = (const char *)variables->data;
    for (size_t at = 0; at < variables->size; at += strlen(text + at) + 1)
        if (strncmp(text + at, start, strlen(start)) == 0)
            return text + at;
    return NULL;
}

char *obstacle_in_process(pid_t pid, uint64_t nonce, bool *looked)
{
    SCOPED(bytes_free) struct bytes variables = {0};
    uid_t user = (uid_t)proc_status(pid, "Uid");
    // An exec sets this when the variables are in place. It reads 1 to those who may not look.
    bool ready = proc_stat_field(pid, STAT_CODE_START);
    bool readable = proc_read_all(pid, "environ", &variables);
    *looked = ready && proc_stat_field(pid, STAT_CODE_START);
    if (!*looked)
        return NULL;
    bytes_append(&variables, "", 1);
    SCOPED(free_pointer) char *ours = xasprintf(ARENA_VARIABLE "=%" PRIu64 ":", nonce);
    const char *variable = find_variable(&variables, ours);
    if (variable && proc_status(pid, "Seccomp_filters") > strtol(variable + strlen(ours), NULL, 10))
        return obstacle_in_filters();
    if (!readable || variable)
        return obstacle_in_user(user) ?: (readable ? obstacle_in_confinement(pid) : NULL);
    if (find_variable(&variables, ARENA_VARIABLE "="))
        return xstrdup(
            "it was started under another recorder, whose recording has it; read that one");
    return xstrdup(
        "it was started without " ARENA_VARIABLE
        " in its environment, as by `env -i`; pass the variable on, or attach to it with -p");
}

char *obstacle_in_joining(int error, uid_t user)
{
    switch (error) {
    case ENOTSUP:
        return xstrdup("it has forbidden itself to read the processor's counter (PR_SET_TSC); "
                       "only --mode count can record it");
    case EMFILE:
        return xstrdup("it has no free descriptor with which to open the recorder's memory; raise "
                       "its limit (`prlimit --nofile`)");
    case ENOMEM:
    case EAGAIN:
        return xstrdup("it has no room to map the recorder's memory; raise its limits on address "
                       "space and locked memory (`prlimit --as --memlock`)");
    default:
        return obstacle_in_user(user)
                   ?: xasprintf("it could not open the recorder's memory: %s", strerror(error));
    }
}
