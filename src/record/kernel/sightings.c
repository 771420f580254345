// Finds the call in which a thread of a profile waits. The kernel says when a thread is off the
// processor, and its trie, which cannot change meanwhile, says where.
//
// A look sees every wait that outlasts the time between two looks, and a shorter one only by
// chance. Such a wait therefore stands for all of that time, as a sample does for its period.
#include "collect/buffers.h"
#include "record/kernel/batch.h"

// The pause after a look, in ns, is some twenty times what the look costs.
enum { PAUSE_PER_THREAD = 200, PAUSE_PER_BUFFER = 500, PAUSE_PER_BYTE = 1 };

struct open_call {
    uint64_t start; // 0 if there is none
    uint32_t id;
};

// What a thread's trie says. A call that has jumped to untraced code may have returned since.
struct position {
    struct tracee *tracee;
    struct open_call innermost, above_jumps;
    bool has_returned;
};

struct look {
    VECTOR(struct sampled_thread *) threads; // whose wait no look has seen
    struct index places;                     // in `threads`, by tid
    struct position *positions;              // parallel to `threads`
    uint64_t pause;
};

static void look_free(struct look *look)
{
    free((void *)look->threads.items);
    index_free(&look->places);
    free(look->positions);
}

static void read_buffer(struct position *position, struct tracee *tracee,
                        const struct buffer *buffer)
{
    position->tracee = tracee;
    position->has_returned |= !buffer->header->closed && buffer_jump_over(buffer);
    struct trie_walk walk = trie_walk(buffer->header, buffer->filled);
    for (uint32_t tag; (tag = trie_next(&walk));) {
        if (tag != TRIE_NODE || !walk.node->start)
            continue;
        struct open_call call = {walk.node->start, walk.node->id};
        // A call that has lost its exit probe looks open until the thread's next event.
        if (call.start <= map_get(&tracee->untimed_at, call.id))
            continue;
        if (call.start >= position->innermost.start)
            position->innermost = call;
        if (call.start >= position->above_jumps.start && !(walk.node->flags & NODE_JUMPED_OUT))
            position->above_jumps = call;
    }
}

static void read_tries(struct look *look, struct collector *collector)
{
    SCOPED(buffers_free) struct buffer_list buffers = {0};
    buffers_scan_kinds(&buffers, &collector->view, ANY_ROW, STATE_BIT(SLOT_HELD),
                       KIND_BIT(BUFFER_TRIE));
    look->pause += (uint64_t)arena_buffers_used(&collector->view) * PAUSE_PER_BUFFER;
    for (size_t i = 0; i < buffers.all.count; i++) {
        const struct buffer *buffer = &buffers.all.items[i];
        struct tracee *tracee = collector_tracee(collector, buffer->row);
        uint32_t place =
            tracee ? index_get(&look->places, tracee_tid(tracee, buffer->header->tid)) : NO_INDEX;
        if (place == NO_INDEX)
            continue;
        read_buffer(&look->positions[place], tracee, buffer);
        look->pause += (uint64_t)buffer->filled * PAUSE_PER_BYTE;
    }
}

void sampler_look(struct sampler *sampler, uint64_t jumps_checked)
{
    uint64_t now = monotonic_ns();
    if (!sampler || sampler->collector->config.mode != ARENA_PROFILE || now < sampler->next_look)
        return;
    uint64_t interval = now - sampler->looked;
    sampler->looked = now;
    SCOPED(look_free) struct look look = {0};
    for (size_t i = 0; sampler->has_new_waits && i < sampler->threads.count; i++) {
        struct sampled_thread *thread = sampler->threads.items[i];
        if (thread->waits_from && !thread->sighting.time)
            vector_intern(&look.threads, &look.places, thread->tid, thread);
        look.pause += PAUSE_PER_THREAD;
    }
    sampler->has_new_waits = false;
    if (look.threads.count) {
        look.positions = xcalloc(look.threads.count, sizeof *look.positions);
        read_tries(&look, sampler->collector);
    }
    now = monotonic_ns();
    sampler->next_look = now + look.pause;
    for (size_t i = 0; i < look.threads.count; i++) {
        struct sampled_thread *thread = look.threads.items[i];
        const struct position *at = &look.positions[i];
        struct open_call call = at->has_returned ? at->above_jumps : at->innermost;
        if (call.id != at->above_jumps.id && thread->waits_from > jumps_checked)
            sampler->has_new_waits = true; // the next look will know
        else
            thread->sighting = (struct sighting){
                now, interval,
                call.start ? tracee_function(sampler->collector, at->tracee, call.id) : TRACE_NONE};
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
    map_add(&thread->sighted, sighting_key(0, sighting->function, flags), time);
    if (time < sighting->least)
        map_add(&thread->sighted, sighting_key(0, sighting->function, flags | SIGHTING_ESTIMATED),
                sighting->least - time);
    sighting->least = 0;
}
