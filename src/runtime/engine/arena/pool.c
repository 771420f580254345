#include "runtime/engine/arena/pool.h"

#include "format/options.h"

enum {
    // Beyond the configured memory, each further thread may have two of the smallest buffers, or
    // for its trie this fraction of that memory.
    THREAD_ALLOWANCE = 2 * ARENA_MIN_BUFFER,
    TRIE_SHARE = 1024,
    // What SHARED_LIMIT may become with the buffers that triggers have taken out.
    PINNED_LIMIT = SHARED_LIMIT + 2,
    // Nobody waits for the tries of dead threads to be read, so those may take at least this much.
    DEAD_TRIES = 64 << 20,
    ASSURED_SHARE = 64,  // a process gets this fraction of its memory whatever the others hold
    MOST_DISCARDED = 32, // buffers by which a ring shrinks at a time
};

// XRay's options fix the number and the size of the buffers.
static bool is_fixed(const struct session *session)
{
    return session->traits->xray_conventions;
}

// A trace's queue is what its memory is for. Other buffers leave that memory as they are handed in.
static bool sets_apart(const struct session *session)
{
    return session->config.mode != ARENA_TRACE && !is_fixed(session);
}

static uint64_t memory(const struct session *session)
{
    return (uint64_t)session->config.quota * session->view.layout.buffer_size;
}

static uint64_t further_threads(const struct session *session)
{
    return MAX(session->pool.threads, 1U) - 1;
}

static void set_state(struct session *session, uint32_t index, enum slot_state state)
{
    // Pairs with the reader's load of the slot, which therefore sees the buffer complete.
    atomic_store(&arena_slot(&session->view, index)->owner, slot_owner(session->row_index, state));
}

// Keeps the shared totals in step with `pool.charged` and `pool.leaving`.
static void publish(struct session *session, int64_t change)
{
    session->row->held = session->pool.held;
    atomic_fetch_add(&session->row->charged, (uint64_t)change);
    atomic_fetch_add(&session->view.header->charged, (uint64_t)change);
}

static void charge(struct session *session, uint32_t index, uint32_t size)
{
    pool_entry(session, index)->charge = size;
    session->pool.charged += size;
    session->pool.held++;
    publish(session, size);
}

static void uncharge(struct session *session, uint32_t index)
{
    struct pool_entry *entry = pool_entry(session, index);
    if (entry->handed_in && session->config.mode == ARENA_FLIGHT)
        entry->committed = 0; // the recorder frees the pages of these
    if (entry->handed_in && sets_apart(session)) {
        session->pool.leaving -= entry->charge;
    } else if (entry->charge) {
        session->pool.charged -= entry->charge;
        session->pool.held--;
    }
    publish(session, -(int64_t)entry->charge);
    entry->charge = 0;
    entry->handed_in = false;
}

static void add_spare(struct session *session, uint32_t index)
{
    pool_entry(session, index)->next = session->pool.spare;
    session->pool.spare = index;
}

// The list lies in the arena, so only a buffer that we did hand in is believed, and only once.
static void collect_returned(struct session *session)
{
    if (!atomic_load(&session->row->returned))
        return;
    uint32_t index = atomic_exchange(&session->row->returned, 0) - 1;
    for (struct pool_entry *entry; (entry = pool_entry(session, index)) && entry->handed_in;) {
        uncharge(session, index);
        add_spare(session, index);
        index = atomic_load(&arena_slot(&session->view, index)->next) - 1;
    }
}

static bool claim_segment(struct session *session)
{
    struct arena_view *view = &session->view;
    uint32_t count = arena_segment_count(&view->layout);
    uint32_t number = arena_claim(view->header->segments_claimed, count);
    if (number == count || view->segments[number])
        return false;
    if (!mapping_add_segment(&session->mapping, view, number)) {
        arena_unclaim(view->header->segments_claimed, number);
        // A sandboxed process makes do with what it has, and counts what does not fit.
        if (!(view->header->faults & FAULT_SANDBOXED))
            atomic_fetch_or(&view->header->faults, FAULT_MEMORY);
        return false;
    }
    session->pool.fresh = number * view->layout.segment_buffers;
    session->pool.fresh_end = session->pool.fresh + arena_segment_buffers(&view->layout, number);
    // The first slot tells the recorder whose the segment is.
    set_state(session, session->pool.fresh, SLOT_SPARE);
    arena_raise(&view->header->buffers_used, session->pool.fresh + 1);
    return true;
}

