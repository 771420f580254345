// A session is one run of the engine: a configuration, an arena, and a tracer in each thread that
// has had an event since it started. `fluoro record` and the XRay modes are all sessions.
//
// A session goes from created to started to stopped to released. A thread can be halfway through
// an event when it stops, so its memory outlives it: see sessions_reclaim().
#pragma once

#include "runtime/engine/arena/mapping.h"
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

// The state of pool.c. Lists of buffers are linked through their pool entries.
struct pool {
    uint32_t spare;            // a list
    uint32_t fresh, fresh_end; // the buffers of the newest segment that have never been taken
    uint32_t ring_oldest, ring_newest;
    uint32_t held;    // buffers of calls, but for tries and pinned ones that are handed in
    uint64_t charged; // their bytes
    uint64_t leaving; // the bytes of those others
    uint64_t pinned_since, pinned_until;
    // The tracers keep these up to date.
    uint32_t threads, busy_threads; // that have taken a buffer; that have taken a second
    uint32_t kept_back;             // full buffers that flight tracers keep out of the ring
};

struct session {
    struct arena_view view;
    struct arena_config config;
    const struct session_traits *traits;
    struct arena_process *row;
    uint32_t row_index;
    uint32_t recorder;      // what arena.recorder holds while it lives; 0 if there is none
    uint64_t serial;        // unique in the process
    uint32_t pid;           // of the process that claimed `row`
    uint64_t pid_namespace; // likewise
    uint32_t tracer_quota;  // buffers that one thread may take in all; 0 is no limit
    bool filter_tried;      // it joined under seccomp filters that allow process_vm_readv

    // The rest is guarded by the lock.
    _Atomic bool stopped;
    uint32_t users;      // callers that use it outside both a guard and the lock
    uint64_t stopped_at; // a value of the gate
    struct session *_Atomic next_retired;
    struct mapping mapping;
    struct pool pool;
    struct stack *_Atomic fibers; // the suspended ones
    bool fibers_changing;
    uint32_t tiers_buffer; // its index plus one; see tiers.h
};

// These need the lock held, except where a comment says otherwise.

// With an arena of its own, of `config->quota` buffers, which are mapped as they are needed. NULL
// when memory is short.
struct session *session_create(const struct arena_config *config, uint32_t buffer_size,
                               const struct session_traits *traits);
// In the arena at `path`. On failure returns NULL and sets `*error` to an errno.
struct session *session_join(const char *path, uint64_t nonce, const struct session_traits *traits,
                             int *error);
// Moves an arena of the session's own, in which no buffer has been taken, to the file `fd`. Returns
// an errno, or 0.
int session_move(struct session *session, long fd);
// Fails if two are running already.
bool session_start(struct session *session);
// Its buffers can still be read. A straggler may add one more event, but takes no other buffer.
void session_stop(struct session *session);
void session_release(struct session *session);
// Unmaps the released sessions that no thread is still inside.
void sessions_reclaim(void);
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

// Lock free. Calls sessions_reclaim(), unless that is sure to be in vain.
void sessions_tidy(void);
// Lock free. Tells the session's owner, once, that it cannot go on.
void session_abandon(struct session *session);
