#include "record/kernel/switches.h"

#include <errno.h>
#include <sched.h>

#include "collect/proc.h"

enum thread_state {
    RUNNING,
    RUNNABLE,
    BLOCKED,
    // Since records were lost. The thread's next record shows whether it was on a processor.
    UNHEARD,
    STATE_BITS = 2,
};

static void enter(struct switches *switches, uint32_t tid, enum thread_state state, uint64_t time)
{
    map_put(&switches->threads, tid, time << STATE_BITS | state);
}

static enum thread_state state_in(uint64_t entry)
{
    return entry & ((1 << STATE_BITS) - 1);
}

static void end_wait(const struct switches *switches, uint32_t tid, uint64_t entry, uint64_t end)
{
    struct trace_wait wait = {
        .start = entry >> STATE_BITS, .end = end, .runnable = state_in(entry) == RUNNABLE};
    if (state_in(entry) != RUNNING && wait.start < wait.end)
        switches->visit(switches->context, tid, &wait);
}

// A thread's exit may be among what was lost.
static void lose_track(struct switches *switches, uint64_t from, uint64_t until)
{
    SCOPED(map_free) struct map before = switches->threads;
    switches->threads = (struct map){0};
    switches->lost_until = MAX(switches->lost_until, until);
    for (size_t i = 0; i < before.capacity; i++) {
        const struct map_entry *entry = &before.entries[i];
        if (entry->value && state_in(entry->value) != UNHEARD)
            end_wait(switches, (uint32_t)entry->key, entry->value, from);
        if (entry->value && (sched_getscheduler((pid_t)entry->key) >= 0 || errno != ESRCH))
            enter(switches, (uint32_t)entry->key, UNHEARD, switches->lost_until);
    }
}

void switches_take(void *context, const struct kernel_record *record)
{
    struct switches *switches = context;
    uint32_t tid = record->tid;
    bool is_switch = record->kind == KERNEL_SWITCH_IN || record->kind == KERNEL_SWITCH_OUT;
    if (is_switch && record->time < switches->lost_until) {
        // The record that undoes this one may be missing.
        enter(switches, tid, UNHEARD, switches->lost_until);
    } else if (record->kind == KERNEL_SWITCH_OUT) {
        enter(switches, tid, record->preempted ? RUNNABLE : BLOCKED, record->time);
    } else if (record->kind == KERNEL_SWITCH_IN) {
        end_wait(switches, tid, map_get(&switches->threads, tid), record->time);
        enter(switches, tid, RUNNING, record->time);
    } else if (record->kind == KERNEL_WAKE && record->time >= switches->lost_until &&
               state_in(map_get(&switches->threads, tid)) == BLOCKED) {
        end_wait(switches, tid, map_get(&switches->threads, tid), record->time);
        enter(switches, tid, RUNNABLE, record->time);
    } else if (record->kind == KERNEL_EXIT) {
        map_put(&switches->threads, tid, 0);
    } else if (record->kind == KERNEL_LOST) {
        lose_track(switches, record->time, record->until);
    }
}

void switches_divide(struct switches *switches, uint64_t time)
{
    for (size_t i = 0; i < switches->threads.capacity; i++) {
        const struct map_entry *entry = &switches->threads.entries[i];
        enum thread_state state = state_in(entry->value);
        uint32_t tid = (uint32_t)entry->key;
        if (state == RUNNING || entry->value >> STATE_BITS >= time ||
            (state == UNHEARD && !proc_sleeps((pid_t)tid)))
            continue;
        end_wait(switches, tid, entry->value, time);
        switches->threads.entries[i].value = time << STATE_BITS | state;
    }
}

void switches_free(struct switches *switches)
{
    map_free(&switches->threads);
}