// Asks for the pages before they are touched, since a shared page that cannot be had is a SIGBUS.
static bool commit(struct session *session, uint32_t index, uint32_t size)
{
    struct pool_entry *entry = pool_entry(session, index);
    // Only private buffers are larger, and those can wait for their pages.
    size = MIN(size, (uint32_t)ARENA_ALIGNMENT);
    if (size > entry->committed && !sys_commit(arena_buffer(&session->view, index), size)) {
        atomic_fetch_or(&session->view.header->faults, FAULT_MEMORY);
        return false;
    }
    entry->committed = MAX(entry->committed, size);
    return true;
}

void pool_reserve(struct session *session, size_t size)
{
    struct pool *pool = &session->pool;
    size_t spare = 0, wanted = size / session->view.layout.buffer_size;
    for (uint32_t index = pool->spare; index != NO_BUFFER; index = pool_entry(session, index)->next)
        spare++;
    for (; spare < wanted && (pool->fresh < pool->fresh_end || claim_segment(session)); spare++) {
        add_spare(session, pool->fresh++);
        arena_raise(&session->view.header->buffers_used, pool->fresh);
    }
}

uint32_t pool_take(struct session *session, uint32_t size)
{
    struct pool *pool = &session->pool;
    collect_returned(session);
    if (pool->spare == NO_BUFFER) {
        if (pool->fresh == pool->fresh_end && !claim_segment(session))
            return NO_BUFFER;
        add_spare(session, pool->fresh++);
        arena_raise(&session->view.header->buffers_used, pool->fresh);
    }
    uint32_t index = pool->spare;
    if (!commit(session, index, size))
        return NO_BUFFER;
    pool->spare = pool_entry(session, index)->next;
    pool_entry(session, index)->next = 0;
    arena_buffer(&session->view, index)->kind = BUFFER_NONE;
    set_state(session, index, SLOT_HELD);
    return index;
}

// Most threads of a large pool never fill their first buffer. Those that do share half of the
// memory between the two that each has in hand, which leaves the other half for the ring or queue.
uint32_t pool_size_for(const struct session *session, uint32_t sequence)
{
    uint32_t largest = session->view.layout.buffer_size, size = ARENA_MIN_BUFFER;
    if (is_fixed(session))
        return largest;
    if (session_builds_trie(session))
        return MIN(size << 2 * MIN(sequence, 2U), largest);
    while (sequence && size < largest &&
           UINT64_C(8) * size * session->pool.busy_threads <= memory(session))
        size *= 2;
    return size;
}

static bool over_limit(const struct session *session, uint32_t size)
{
    const struct pool *pool = &session->pool;
    uint64_t wanted = pool->charged + size, threads = further_threads(session);
    if (is_fixed(session))
        return pool->held >= session->config.quota;
    if (session_builds_trie(session))
        return pool->leaving > MAX(memory(session), (uint64_t)DEAD_TRIES) ||
               wanted > memory(session) +
                            threads * MAX(memory(session) / TRIE_SHARE, (uint64_t)THREAD_ALLOWANCE);
    // Small buffers take as much address space as large ones, so their number has a limit too.
    if (pool->held >= session->config.quota + 2 * (threads + MAX(pool->busy_threads, 1U) - 1))
        return true;
    // A process may hold as much as all of them have left free. Busy processes therefore settle on
    // equal shares, and some is always left for the next.
    uint64_t shared = SHARED_LIMIT * memory(session), used = session->view.header->charged;
    uint64_t share = MAX(shared - MIN(used, shared), memory(session) / ASSURED_SHARE);
    return wanted > MIN(share, memory(session)) + threads * THREAD_ALLOWANCE;
}

static uint32_t take_and_charge(struct session *session, uint32_t size)
{
    uint32_t index = pool_take(session, size);
    if (index != NO_BUFFER)
        charge(session, index, size);
    return index;
}

void pool_ring_add(struct session *session, uint32_t index)
{
    struct pool *pool = &session->pool;
    pool_entry(session, index)->next = NO_BUFFER;
    if (pool->ring_oldest == NO_BUFFER)
        pool->ring_oldest = index;
    else
        pool_entry(session, pool->ring_newest)->next = index;
    pool->ring_newest = index;
}

