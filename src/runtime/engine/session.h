// A session is one run of the engine: a configuration, an arena, and a tracer in each thread that
// has had an event since it started. `fluoro record` and the XRay modes are all sessions.
//
// A session goes from created to started to stopped to released. A thread can be halfway through
// an event when it stops, so its memory outlives it: see sessions_reclaim().
#pragma once

#include "format/arena.h"
#include "runtime/os/process.h"

#define NO_BUFFER UINT32_MAX

struct session_traits {
    uint16_t wants; // FUNCTION_RECORDED or FUNCTION_XRAY: whose functions it logs
    // Follow XRay: a tail call ends its caller, exits without an entry are logged, and an entry
    // with an argument is erased only if `erases_arguments`.
    bool xray_conventions;
    bool erases_arguments;
    bool notes_cpu;              // writes RECORD_CPU
    bool hands_in_at_thread_end; // and not only once the thread is dead; never for a trie
    // With no recorder, this takes the SLOT_FULL buffers. It runs in each thread that has asked for
    // a buffer, with its guard held and the lock free. May be NULL.
    void (*consume)(struct session *);
    // Lock held. The recorder has gone, or has left the arena in disorder. May be NULL.
    void (*orphaned)(struct session *);
    // Lock held, in a forked child, once the session has a row of its own. May be NULL.
    void (*forked)(struct session *);
};

struct session {
    struct arena_view view;
    struct arena_config config;
    const struct session_traits *traits;
    struct arena_process *row;
    uint32_t row_index;
    uint32_t recorder;     // what arena.recorder holds while it lives; 0 if there is none
    uint64_t serial;       // unique in the process
    uint32_t pid;          // of the process that claimed `row`
    uint32_t tracer_quota; // buffers that one thread may take in all; 0 is no limit

    // The rest is guarded by the lock.
    bool stopped;
    uint32_t users;      // callers that use it outside both a guard and the lock
    uint64_t stopped_at; // a value of the gate
    struct session *next_retired;
    size_t reachable; // the arena is inaccessible from here on
    uint32_t *links;  // for each buffer, the next in its list
    uint32_t ring_oldest, ring_newest;
    struct stack *_Atomic fibers; // the suspended ones
    bool fibers_changing;
};

// All but the last two need the lock held.

// With an arena of its own, of `config->quota` buffers. NULL when memory is short.
struct session *session_create(const struct arena_config *config, uint32_t buffer_size,
                               const struct session_traits *traits);
// In the arena at `path`. On failure returns NULL and sets `*error` to an errno.
struct session *session_join(const char *path, uint64_t nonce, const struct session_traits *traits,
                             int *error);
// Fails if two are running already.
bool session_start(struct session *session);
// Its buffers can still be read. A straggler may add one more event, but takes no other buffer.
void session_stop(struct session *session);
void session_release(struct session *session);
// The running session with these `wants`, or NULL.
struct session *session_find(uint16_t wants);
// Does a child's share of a fork, if that is still to be done.
void sessions_notice_fork(void);

static inline bool session_builds_trie(const struct session *session)
{
    return session->config.mode <= ARENA_COUNT;
}

static inline bool session_orphaned(const struct session *session)
{
    return session->recorder &&
           session->recorder !=
               atomic_load_explicit(&session->view.header->recorder, memory_order_relaxed);
}

// Lock free. Tells the session's owner, once, that it cannot go on.
void session_abandon(struct session *session);
