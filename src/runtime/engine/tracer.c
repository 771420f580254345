#include "runtime/engine/tracer.h"

#include <sys/prctl.h>

#include "runtime/engine/arena/pool.h"
#include "runtime/engine/arena/wait.h"
#include "runtime/engine/stack.h"
#include "runtime/engine/thread.h"
#include "runtime/engine/trie.h"
#include "runtime/engine/values.h"
#include "runtime/os/clock.h"
#include "runtime/os/text.h"

enum { PATIENCE = 4096 };

// glibc 2.35 and later register a struct rseq for each thread, whose second word the kernel keeps
// up to date.
extern const ptrdiff_t __rseq_offset __attribute__((weak, visibility("default")));
extern const unsigned __rseq_size __attribute__((weak, visibility("default")));

static const volatile uint32_t *cpu_source(const struct tracer *tracer)
{
    if (!tracer->session->traits->notes_cpu || !&__rseq_size || !__rseq_size)
        return &tracer->cpu;
    return (const volatile uint32_t *)((char *)__builtin_thread_pointer() + __rseq_offset) + 1;
}

static void forget_buffers(struct tracer *tracer)
{
    tracer->buffer = NULL;
    tracer->filled = tracer->room = 0;
    tracer->current = tracer->previous = NO_BUFFER;
}

bool tracer_bind(struct tracer *tracer, struct thread *thread, struct session *session)
{
    // An object with sleds may have been loaded where one without them was.
    memset(tracer->untraced, 0, sizeof tracer->untraced);
    bool same = session && tracer->session_serial == session->serial;
    if (same && tracer->pid == session->pid)
        return false;
    tracer->session = NULL;
    tracer->session_serial = 0;
    tracer->thread = thread;
    values_forget_session(tracer);
    forget_buffers(tracer);
    if (!session || !trie_reset(tracer, session) || (!same && !stack_reset(tracer, session)))
        return false;
    tracer->session = session;
    tracer->session_serial = session->serial;
    tracer->pid = session->pid;
    tracer->min_ticks = session->config.min_ticks;
    tracer->cpu_source = cpu_source(tracer);
    tracer->serial = atomic_fetch_add(&session->view.header->serial, 1) + 1;
    tracer->sequence = tracer->patience = 0;
    tracer->gap = tracer->unsure = false;
    tracer->stall = tracer->forked_at = 0;
    tracer->deferred = 0;
    return same;
}

// A flight tracer keeps one full buffer out of the ring, so that a busy thread cannot push out all
// of a quiet one's history. Returns the one that it kept before.
static uint32_t keep_back(struct tracer *tracer, uint32_t index)
{
    uint32_t before = tracer->previous;
    tracer->session->pool.kept_back += (index != NO_BUFFER) - (before != NO_BUFFER);
    tracer->previous = index;
    return before;
}

// The buffer is no longer the one being filled.
static void set_aside(struct tracer *tracer, uint64_t now)
{
    struct session *session = tracer->session;
    struct pool_entry *entry = pool_entry(session, tracer->current);
    // Release: pairs with buffer_copy(), which can then tell a whole buffer from a growing one.
    atomic_store_explicit(&tracer->buffer->closed, true, memory_order_release);
    entry->closed_at = now;
    if (session->config.mode == ARENA_TRACE) {
        pool_hand_in(session, tracer->current);
    } else if (session->config.mode == ARENA_FLIGHT) {
        uint32_t older = keep_back(tracer, tracer->current);
        if (older != NO_BUFFER)
            pool_ring_add(session, older);
    } else {
        entry->next = tracer->previous;
        tracer->previous = tracer->current;
    }
    tracer->buffer = NULL;
    tracer->filled = tracer->room = 0;
    tracer->current = NO_BUFFER;
}

void tracer_hand_in(struct tracer *tracer, bool dead)
{
    struct session *session = tracer->session;
    if (tracer->buffer) {
        tracer->buffer->last = dead;
        set_aside(tracer, clock_read(session->config.clock));
    }
    if (session_builds_trie(session))
        for (uint32_t index = tracer->previous; index != NO_BUFFER;
             index = pool_entry(session, index)->next)
            pool_hand_in(session, index);
    else if (tracer->previous != NO_BUFFER)
        pool_ring_add(session, keep_back(tracer, NO_BUFFER));
    session->pool.threads -= dead && tracer->sequence > 0;
    session->pool.busy_threads -= dead && tracer->sequence > 1;
    forget_buffers(tracer);
}

static void consume(struct session *session)
{
    if (session->traits->consume)
        session->traits->consume(session);
}

void tracer_hand_in_early(struct tracer *tracer)
{
    {
        HOLD_LOCK();
        if (tracer->session->stopped || !tracer->sequence)
            return;
        tracer_hand_in(tracer, false);
    }
    consume(tracer->session);
}

