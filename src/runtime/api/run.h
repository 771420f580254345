// A run is one recording that the process makes of itself: a session, its arena under /dev/shm, and
// an output file. Lock held, unless a function says otherwise.
#pragma once

#include "runtime/api/image.h"
#include "runtime/api/options.h"
#include "runtime/api/shared_arena.h"
#include "runtime/engine/objects.h"

struct run {
    struct session *session;
    struct api_options options;
    char pattern[PATH_MAX]; // the output's, made absolute; empty for no file
    char arena_path[SHARED_ARENA_PATH_SIZE];
    bool forked;
    bool complained; // of the output's error
    uint32_t users;  // callers that work on it outside the lock
    uint64_t final_notes_size;
    struct image_file output;
};

// The one that is recording, or NULL.
extern __attribute__((visibility("hidden"))) struct run *current_run;

// Returns an enum fluoro_status, having said what went wrong. With `strict`, a wrong option or an
// output that cannot be created is a failure; otherwise the run does without.
int run_start(const char *options, const char *source, bool strict);
void run_add_object(struct run *run, struct object *object);
// Moves what threads have handed in from the arena to the output.
void run_drain(struct run *run);
// Lock free. Each returns an enum fluoro_status, and gives up one of `users`. `mask` is the
// program's own signal mask, under which they wait for a pipe.
int run_snapshot(struct run *run, const char *path, const uint64_t *mask);
int run_finish(struct run *run, const uint64_t *mask);
// Stops the session, for run_finish to write out. An exiting process can leave its sleds on.
void run_stop(struct run *run, bool exiting);
