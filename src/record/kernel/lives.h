// What the kernel says has run: each process from its fork or exec to its end or next exec, with
// the files that have sleds among those that it mapped. record/account.h compares this with what
// was traced.
#pragma once

#include "base/index.h"
#include "collect/catalog.h"
#include "record/kernel/rings.h"

struct tracee;

struct loaded_file {
    struct catalog_file *file;
    uint64_t time;
};

// Times are nanoseconds of CLOCK_MONOTONIC.
struct life {
    pid_t pid, parent_pid;
    char name[16];
    uint64_t began;     // 0 if it was running already
    uint64_t last_exit; // of any of its threads, or 0
    uint64_t replaced;  // when it ran another program, or 0
    bool over;          // it was replaced, or its first thread has ended
    bool expected;      // its files are not what it mapped, but what it is about to run
    bool started_thread, started_process;
    bool unmapped; // it began with an exec, and has yet to map anything
    bool hidden;   // the kernel stopped telling of it at its exec, as for a set-uid program
    VECTOR(struct loaded_file) files;
    struct catalog_file *program, *runtime; // NULL if not seen

    // The account's.
    const struct tracee *tracee; // that stands for it, or NULL
    bool looked;                 // for a cause
    bool closing;                // it was over at the last review
    bool settled;                // it has been accounted for
    char *cause;                 // why it is not being traced, once that has been seen
};

// Set `catalog`, and zero the rest.
struct lives {
    struct catalog *catalog;
    VECTOR(struct life *) all;      // oldest first
    struct pointer_map latest;      // by pid
    struct pointer_map known_files; // by a hash of the path and the inode
};

// A consumer of the rings, whose context is a struct lives.
void lives_take(void *context, const struct kernel_record *record);
// The latest life of a process, which is made if no record has told of one.
struct life *lives_latest(struct lives *lives, pid_t pid);
void life_add_file(struct life *life, struct catalog_file *file, uint64_t time);
// Frees those that are settled.
void lives_sweep(struct lives *lives);
void lives_free(struct lives *lives);
