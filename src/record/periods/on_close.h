// --on-close: runs the user's command for each finished file, and never waits for it.
//
// The command is given to /bin/sh as it is, with the file's path in FLUORO_FILE. It has no input,
// and what it prints is kept and shown when it ends, so that it holds none of our streams open.
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/memory.h"

struct on_close_job {
    pid_t pid;
    int output;
    char *path;
    uint64_t started;
    bool reported; // as slow
};

// Set the first three fields, and zero the rest.
struct on_close {
    const char *command; // NULL for none
    uint64_t patience;   // a command that runs for longer is reported
    void (*warn)(const char *sentence);
    VECTOR(struct on_close_job) jobs;
};

void on_close_start(struct on_close *on_close, const char *path);
// Reports the commands that have ended badly, and those that are slow.
void on_close_poll(struct on_close *on_close);
// For a child that somebody else's waitpid has taken.
void on_close_ended(struct on_close *on_close, pid_t pid, int wait_status);
// Gives the last commands a moment, and leaves those that need longer running.
void on_close_finish(struct on_close *on_close);
