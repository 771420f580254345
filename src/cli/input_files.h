// The recordings that a command line names, as files and folders, opened one at a time.
//
// A folder stands for the recordings in it and beneath it, but for hidden ones and FILE.old.
// --since, --until and --label choose among whole recordings.
#pragma once

#include "analysis/merge/merge.h"
#include "analysis/profile/notices.h"
#include "base/pool.h"
#include "cli/usage/command.h"

#define DEFAULT_RECORDING "fluoro.data"

struct input_settings {
    struct text_list executables, labels;
    const char *since, *until;
};
extern const struct option input_options[]; // --exe, --since, --until, --label

struct input_file {
    const char *path;
    bool in_folder; // so it may vanish or be unreadable without failing the command
    uint64_t start; // known after input_files_sort
};

// Zero is empty.
struct input_files {
    const struct input_settings *settings;
    uint64_t since, until;
    VECTOR(struct input_file) all;
    size_t next, chosen;
    enum trace_mode mode; // of the last that was chosen
    size_t unreadable;
    struct error first_failure; // of those
    const char *name;           // for messages
    struct pool strings;
};

// With no operand, it is the default recording. `-` is standard input.
bool input_files_find(struct input_files *files, const struct input_settings *settings, int count,
                      char **operands, struct error *err);
void input_files_free(struct input_files *files);
// Opens the next recording that is chosen. NULL at the end, and on failure, which fills `err`. It
// is a failure if none at all is chosen.
struct trace *input_files_next(struct input_files *files, struct error *err);
void input_files_rewind(struct input_files *files);
// Keeps only those that are chosen, in the order of their starts. `*all_timelines` tells whether
// all have events.
bool input_files_sort(struct input_files *files, bool *all_timelines, struct error *err);
// Adds all to `merge`, and finishes that.
bool input_files_merge(struct input_files *files, struct merge *merge, struct error *err);
// Opens the one recording, or else the sum of all: a profile, or with `timeline` a timeline if all
// have events.
struct trace *input_files_open(struct input_files *files, bool timeline, struct error *err);
