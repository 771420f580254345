#include "record/control/tiers.h"

#include <string.h>

#include "collect/read_counts.h"
#include "record/control/remote_sites.h"

static bool switch_remotely(struct tier_switch *tiers, const struct tracee *tracee,
                            const struct timebase *timebase, uint64_t nonce)
{
    struct error *err = &tiers->failure;
    SCOPED(remote_close) struct remote remote = REMOTE_CLOSED;
    return tracee->pid && remote_open(&remote, tracee->pid, err) &&
           remote_lock(&remote, tracee->facts.control, err) && remote.control.nonce == nonce &&
           remote_change_tiers(&remote, tiers->changes.items, tiers->changes.count, timebase, err);
}

// Sends some probes down the slow path, where they find the request. A thread that writes events
// goes there anyway when its buffer is full. Each of these stores may be lost to the thread's own,
// so they are repeated until the answer comes.
static void alert(const struct collector *collector, const struct tracee *tracee)
{
    SCOPED(buffers_free) struct buffer_list buffers = {0};
    counts_scan(&buffers, collector, tracee);
    if (collector->config.mode == ARENA_PROFILE)
        buffers_scan(&buffers, &collector->view, tracee->row, STATE_BIT(SLOT_HELD));
    for (size_t i = 0, count; i < buffers.all.count; i++) {
        const struct buffer *buffer = &buffers.all.items[i];
        const struct arena_counter *counters = buffer_counters(buffer, &count);
        // The top byte alone, which holds no part of the count.
        for (size_t k = 0; k < count; k++)
            ((volatile uint8_t *)&counters[k].calls)[7] = COUNTER_ALERT >> 56;
        // The exit of a call whose node has no histogram looks it up again.
        struct trie_walk walk = trie_walk(buffer->header, buffer->filled);
        for (uint32_t tag; buffer->kind == BUFFER_TRIE && (tag = trie_next(&walk));)
            if (tag == TRIE_NODE && walk.node->start)
                ((volatile struct trie_node *)walk.node)->histogram = 0;
    }
}

// NULL until the runtime has taken a buffer for requests.
static struct arena_tiers *request_of(const struct collector *collector,
                                      const struct tracee *tracee)
{
    const struct arena_view *view = &collector->view;
    uint32_t index = arena_process(view, tracee->row)->tiers_buffer - 1;
    bool held = index < arena_buffers_used(view) &&
                arena_slot(view, index)->owner == slot_owner(tracee->row, SLOT_HELD) &&
                arena_buffer(view, index)->kind == BUFFER_TIERS;
    return held ? (struct arena_tiers *)(arena_buffer(view, index) + 1) : NULL;
}

static enum switch_progress take_answer(struct tier_switch *tiers, const struct tracee *tracee,
                                        const struct arena_tiers *request)
{
    for (size_t i = 0; i < MIN(tiers->changes.count, (size_t)MAX_TIER_CHANGES); i++)
        tiers->changes.items[i].done = request->changes[i].done;
    if (!request->refusal)
        return SWITCH_FINISHED;
    struct error cause = tiers->failure;
    error_set(&tiers->failure, ERR_IO, "process %u cannot patch itself, as %s%s%.600s",
              tracee->facts.pid,
              request->refusal == TIERS_FILTERED
                  ? "a seccomp filter might kill it for making its code writable"
                  : "the system will not make its code writable",
              cause.kind ? "; and " : "", cause.kind ? cause.message : "");
    return SWITCH_FAILED;
}

enum switch_progress tiers_switch(struct tier_switch *tiers, struct collector *collector,
                                  struct tracee *tracee, const struct timebase *timebase,
                                  uint64_t nonce)
{
    if (!tiers->by_request && switch_remotely(tiers, tracee, timebase, nonce))
        return SWITCH_FINISHED;
    tiers->by_request = true;
    struct arena_process *row = arena_process(&collector->view, tracee->row);
    if (!tiers->waiting || row->tiers_answered == row->tiers_asked) {
        struct arena_tiers *request = request_of(collector, tracee);
        bool answered = tiers->waiting && tiers->has_buffer && request;
        tiers->waiting = !answered;
        if (answered)
            return take_answer(tiers, tracee, request);
        if (request) {
            request->count = (uint32_t)MIN(tiers->changes.count, (size_t)MAX_TIER_CHANGES);
            request->refusal = 0;
            memcpy(request->changes, tiers->changes.items,
                   request->count * sizeof *request->changes);
        }
        tiers->has_buffer = request;
        atomic_fetch_add(&row->tiers_asked, 1);
    }
    alert(collector, tracee);
    return SWITCH_WAITING;
}
