// The recorder's side of --patch. It plans each file once, chooses its functions, and builds their
// stubs for every process that loads it. format/stubs.h has the questions that a process asks.
#pragma once

#include "patch/stubs.h"
#include "record/control/choice.h"

// A file that some process has loaded.
struct patched_file {
    struct catalog_file *file;
    uint64_t first;      // the address of its first byte, as linked
    struct plan *plan;   // NULL if nothing of it is to be patched
    uint32_t *ids;       // see struct stubs_request
    struct stubs layout; // before it is relocated
    uint32_t failures;   // a bit for each enum stubs_outcome that kept it from being patched
    bool written;        // in some process
    bool is_libc, hooks_waits;
};

// Where a process has a file, and its stubs.
struct patched_area {
    const struct patched_file *file;
    pid_t pid;
    uint64_t bias, end;          // all of the file's code lies between these
    uint64_t start;              // of the stubs, or 0
    struct bytes pending;        // the stubs, until the process has fetched them all
    struct stubs_detour witness; // one that was written from outside, if it has a size
};

// Zero but for the first three, it is ready.
struct patcher {
    struct choice *choice;
    struct catalog *catalog;
    bool waits;               // --waits
    struct pointer_map files; // by catalog_file
    VECTOR(struct patched_area) areas;
    VECTOR(char *) unpatchable; // a sentence for each file that was asked for and has no plan
    bool wanted;                // functions with no sleds may have to be patched
    bool asked;                 // by any process, or we have attached to one
    bool left_alone;            // see STUBS_FRAGILE
};

bool patcher_wants_any(const struct patcher *patcher);
// Before the program at `path`, which may be NULL, is launched. Tells it and its children, through
// our environment, whether to offer their objects.
void patcher_expect(struct patcher *patcher, const char *path);
// Notes that a process has the file, with code up to `end`. NULL if nothing of it is to be patched.
struct patched_file *patcher_load(struct patcher *patcher, struct catalog_file *file, pid_t pid,
                                  uint64_t bias, uint64_t end);
void patched_file_note(struct patched_file *file, enum stubs_outcome outcome);
// After that, builds the stubs for the process, and remembers where they are. NULL if they would
// not reach.
struct patched_area *patcher_place(struct patcher *patcher, const struct patched_file *file,
                                   pid_t pid, uint64_t bias, uint64_t start);
// Answers in place. `question` lies in the arena, with `room` bytes after it.
void patcher_answer(struct patcher *patcher, pid_t pid, struct stubs_question *question,
                    size_t room);

// The file whose code or stubs the process has at `address`, or NULL.
const struct patched_area *patcher_find(const struct patcher *patcher, pid_t pid, uint64_t address);
// If `*address` is in a stub, changes it to the instruction that it stands for, at which the
// registers and the stack would be the same. Returns whether it was in a sled. `context` is the
// patcher.
bool patcher_original(const void *context, pid_t pid, uint64_t *address, uint64_t *sp);

// Says in the recording what was asked for and not patched.
void patcher_report(const struct patcher *patcher, struct trace_writer *writer);
void patcher_free(struct patcher *patcher);
