#include "record/control/launch.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/paths.h"
#include "format/control.h"
#include "record/control/signals.h"

char *launch_find(const char *command)
{
    SCOPED(free_pointer) char *path = command_path(command);
    return path ? realpath(path, NULL) : NULL;
}

static bool has_runtime(struct catalog *catalog, const char *command)
{
    SCOPED(free_pointer) char *path = launch_find(command);
    const struct catalog_file *file = path ? catalog_open(catalog, path, path) : NULL;
    return file && binary_section(file->binary, CONTROL_SECTION, NULL);
}

// The loader of a 32-bit program would complain of our library on the program's standard error.
static bool is_32_bit(const char *command)
{
    SCOPED(free_pointer) char *path = launch_find(command);
    char head[EI_NIDENT] = "";
    return path && proc_read(head, sizeof head, "%s", path) && memcmp(head, ELFMAG, SELFMAG) == 0 &&
           head[EI_CLASS] == ELFCLASS32;
}

static void append_to_variable(const char *name, const char *item)
{
    const char *old = getenv(name);
    SCOPED(free_pointer) char *value = old && *old ? xasprintf("%s:%s", old, item) : xstrdup(item);
    setenv(name, value, 1);
}

static void become_program(char *const *command, const struct host *host, const char *runtime,
                           int channel)
{
    if (host) {
        long filters = MIN(proc_status(getpid(), "Seccomp_filters"), (long)MOST_KNOWN_FILTERS);
        SCOPED(free_pointer)
        char *value = xasprintf("%" PRIu64 ":%02ld:%s", host->nonce, filters, host->path);
        setenv(ARENA_VARIABLE, value, 1);
    }
    if (runtime) {
        append_to_variable("LD_PRELOAD", runtime);
        // AddressSanitizer insists on being the first library, though ours interposes nothing.
        append_to_variable("ASAN_OPTIONS", "verify_asan_link_order=0");
    }
    char go;
    signals_release_in_child();
    if (read(channel, &go, 1) == 1) {
        execvp(command[0], command);
        int failure = errno;
        send(channel, &failure, sizeof failure, MSG_NOSIGNAL);
    }
    _exit(EXIT_FAILURE);
}

bool launch_prepare(struct launch *launch, char *const *command, const struct host *host,
                    struct catalog *catalog, bool preload, struct error *err)
{
    SCOPED(free_pointer) char *runtime = NULL;
    bool linked = host && has_runtime(catalog, command[0]);
    if (host && preload && !linked && !is_32_bit(command[0])) {
        runtime = support_path("lib/libfluoro.so.1", err);
        if (!runtime)
            return false;
        // The loader splits LD_PRELOAD at these, and would complain on the program's stderr.
        if (strpbrk(runtime, ": ")) {
            int fd = open(runtime, O_RDONLY | O_CLOEXEC);
            free(runtime);
            runtime = xasprintf("/proc/%d/fd/%d", getpid(), fd);
        }
    }
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0)
        return error_errno(err, "cannot start %s", command[0]);
    *launch = (struct launch){fork(), ends[0], linked};
    if (launch->pid == 0) {
        close(ends[0]);
        become_program(command, host, runtime, ends[1]);
    }
    close(ends[1]);
    if (launch->pid > 0)
        return true;
    error_errno(err, "cannot start %s", command[0]);
    close(ends[0]);
    return false;
}

int launch_go(struct launch *launch)
{
    int failure = 0;
    send(launch->channel, "", 1, MSG_NOSIGNAL);
    if (recv(launch->channel, &failure, sizeof failure, 0) != sizeof failure)
        failure = 0;
    close(launch->channel);
    return failure;
}

// Only a young process is likely to be on its way to an exec, and the young have the latest ids.
bool launch_may_be_joined(pid_t program, const struct host *host)
{
    enum { LATEST = 1024 };
    char load[128];
    const char *field = proc_read(load, sizeof load, "/proc/loadavg") ? strrchr(load, ' ') : NULL;
    pid_t last = field ? (pid_t)strtol(field, NULL, 10) : 0;
    SCOPED(free_pointer) char *ours = xasprintf(ARENA_VARIABLE "=%" PRIu64 ":", host->nonce);
    for (pid_t pid = last; pid > MAX(last - LATEST, 1) && pid != program; pid--) {
        SCOPED(bytes_free) struct bytes variables = {0};
        if (!proc_read_all(pid, "environ", &variables))
            continue;
        // In the middle of an exec, a process shows no variables at all.
        if (variables.size ? memmem(variables.data, variables.size, ours, strlen(ours)) != NULL
                           : proc_status(pid, "VmSize") && proc_status(pid, "PPid") != getpid())
            return true;
    }
    return false;
}
