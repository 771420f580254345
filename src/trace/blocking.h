// The blocking calls that `record --waits` saw: what a thread waited in, and who ended the wait.
// They do not depend on context switches, and lie inside whatever traced call was open.
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "format/compiler.h"

// Recordings store these numbers. Readers take an unknown one for WAIT_OTHER.
enum wait_kind {
    WAIT_OTHER,
    WAIT_MUTEX,
    WAIT_RWLOCK,
    WAIT_FUTEX,
    WAIT_CONDITION,
    WAIT_JOIN,
    WAIT_READ,
    WAIT_WRITE,
    WAIT_POLL,
    WAIT_FSYNC,
    WAIT_SLEEP,
    WAIT_KINDS,
};

// A place in the program that waits.
struct wait_site {
    enum wait_kind kind;
    const char *in;   // the function that blocked, such as pthread_mutex_lock
    const char *file; // of the program's line that led there; empty if unknown
    uint32_t line;    // 0 if unknown
};

struct trace_blocking {
    uint64_t start, end;
    uint64_t woken;     // when the waker released the lock or sent its signal; 0 if unknown
    uint64_t address;   // of the lock or condition, or the file descriptor
    uint32_t waker_tid; // 0 if unknown
    struct wait_site site;
};

static inline const char *wait_kind_name(enum wait_kind kind)
{
    return (const char *const[WAIT_KINDS]){"other", "mutex", "rwlock", "futex", "condition", "join",
                                           "read",  "write", "poll",   "fsync", "sleep"}[kind];
}

// Whether the waker held something that the waiter wanted.
static inline bool wait_kind_is_lock(enum wait_kind kind)
{
    return kind >= WAIT_MUTEX && kind <= WAIT_FUTEX;
}

// Whether another thread can end such a wait.
static inline bool wait_kind_has_waker(enum wait_kind kind)
{
    return kind != WAIT_FSYNC && kind != WAIT_SLEEP;
}

static inline int wait_site_order(const struct wait_site *a, const struct wait_site *b)
{
    if (a->line != b->line || a->kind != b->kind)
        return a->line != b->line ? COMPARE(a->line, b->line) : COMPARE(a->kind, b->kind);
    return strcmp(a->in, b->in) ?: strcmp(a->file, b->file);
}
