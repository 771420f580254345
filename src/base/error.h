// Errors are values: a failing function fills its caller's `struct error` and returns false or
// NULL. A message names the cause and, where there is one, the fix. Only src/cli prints them.
#pragma once

#include <stdbool.h>

enum error_kind {
    ERR_NONE,
    ERR_DATA,  // the input is not what it should be
    ERR_IO,    // the system refused
    ERR_USAGE, // the command line is wrong
};

struct error {
    enum error_kind kind;
    char message[1024];
};

// Both return false, for `return error_set(...)`.
__attribute__((format(printf, 3, 4))) bool error_set(struct error *err, enum error_kind kind,
                                                     const char *format, ...);
// An ERR_IO whose message ends with ": " and the text of errno.
__attribute__((format(printf, 2, 3))) bool error_errno(struct error *err, const char *format, ...);

// For a caller that needs only to know whether a call failed.
#define IGNORE_ERROR (&(struct error){0})