// With no other buffer to be had, a kept-back one is better used by a thread that has none. The
// search goes on from where the last one ended, so it does not pass the same threads each time.
static uint32_t take_kept_back(struct tracer *tracer)
{
    struct session *session = tracer->session;
    struct tracer *holder = tracer;
    for (struct thread *first = page.threads; !holder || holder->previous == NO_BUFFER;) {
        if (!session->pool.kept_back)
            return NO_BUFFER;
        holder = thread_tracer(page.threads, session);
        page.threads = page.threads->next;
        if (page.threads == first)
            break;
    }
    uint32_t index = holder ? keep_back(holder, NO_BUFFER) : NO_BUFFER;
    if (index != NO_BUFFER)
        pool_overwrite(session, index);
    return index;
}

static uint32_t find_buffer(struct tracer *tracer, uint32_t size)
{
    struct session *session = tracer->session;
    if (session->tracer_quota && tracer->sequence >= session->tracer_quota)
        return NO_BUFFER;
    uint32_t index = pool_take_for_calls(session, size);
    return index == NO_BUFFER && session->config.mode == ARENA_FLIGHT ? take_kept_back(tracer)
                                                                      : index;
}

static void install(struct tracer *tracer, uint32_t index, uint64_t now)
{
    struct session *session = tracer->session;
    struct arena_buffer *buffer = arena_buffer(&session->view, index);
    buffer->kind = session_builds_trie(session) ? BUFFER_TRIE : BUFFER_EVENTS;
    buffer->sequence = tracer->sequence++;
    buffer->tid = tracer->thread->tid;
    // A forked child's thread begins with its inherited frames.
    buffer->started = tracer->forked_at ? tracer->forked_at : now;
    tracer->forked_at = 0;
    atomic_store_explicit(&buffer->jump_time, 0, memory_order_relaxed);
    buffer->ended = buffer->filtered_calls = 0;
    buffer->record_words = buffer->last = 0;
    atomic_store_explicit(&buffer->closed, false, memory_order_relaxed);
    sys(SYS_prctl, PR_GET_NAME, buffer->name);
    tracer->buffer = buffer;
    tracer->current = index;
    tracer->room = pool_room(session, index);
    tracer_commit(tracer, sizeof *buffer);
    // Release: a reader that sees the thread sees the rest of the header.
    atomic_store_explicit(&buffer->thread, tracer->serial, memory_order_release);
}

// The pool's limits grow with the number of threads, so this one counts from when it asks.
static void count_thread(struct tracer *tracer, int change)
{
    tracer->session->pool.threads += tracer->sequence == 0 ? change : 0;
    tracer->session->pool.busy_threads += tracer->sequence == 1 ? change : 0;
}

// Lock held.
static bool try_refill(struct tracer *tracer, uint32_t needed, uint64_t now)
{
    struct session *session = tracer->session;
    tracer->queued = 0;
    if (session->stopped)
        return false;
    if (tracer->buffer && !session_builds_trie(session))
        set_aside(tracer, now);
    count_thread(tracer, 1);
    uint32_t size = pool_size_for(session, tracer->sequence);
    while (size < needed + sizeof(struct arena_buffer) && size < session->view.layout.buffer_size)
        size *= 2;
    uint32_t index;
    do {
        tracer->queued = session->row->queued;
        index = find_buffer(tracer, size);
    } while (index == NO_BUFFER && threads_reap_dying());
    if (index == NO_BUFFER) {
        count_thread(tracer, -1);
        return false;
    }
    if (tracer->buffer)
        set_aside(tracer, now);
    install(tracer, index, now);
    return true;
}

void tracer_take_first_buffer(struct tracer *tracer)
{
    const struct session *session = tracer->session;
    // The first event then writes what opens a buffer.
    if (!session_builds_trie(session) && !session->traits->consume &&
        !session->traits->xray_conventions)
        tracer->unsure = try_refill(tracer, 0, clock_read(session->config.clock));
}

COLD bool tracer_refill(struct tracer *tracer, uint32_t needed, uint64_t event_time)
{
    struct session *session = tracer->session;
    if (tracer->patience && session->row->queued >= tracer->queued) {
        tracer->patience--;
        return false;
    }
    uint64_t began = clock_read(session->config.clock);
    // A signal handler's events are written late, and a thread's buffers must begin in order.
    uint64_t start = MAX(MIN(began, event_time), tracer->buffer ? tracer->buffer->started : 0);
    struct recorder_wait wait = {0};
    bool refilled, again;
    do {
        wait_expect(session, &wait);
        {
            HOLD_LOCK();
            refilled = try_refill(tracer, needed, start);
        }
        consume(session);
        // Only buffers that are handed in can come back.
        again = !refilled && tracer->queued &&
                (session->config.lossless ? wait_for_recorder(session, &wait)
                                          : session->traits->consume && !wait.fruitless++);
    } while (again);
    wait_end(session, &wait);
    tracer->patience = refilled ? 0 : PATIENCE;
    tracer->stall += clock_read(session->config.clock) - began;
    return refilled;
}
