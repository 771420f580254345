// The recorder's side of --patch. It plans each file once, chooses its functions, and builds their
// stubs for every process that loads it. format/stubs.h has the questions that a process asks.
#pragma once

#include "patch/stubs.h"
#include "record/control/choice.h"

// A file of which something is to be patched.
struct patched_file {
    struct catalog_file *file;
    struct plan *plan;
    uint32_t *ids;       // see struct stubs_request
    struct stubs layout; // its rows and sizes, which are the same in every process
    uint32_t failures;   // a bit for each enum stubs_outcome that kept it from being patched
    bool written;        // in some process
};

// Where a process has a file's stubs.
struct patched_area {
    const struct patched_file *file;
    pid_t pid;
    uint64_t bias, start;
    struct bytes pending; // until the process has fetched it all
};

// Zero but for `choice` and `catalog`, it is ready.
struct patcher {
    struct choice *choice;
    struct catalog *catalog;
    struct pointer_map files; // by catalog_file; with no plan if there is nothing to do
    VECTOR(struct patched_area) areas;
    VECTOR(char *) unpatchable; // a sentence for each file that was asked for and has no plan
    bool wanted;                // functions with no sleds may have to be patched
    bool asked;                 // by any process
};

// Before the program at `path`, which may be NULL, is launched. Tells it and its children, through
// our environment, whether to offer their objects.
void patcher_expect(struct patcher *patcher, const char *path);
// NULL if nothing of the file is to be patched.
struct patched_file *patcher_prepare(struct patcher *patcher, struct catalog_file *file);
// Builds the stubs for one process, and remembers where they are. NULL if they would not reach.
struct patched_area *patcher_place(struct patcher *patcher, const struct patched_file *file,
                                   pid_t pid, uint64_t bias, uint64_t start);
// Answers in place. `question` lies in the arena, with `room` bytes after it.
void patcher_answer(struct patcher *patcher, pid_t pid, struct stubs_question *question,
                    size_t room);

// If `*address` is in a stub, changes it to the instruction that it stands for, at which the
// registers and the stack would be the same. Returns whether it was in a sled. `context` is the
// patcher.
bool patcher_original(const void *context, pid_t pid, uint64_t *address, uint64_t *sp);

// Says in the recording what was asked for and not patched.
void patcher_report(const struct patcher *patcher, struct trace_writer *writer);
void patcher_free(struct patcher *patcher);
