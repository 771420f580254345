// Files and child processes, as the compiler wrapper and the assembler shim need them.
#pragma once

#include <stddef.h>

#include "base/error.h"
#include "base/memory.h"
#include "base/strings.h"

// A command line whose words it owns. `items` ends with NULL once it holds a word.
struct words {
    VECTOR(char *);
};

void words_add(struct words *words, const char *word);
void words_add_all(struct words *words, char *const *list, size_t count);
#define WORDS_ADD(words, ...)                                            \
    words_add_all((words), (char *const *)(const char *[]){__VA_ARGS__}, \
                  sizeof((const char *[]){__VA_ARGS__}) / sizeof(char *))

// The whole of a descriptor or a file, with a zero byte after it. NULL, with errno, on failure.
char *slurp_fd(int fd, size_t *size);
char *slurp_file(const char *path, size_t *size);
// NULL too for a pipe or a device, whose bytes another reader would then miss.
char *slurp_regular_file(const char *path);

// Where a command's standard error goes. Unless it is shown, the command reads nothing either.
enum errors { ERRORS_SHOWN, ERRORS_DROPPED, ERRORS_WITH_OUTPUT };

// Runs a command to its end and returns its status as a shell would, or -1 with errno if it did
// not start. Its standard output goes to `*output`, if given.
int run_command(char *const *argv, char **output, enum errors errors);
