// Finds the calls in which a thread of a profile waits. The kernel says when a thread is off the
// processor, and its trie, which cannot change meanwhile, says where.
//
// A look sees every wait that outlasts the time between two looks, and a shorter one only by
// chance. Such a wait therefore stands for all of that time, as a sample does for its period.
#include "collect/buffers.h"
#include "record/kernel/batch.h"

// The pause after a look, in ns, is some twenty times what the look costs.
enum { PAUSE_PER_THREAD = 200, PAUSE_PER_BUFFER = 500, PAUSE_PER_CALL = 500, PAUSE_PER_BYTE = 1 };

// A thread whose wait no look has seen, and its open calls as nodes of `sampler.timed_paths`.
struct waiter {
    struct sampled_thread *thread;
    uint32_t innermost;
    uint32_t above_jumps; // without those that have jumped to untraced code, and may have returned
    bool has_returned;
};

struct look {
    struct sampler *sampler;
    VECTOR(struct waiter) waiters;
    struct index waiter_at; // by tid
    uint64_t pause;
};

static void look_free(struct look *look)
{
    free(look->waiters.items);
    index_free(&look->waiter_at);
}

// A node follows its parent, so the open ones come outermost first.
static void read_buffer(struct look *look, struct waiter *waiter, struct tracee *tracee,
                        const struct buffer *buffer)
{
    struct sampler *sampler = look->sampler;
    waiter->has_returned |= !buffer->header->closed && buffer_jump_over(buffer);
    look->pause += (uint64_t)buffer->filled * PAUSE_PER_BYTE;
    struct trie_walk walk = trie_walk(buffer->header, buffer->filled);
    for (uint32_t tag; (tag = trie_next(&walk));) {
        if (tag != TRIE_NODE || !walk.node->start)
            continue;
        uint32_t function = tracee_function(sampler->collector, tracee, walk.node->id);
        waiter->innermost = vector_intern(
            &sampler->timed_paths, &sampler->timed_path_at,
            (uint64_t)waiter->innermost << 32 | function,
            (struct trace_stack_frame){.parent = waiter->innermost, .function = function});
        if (!(walk.node->flags & NODE_JUMPED_OUT))
            waiter->above_jumps = waiter->innermost;
        look->pause += PAUSE_PER_CALL;
    }
}

static void read_tries(struct look *look)
{
    struct collector *collector = look->sampler->collector;
    SCOPED(buffers_free) struct buffer_list buffers = {0};
    buffers_scan_kinds(&buffers, &collector->view, ANY_ROW, STATE_BIT(SLOT_HELD),
                       KIND_BIT(BUFFER_TRIE));
    buffers_sort(&buffers);
    look->pause += (uint64_t)arena_buffers_used(&collector->view) * PAUSE_PER_BUFFER;
    for (size_t i = 0; i < buffers.all.count; i++) {
        const struct buffer *buffer = &buffers.all.items[i];
        struct tracee *tracee = collector_tracee(collector, buffer->row);
        uint32_t at = tracee ? index_get(&look->waiter_at, tracee_tid(tracee, buffer->header->tid))
                             : NO_INDEX;
        if (at != NO_INDEX)
            read_buffer(look, &look->waiters.items[at], tracee, buffer);
    }
}

void sampler_look(struct sampler *sampler, uint64_t jumps_checked)
{
    uint64_t now = monotonic_ns();
    if (!sampler || sampler->collector->config.mode != ARENA_PROFILE || now < sampler->next_look)
        return;
    uint64_t interval = now - sampler->looked;
    sampler->looked = now;
    SCOPED(look_free) struct look look = {.sampler = sampler};
    for (size_t i = 0; sampler->has_new_waits && i < sampler->threads.count; i++) {
        struct sampled_thread *thread = sampler->threads.items[i];
        if (thread->waits_from && !thread->sighting.time)
            vector_intern(&look.waiters, &look.waiter_at, thread->tid,
                          (struct waiter){thread, TRACE_NONE, TRACE_NONE, false});
        look.pause += PAUSE_PER_THREAD;
    }
    sampler->has_new_waits = false;
    if (look.waiters.count)
        read_tries(&look);
    now = monotonic_ns();
    sampler->next_look = now + look.pause;
    for (size_t i = 0; i < look.waiters.count; i++) {
        const struct waiter *waiter = &look.waiters.items[i];
        uint32_t path = waiter->has_returned ? waiter->above_jumps : waiter->innermost;
        if (path != waiter->above_jumps && waiter->thread->waits_from > jumps_checked)
            sampler->has_new_waits = true; // the next look will know
        else
            waiter->thread->sighting = (struct sighting){now, interval, path, waiter->innermost};
    }
}

void sighting_settle(struct sampled_thread *thread, uint64_t now)
{
    struct sighting *sighting = &thread->sighting;
    // A thread that ran again before the look was over may have been anywhere.
    if (!sighting->time || now < sighting->time)
        return;
    uint64_t time = now - thread->waits_from;
    unsigned flags = thread->is_preempted ? SIGHTING_PREEMPTED : 0;
    map_add(&thread->sighted, sighting_key(0, sighting->path, flags), time);
    if (time < sighting->least)
        map_add(&thread->sighted,
                sighting_key(0, sighting->unseen_path, flags | SIGHTING_ESTIMATED),
                sighting->least - time);
    sighting->least = 0;
}

void sightings_forget(struct sampler *sampler)
{
    for (size_t i = 0; i < sampler->threads.count; i++)
        sampler->threads.items[i]->sighting.time = 0;
    sampler->has_new_waits = true;
    vector_free(&sampler->timed_paths);
    index_free(&sampler->timed_path_at);
}
