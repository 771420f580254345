#include "runtime/engine/tracer.h"

#include <sys/prctl.h>

#include "runtime/engine/pool.h"
#include "runtime/engine/stack.h"
#include "runtime/engine/thread.h"
#include "runtime/engine/trie.h"
#include "runtime/os/clock.h"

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
    bool same = session && tracer->session_serial == session->serial;
    if (same && tracer->pid == session->pid)
        return false;
    tracer->session = NULL;
    tracer->session_serial = 0;
    tracer->thread = thread;
    forget_buffers(tracer);
    if (!session || !trie_reset(tracer, session) || (!same && !stack_reset(tracer, session)))
        return false;
    tracer->session = session;
    tracer->session_serial = session->serial;
    tracer->pid = session->pid;
    tracer->arena = (char *)session->view.header;
    tracer->min_ticks = session->config.min_ticks;
    tracer->cpu_source = cpu_source(tracer);
    tracer->serial = atomic_fetch_add(&session->view.header->serial, 1) + 1;
    tracer->sequence = tracer->patience = 0;
    tracer->gap = tracer->unsure = false;
    tracer->stall = 0;
    tracer->deferred = 0;
    return same;
}

// The buffer is no longer the one being filled.
static void set_aside(struct tracer *tracer)
{
    struct session *session = tracer->session;
    // Release: pairs with piece_copy(), which can then tell a whole buffer from a growing one.
    atomic_store_explicit(&tracer->buffer->closed, true, memory_order_release);
    if (session->config.mode == ARENA_TRACE) {
        pool_hand_in(session, tracer->current, true);
    } else {
        // A flight tracer keeps one full buffer out of the ring, so that a busy thread cannot push
        // out all of a quiet one's history.
        if (session->config.mode == ARENA_FLIGHT && tracer->previous != NO_BUFFER)
            pool_ring_add(session, tracer->previous);
        else
            session->links[tracer->current] = tracer->previous;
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
        set_aside(tracer);
    }
    if (session_builds_trie(session))
        for (uint32_t index = tracer->previous; index != NO_BUFFER; index = session->links[index])
            pool_hand_in(session, index, true);
    else if (tracer->previous != NO_BUFFER)
        pool_ring_add(session, tracer->previous);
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

// With the ring empty, a kept-back buffer is better used by a thread that has none.
static uint32_t take_kept_back(struct tracer *tracer)
{
    struct thread *thread = tracer->thread;
    size_t which = (size_t)(tracer - thread->tracers);
    do {
        struct tracer *other = &thread->tracers[which];
        uint32_t index = other->previous;
        if (other->session_serial == tracer->session_serial && index != NO_BUFFER) {
            other->previous = NO_BUFFER;
            return index;
        }
        thread = thread->next;
    } while (thread != tracer->thread);
    return NO_BUFFER;
}

static uint32_t find_buffer(struct tracer *tracer)
{
    struct session *session = tracer->session;
    if (session->tracer_quota && tracer->sequence >= session->tracer_quota)
        return NO_BUFFER;
    uint32_t index = pool_take(session, true);
    if (index != NO_BUFFER || session->config.mode != ARENA_FLIGHT || pool_pinned(session))
        return index;
    index = pool_ring_take(session);
    if (index == NO_BUFFER)
        index = take_kept_back(tracer);
    if (index != NO_BUFFER)
        pool_overwrite(session, index);
    return index;
}

static void install(struct tracer *tracer, uint32_t index, uint64_t now)
{
    struct session *session = tracer->session;
    struct arena_buffer *buffer = arena_buffer(&session->view, index);
    buffer->kind = session_builds_trie(session) ? BUFFER_TRIE : BUFFER_EVENTS;
    buffer->sequence = tracer->sequence++;
    buffer->tid = tracer->thread->tid;
    buffer->started = now;
    buffer->ended = buffer->filtered_calls = 0;
    buffer->record_words = buffer->last = 0;
    atomic_store_explicit(&buffer->closed, false, memory_order_relaxed);
    sys(SYS_prctl, PR_GET_NAME, buffer->name);
    tracer->buffer = buffer;
    tracer->current = index;
    tracer->room = session->view.layout.buffer_size;
    tracer_commit(tracer, sizeof *buffer);
    // Release: a reader that sees the thread sees the rest of the header.
    atomic_store_explicit(&buffer->thread, tracer->serial, memory_order_release);
}

static bool try_refill(struct tracer *tracer, struct pool_wait *wait, uint64_t now)
{
    struct session *session = tracer->session;
    HOLD_LOCK();
    if (session->stopped) {
        wait->may_succeed = false;
        return false;
    }
    if (tracer->buffer && !session_builds_trie(session))
        set_aside(tracer);
    pool_expect(session, wait);
    uint32_t index = find_buffer(tracer);
    if (index == NO_BUFFER && threads_reap_dying()) {
        pool_expect(session, wait);
        index = find_buffer(tracer);
    }
    if (index == NO_BUFFER)
        return false;
    if (tracer->buffer)
        set_aside(tracer);
    install(tracer, index, now);
    return true;
}

COLD bool tracer_refill(struct tracer *tracer)
{
    struct session *session = tracer->session;
    if (tracer->patience) {
        tracer->patience--;
        return false;
    }
    uint64_t began = clock_read(session->config.clock);
    struct pool_wait wait = {0};
    bool refilled;
    do {
        refilled = try_refill(tracer, &wait, began);
        consume(session);
    } while (!refilled && pool_wait(session, &wait));
    tracer->patience = refilled ? 0 : PATIENCE;
    tracer->stall += clock_read(session->config.clock) - began;
    return refilled;
}
