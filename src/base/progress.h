// How far the one long job of this process has come. The code that does the work reports here, and
// whoever faces the user may watch.
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct progress_watcher {
    void (*update)(const char *label, double fraction); // calls never overlap
    void (*end)(void);
};

// NULL, as at first, shows nothing. Not during a job.
void progress_watch(const struct progress_watcher *watcher);

// `label` must live until progress_end.
void progress_begin(const char *label, uint64_t total);
// Any thread may call this, a few thousand times a second at most.
void progress_advance(uint64_t amount);
void progress_end(void);
