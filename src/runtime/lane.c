#include "runtime/lane.h"

#include <sys/prctl.h>

#include "runtime/clock.h"
#include "runtime/pool.h"
#include "runtime/stack.h"
#include "runtime/thread.h"
#include "runtime/trie.h"

enum { PATIENCE = 4096 };

// glibc 2.35 and later register a struct rseq for each thread, whose second word the kernel keeps
// up to date.
extern const ptrdiff_t __rseq_offset __attribute__((weak, visibility("default")));
extern const unsigned __rseq_size __attribute__((weak, visibility("default")));

static const volatile uint32_t *cpu_source(const struct lane *lane)
{
    if (!lane->session->traits->notes_cpu || !&__rseq_size || !__rseq_size)
        return &lane->cpu;
    return (const volatile uint32_t *)((char *)__builtin_thread_pointer() + __rseq_offset) + 1;
}

static void forget_buffers(struct lane *lane)
{
    lane->buffer = NULL;
    lane->filled = lane->room = 0;
    lane->current = lane->previous = NO_BUFFER;
}

bool lane_bind(struct lane *lane, struct thread *thread, struct session *session)
{
    bool same = session && lane->session_serial == session->serial;
    if (same && lane->pid == session->pid)
        return false;
    lane->session = NULL;
    lane->session_serial = 0;
    lane->thread = thread;
    forget_buffers(lane);
    if (!session || !trie_reset(lane, session) || (!same && !stack_reset(lane, session)))
        return false;
    lane->session = session;
    lane->session_serial = session->serial;
    lane->pid = session->pid;
    lane->arena = (char *)session->view.header;
    lane->min_ticks = session->config.min_ticks;
    lane->cpu_source = cpu_source(lane);
    lane->serial = atomic_fetch_add(&session->view.header->serial, 1) + 1;
    lane->sequence = lane->patience = 0;
    lane->gap = lane->unsure = false;
    lane->stall = 0;
    lane->deferred = 0;
    return same;
}

// The buffer is no longer the one being filled.
static void set_aside(struct lane *lane)
{
    struct session *session = lane->session;
    // Release: pairs with piece_copy(), which can then tell a whole buffer from a growing one.
    atomic_store_explicit(&lane->buffer->closed, true, memory_order_release);
    if (session->config.mode == ARENA_TRACE) {
        pool_hand_in(session, lane->current, true);
    } else {
        // A flight lane keeps one full buffer out of the ring, so that a busy thread cannot push
        // out all of a quiet one's history.
        if (session->config.mode == ARENA_FLIGHT && lane->previous != NO_BUFFER)
            pool_ring_add(session, lane->previous);
        else
            session->links[lane->current] = lane->previous;
        lane->previous = lane->current;
    }
    lane->buffer = NULL;
    lane->filled = lane->room = 0;
    lane->current = NO_BUFFER;
}

void lane_hand_in(struct lane *lane, bool dead)
{
    struct session *session = lane->session;
    if (lane->buffer) {
        lane->buffer->last = dead;
        set_aside(lane);
    }
    if (session_builds_trie(session))
        for (uint32_t index = lane->previous; index != NO_BUFFER; index = session->links[index])
            pool_hand_in(session, index, true);
    else if (lane->previous != NO_BUFFER)
        pool_ring_add(session, lane->previous);
    forget_buffers(lane);
}

static void consume(struct session *session)
{
    if (session->traits->consume)
        session->traits->consume(session);
}

void lane_hand_in_early(struct lane *lane)
{
    {
        HOLD_LOCK();
        if (lane->session->stopped || !lane->sequence)
            return;
        lane_hand_in(lane, false);
    }
    consume(lane->session);
}

// With the ring empty, a kept-back buffer is better used by a thread that has none.
static uint32_t take_kept_back(struct lane *lane)
{
    struct thread *thread = lane->thread;
    size_t which = (size_t)(lane - thread->lanes);
    do {
        struct lane *other = &thread->lanes[which];
        uint32_t index = other->previous;
        if (other->session_serial == lane->session_serial && index != NO_BUFFER) {
            other->previous = NO_BUFFER;
            return index;
        }
        thread = thread->next;
    } while (thread != lane->thread);
    return NO_BUFFER;
}

static uint32_t find_buffer(struct lane *lane)
{
    struct session *session = lane->session;
    if (session->lane_quota && lane->sequence >= session->lane_quota)
        return NO_BUFFER;
    uint32_t index = pool_take(session, true);
    if (index != NO_BUFFER || session->config.mode != ARENA_FLIGHT || pool_pinned(session))
        return index;
    index = pool_ring_take(session);
    if (index == NO_BUFFER)
        index = take_kept_back(lane);
    if (index != NO_BUFFER)
        pool_overwrite(session, index);
    return index;
}

static void install(struct lane *lane, uint32_t index, uint64_t now)
{
    struct session *session = lane->session;
    struct arena_buffer *buffer = arena_buffer(&session->view, index);
    buffer->kind = session_builds_trie(session) ? BUFFER_TRIE : BUFFER_EVENTS;
    buffer->sequence = lane->sequence++;
    buffer->tid = lane->thread->tid;
    buffer->started = now;
    buffer->ended = buffer->filtered_calls = 0;
    buffer->record_words = buffer->last = 0;
    atomic_store_explicit(&buffer->closed, false, memory_order_relaxed);
    sys(SYS_prctl, PR_GET_NAME, buffer->name);
    lane->buffer = buffer;
    lane->current = index;
    lane->room = session->view.layout.buffer_size;
    lane_commit(lane, sizeof *buffer);
    // Release: a reader that sees the thread sees the rest of the header.
    atomic_store_explicit(&buffer->thread, lane->serial, memory_order_release);
}

static bool try_refill(struct lane *lane, struct pool_wait *wait, uint64_t now)
{
    struct session *session = lane->session;
    HOLD_LOCK();
    if (session->stopped) {
        wait->hopeful = false;
        return false;
    }
    if (lane->buffer && !session_builds_trie(session))
        set_aside(lane);
    pool_expect(session, wait);
    uint32_t index = find_buffer(lane);
    if (index == NO_BUFFER && threads_reap_dying()) {
        pool_expect(session, wait);
        index = find_buffer(lane);
    }
    if (index == NO_BUFFER)
        return false;
    if (lane->buffer)
        set_aside(lane);
    install(lane, index, now);
    return true;
}

COLD bool lane_refill(struct lane *lane)
{
    struct session *session = lane->session;
    if (lane->patience) {
        lane->patience--;
        return false;
    }
    uint64_t began = clock_read(session->config.clock);
    struct pool_wait wait = {0};
    bool refilled;
    do {
        refilled = try_refill(lane, &wait, began);
        consume(session);
    } while (!refilled && pool_wait(session, &wait));
    lane->patience = refilled ? 0 : PATIENCE;
    lane->stall += clock_read(session->config.clock) - began;
    return refilled;
}
