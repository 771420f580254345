#include "record/kernel/switches.h"

#include <errno.h>
#include <sched.h>

static void end_wait(const struct switches *switches, uint32_t tid, uint64_t began, uint64_t end)
{
    struct trace_wait wait = {.start = began >> 1, .end = end, .runnable = began & 1};
    if (began && wait.start < wait.end)
        switches->visit(switches->context, tid, &wait);
}

// A thread runs in order to end, so it leaves `waiting` by itself unless that record was lost.
static void forget_dead_threads(struct switches *switches)
{
    struct map alive = {0};
    for (size_t i = 0; i < switches->waiting.capacity; i++) {
        const struct map_entry *entry = &switches->waiting.entries[i];
        if (entry->value && (sched_getscheduler((pid_t)entry->key) >= 0 || errno != ESRCH))
            map_put(&alive, entry->key, entry->value);
    }
    map_free(&switches->waiting);
    switches->waiting = alive;
}

void switches_take(void *context, const struct kernel_record *record)
{
    struct switches *switches = context;
    struct map *waiting = &switches->waiting;
    if (record->kind == KERNEL_SWITCH_OUT) {
        map_put(waiting, record->tid, record->time << 1 | record->preempted);
    } else if (record->kind == KERNEL_SWITCH_IN) {
        end_wait(switches, record->tid, map_get(waiting, record->tid), record->time);
        map_put(waiting, record->tid, 0);
    } else if (record->kind == KERNEL_LOST) {
        forget_dead_threads(switches);
    } else if (record->kind == KERNEL_DRAINED && record->final) {
        forget_dead_threads(switches);
        for (size_t i = 0; i < waiting->capacity; i++)
            end_wait(switches, (uint32_t)waiting->entries[i].key, waiting->entries[i].value,
                     record->time);
        map_free(waiting);
    }
}

void switches_free(struct switches *switches)
{
    map_free(&switches->waiting);
}
