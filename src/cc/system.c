#include "cc/system.h"

#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

void words_add(struct words *words, const char *word)
{
    vector_reserve(words, words->count + 2);
    words->items[words->count++] = xstrdup(word);
}

void words_add_all(struct words *words, char *const *list, size_t count)
{
    for (size_t i = 0; i < count; i++)
        words_add(words, list[i]);
}

char *slurp_fd(int fd, size_t *size)
{
    VECTOR(char) text = {0};
    for (;;) {
        vector_reserve(&text, text.count + 65536);
        ssize_t got = read(fd, text.items + text.count, text.capacity - text.count - 1);
        if (got == 0)
            break;
        if (got > 0) {
            text.count += (size_t)got;
        } else if (errno != EINTR) {
            free(text.items);
            return NULL;
        }
    }
    if (size)
        *size = text.count;
    return text.items;
}

char *slurp_file(const char *path, size_t *size)
{
    SCOPED(close_fd) int fd = open(path, O_RDONLY | O_CLOEXEC);
    return fd < 0 ? NULL : slurp_fd(fd, size);
}

char *slurp_regular_file(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISREG(status.st_mode) ? slurp_file(path, NULL) : NULL;
}

static pid_t start(char *const *argv, int output, enum errors errors)
{
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    if (output >= 0)
        posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
    if (errors != ERRORS_SHOWN)
        posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    if (errors == ERRORS_DROPPED)
        posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
    else if (errors == ERRORS_WITH_OUTPUT)
        posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);
    pid_t child;
    int failure = posix_spawnp(&child, argv[0], &actions, NULL, argv, environ);
    posix_spawn_file_actions_destroy(&actions);
    errno = failure;
    return failure ? -1 : child;
}

int run_command(char *const *argv, char **output, enum errors errors)
{
    int ends[2] = {-1, -1};
    if (output && pipe2(ends, O_CLOEXEC) != 0)
        return -1;
    pid_t child = start(argv, ends[1], errors);
    close_fd(&ends[1]);
    if (output && child > 0)
        *output = slurp_fd(ends[0], NULL);
    close_fd(&ends[0]);
    if (child < 0)
        return -1;
    int status;
    while (waitpid(child, &status, 0) < 0) {
        if (errno != EINTR)
            return -1;
    }
    if (output && !*output)
        return -1;
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}
