// The account of what should have been traced against what was.
//
// The kernel tells of every process that the program starts, and of every file that one maps
// (record/kernel/lives.h). Each process that maps a file with sleds should become a tracee, and
// each such file should be among that tracee's objects. Whatever is left over goes into the
// recording as missing, with the cause that was observed (record/control/obstacles.h).
#pragma once

#include "base/memory.h"
#include "collect/collector.h"
#include "collect/timebase.h"
#include "record/kernel/lives.h"

// Processes of one name, or one library, that went untraced for one cause.
struct shortfall {
    char *name, *why;
    bool is_library;
    pid_t first_pid;
    uint64_t processes;
};

struct shortfalls {
    VECTOR(struct shortfall);
};

// Set `lives.catalog`, `timebase`, `nonce` and `attached`, and zero the rest.
struct account {
    struct lives lives;
    const struct timebase *timebase;
    uint64_t nonce;             // of the arena
    pid_t attached;             // the process that we attached to, or 0
    struct shortfalls finished; // of the lives that have been settled
    struct pointer_map by_row;  // the lives of the tracees
    bool told;                  // some shortfall has been written
};

// Enters the files that the process to which we attached had mapped already.
void account_survey(struct account *account);
// Enters the program that process `pid` is about to become. It stands until the kernel tells of its
// mappings, which it does not if it refuses us perf events, or if the program is set-uid.
void account_expect(struct account *account, pid_t pid, const char *command);
// Pairs a new tracee with its life, which it returns; NULL if the kernel has told of none. The
// kernel's records must have been drained since the tracee appeared.
const struct life *account_admit(struct account *account, const struct tracee *tracee);
// The life that a tracee was paired with, or NULL.
const struct life *account_life(const struct account *account, const struct tracee *tracee);
// For a tracee that is about to be forgotten.
void account_dismiss(struct account *account, const struct tracee *tracee);
// A process has said that it will not be traced. The account takes over `why`.
void account_refusal(struct account *account, pid_t pid, char *why);
// Looks at untraced processes while they are there, and settles those that are gone. New tracees
// must be admitted between any two calls.
void account_review(struct account *account);
// Writes all that has gone untraced since the last call.
void account_write(struct account *account, struct trace_writer *writer);
void account_free(struct account *account);
