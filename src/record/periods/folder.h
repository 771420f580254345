// The folder of `record --every`: one file for each period, which appears whole or not at all.
//
// A period grows as the hidden file .NAME.part, under a flock, and is renamed when it is complete.
// NAME is HOST-TIME-PROGRAM-PID.data, with the period's start in UTC and the recorder's id.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"

struct periods {
    char *folder;         // absolute
    char *host, *program; // as they stand in names
};

struct period_file {
    int fd;
    int open_error;    // the errno, if `fd` is -1
    char *path, *part; // its name to be, and its name now
};

// Makes the folder if there is none. `command` is a command line.
bool periods_open(struct periods *periods, const char *folder, const char *host,
                  const char *command, struct error *err);
struct period_file periods_create(const struct periods *periods, uint64_t start_unix_ns);
// Gives the period its name. If that fails, or `err` says that writing it did, removes it instead.
bool periods_publish(const struct period_file *file, struct error *err);
void period_file_close(struct period_file *file);
// Removes the oldest periods of this host and program, but never the newest, until the rest fit
// in `size` bytes. Those of a recorder that is still running are left to it.
void periods_trim(const struct periods *periods, uint64_t size);
void periods_free(struct periods *periods);
