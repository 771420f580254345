#include "record/periods/on_close.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/units.h"
#include "collect/timebase.h"

#define FILE_VARIABLE "FLUORO_FILE"

enum { MOST_AT_ONCE = 64, SHOWN_OUTPUT = 4096, LAST_WAIT_MS = 2000 };

static void report(const struct on_close *on_close, const char *path, char *what)
{
    SCOPED(free_pointer) char *sentence = xasprintf("--on-close for %s %s", path, what);
    on_close->warn(sentence);
    free(what);
}

// In a session of its own, so that the Ctrl-C which ends the recording does not end the shipping.
static int spawn(const char *command, struct on_close_job *job)
{
    posix_spawn_file_actions_t files;
    posix_spawnattr_t attributes;
    sigset_t none, all;
    sigemptyset(&none);
    sigfillset(&all);
    posix_spawn_file_actions_init(&files);
    posix_spawn_file_actions_adddup2(&files, job->output, STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&files, job->output, STDERR_FILENO);
    posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setsigdefault(&attributes, &all);
    posix_spawnattr_setflags(&attributes,
                             POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
    // Not setenv, which keeps every value that it was ever given.
    SCOPED(free_pointer) char *variable = xasprintf(FILE_VARIABLE "=%s", job->path);
    SCOPED(vector_free) VECTOR(char *) environment = {0};
    for (char **entry = environ; *entry; entry++)
        if (strncmp(*entry, variable, sizeof FILE_VARIABLE) != 0)
            vector_push(&environment, *entry);
    vector_push(&environment, variable);
    vector_push(&environment, NULL);
    char *const words[] = {"sh", "-c", "--", (char *)command, NULL};
    int error = posix_spawn(&job->pid, "/bin/sh", &files, &attributes, words, environment.items);
    posix_spawn_file_actions_destroy(&files);
    posix_spawnattr_destroy(&attributes);
    return error;
}

void on_close_start(struct on_close *on_close, const char *path)
{
    if (!on_close->command)
        return;
    if (on_close->jobs.count == MOST_AT_ONCE) {
        report(on_close, path,
               xasprintf("was not run: %d earlier ones have not ended", MOST_AT_ONCE));
        return;
    }
    struct on_close_job job = {.path = xstrdup(path), .started = monotonic_ns()};
    job.output = memfd_create("on-close", MFD_CLOEXEC);
    int error = job.output < 0 ? errno : spawn(on_close->command, &job);
    if (!error) {
        vector_push(&on_close->jobs, job);
        return;
    }
    report(on_close, path, xasprintf("could not be run: %s", strerror(error)));
    close_fd(&job.output);
    free(job.path);
}

// Copies the end of what the command has printed to standard error, and forgets the command.
static void drop(struct on_close *on_close, struct on_close_job *job)
{
    char text[SHOWN_OUTPUT];
    off_t size = lseek(job->output, 0, SEEK_CUR);
    ssize_t got = pread(job->output, text, sizeof text, MAX(size - SHOWN_OUTPUT, (off_t)0));
    if (got > 0)
        fwrite(text, 1, (size_t)got, stderr);
    close(job->output);
    free(job->path);
    *job = on_close->jobs.items[--on_close->jobs.count];
}

void on_close_ended(struct on_close *on_close, pid_t pid, int wait_status)
{
    for (size_t i = 0; i < on_close->jobs.count; i++) {
        struct on_close_job *job = &on_close->jobs.items[i];
        if (job->pid != pid)
            continue;
        if (WIFSIGNALED(wait_status))
            report(on_close, job->path,
                   xasprintf("was killed by signal %d", WTERMSIG(wait_status)));
        else if (WEXITSTATUS(wait_status))
            report(on_close, job->path,
                   xasprintf("failed with status %d", WEXITSTATUS(wait_status)));
        drop(on_close, job);
        return;
    }
}

void on_close_poll(struct on_close *on_close)
{
    for (size_t i = on_close->jobs.count; i--;) {
        struct on_close_job *job = &on_close->jobs.items[i];
        uint64_t elapsed = monotonic_ns() - job->started;
        int status;
        if (waitpid(job->pid, &status, WNOHANG) == job->pid) {
            on_close_ended(on_close, job->pid, status);
        } else if (!job->reported && elapsed > on_close->patience) {
            report(on_close, job->path,
                   xasprintf("is still running after %s", format_duration(elapsed).text));
            job->reported = true;
        }
    }
}

void on_close_finish(struct on_close *on_close)
{
    for (int waited = 0; waited < LAST_WAIT_MS && on_close->jobs.count; waited += 5) {
        usleep(5000);
        on_close_poll(on_close);
    }
    while (on_close->jobs.count) {
        struct on_close_job *job = &on_close->jobs.items[0];
        report(on_close, job->path,
               xasprintf("has not ended, and is left running as process %d", job->pid));
        drop(on_close, job);
    }
    free(on_close->jobs.items);
}