static bool triggers_pending(const struct session *session)
{
    return session->row->triggers_posted != session->row->triggers_taken;
}

void pool_pin(struct session *session, uint64_t since, uint64_t until)
{
    struct pool *pool = &session->pool;
    bool adds = triggers_pending(session);
    pool->pinned_since = adds ? MIN(pool->pinned_since, since) : since;
    pool->pinned_until = adds ? MAX(pool->pinned_until, until) : until;
}

// While the recorder is stopped, the buffers that wait for it can grow to one more ring.
static bool should_keep(const struct session *session, uint32_t index)
{
    const struct pool *pool = &session->pool;
    uint64_t allowance = further_threads(session) * THREAD_ALLOWANCE;
    return triggers_pending(session) &&
           pool_entry(session, index)->closed_at >= pool->pinned_since &&
           arena_buffer(&session->view, index)->started <= pool->pinned_until &&
           pool->leaving < memory(session) + allowance &&
           session->view.header->charged < PINNED_LIMIT * memory(session) + allowance;
}

void pool_overwrite(struct session *session, uint32_t index)
{
    struct arena_buffer *buffer = arena_buffer(&session->view, index);
    atomic_store(&buffer->thread, 0);
    arena_count_overwritten(session->row, buffer);
}

static void discard(struct session *session, uint32_t index)
{
    struct pool_entry *entry = pool_entry(session, index);
    set_state(session, index, SLOT_SPARE);
    // The first page stays, since a reader may be about to look at the header.
    if (entry->committed > ARENA_MIN_BUFFER)
        mapping_discard(&session->mapping,
                        (char *)arena_buffer(&session->view, index) + ARENA_MIN_BUFFER,
                        entry->committed - ARENA_MIN_BUFFER);
    entry->committed = ARENA_MIN_BUFFER;
    add_spare(session, index);
}

// Makes room by giving up the ring's oldest buffers, and reuses the last of them.
static uint32_t take_from_ring(struct session *session, uint32_t size)
{
    struct pool *pool = &session->pool;
    for (uint32_t discarded = 0; pool->ring_oldest != NO_BUFFER; discarded++) {
        uint32_t index = pool->ring_oldest;
        struct pool_entry *entry = pool_entry(session, index);
        pool->ring_oldest = entry->next;
        uint32_t instead = should_keep(session, index) ? take_and_charge(session, size) : NO_BUFFER;
        if (instead != NO_BUFFER) {
            pool_hand_in(session, index);
            return instead;
        }
        pool_overwrite(session, index);
        uncharge(session, index);
        bool enough = !over_limit(session, size) || discarded >= MOST_DISCARDED ||
                      pool->ring_oldest == NO_BUFFER;
        if (enough) {
            // With no more pages to be had, the ring goes round in those that it has.
            charge(session, index, commit(session, index, size) ? size : entry->committed);
            return index;
        }
        discard(session, index);
    }
    return NO_BUFFER;
}

uint32_t pool_take_for_calls(struct session *session, uint32_t size)
{
    collect_returned(session);
    bool over = over_limit(session, size), flight = session->config.mode == ARENA_FLIGHT;
    uint32_t index = over ? NO_BUFFER : take_and_charge(session, size);
    if (index == NO_BUFFER && flight)
        index = take_from_ring(session, size);
    // Other threads have all of the memory in hand, and none of it is on its way back.
    if (index == NO_BUFFER && over && !is_fixed(session) && !session_builds_trie(session) &&
        (flight || !session->row->queued))
        index = take_and_charge(session, size);
    return index;
}

void pool_hand_in(struct session *session, uint32_t index)
{
    struct pool_entry *entry = pool_entry(session, index);
    entry->handed_in = true;
    if (entry->charge && sets_apart(session)) {
        session->pool.leaving += entry->charge;
        session->pool.charged -= entry->charge;
        session->row->held = --session->pool.held;
    }
    atomic_fetch_add(&session->row->queued, 1);
    set_state(session, index, SLOT_FULL);
    arena_post(session->view.header);
}

void pool_recycle(struct session *session, uint32_t index)
{
    arena_give_back(&session->view, session->row_index, index);
    collect_returned(session);
}
