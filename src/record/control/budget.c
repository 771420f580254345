#include "record/control/budget.h"

#include <stdlib.h>
#include <time.h>

#include "format/event.h"
#include "record/control/remote.h"

enum {
    SHORTEST_WINDOW_NS = 8000000,
    // Looking takes the program's counters out of its cache, so we look less while all is well.
    LONGEST_WINDOW_NS = 128000000,
    CREDIT_NS = 200000000, // the allowance of this much running can be saved up
    SLACK_NS = 500000,     // a debt that is not worth acting on
    FREQUENT = 16,         // a function called less often than this in a window is never muted
    SAMPLED_BUFFERS = 64,
};

// After muting, aim this far inside the budget, so that the debt is paid off.
static const double AIM = 0.7;
// However much the probes seem to cost, this share of the time was the program's own.
static const double LEAST_OWN_SHARE = 0.1;

struct tally {
    struct map calls;   // by id, in this window
    struct map counted; // by id: what live tries held when we last looked
    uint64_t events;    // what a flight recorder had written by then
    uint64_t window_start, cpu_ns;
    uint64_t next_look, interval;
    double debt_ns;
};

struct candidate {
    uint32_t id;
    uint64_t calls;
};

static void add_calls(struct map *calls, uint32_t id, uint64_t count)
{
    map_put(calls, id, map_get(calls, id) + count);
}

static uint64_t count_buffer(struct map *calls, const struct buffer *buffer)
{
    uint64_t entries = 0;
    if (buffer->kind == BUFFER_TRIE) {
        struct trie_walk walk = trie_walk(buffer->header, buffer->filled);
        for (uint32_t tag; (tag = trie_next(&walk));)
            if (tag == TRIE_NODE)
                add_calls(calls, walk.node->id, walk.node->calls);
        return 0;
    }
    for (struct word_walk walk = word_walk(buffer->header, buffer->filled); word_next(&walk);) {
        if (word_kind(walk.word) == WORD_ENTER) {
            add_calls(calls, word_id(walk.word), 1);
            entries++;
        }
    }
    return entries;
}

static uint64_t cpu_ns(pid_t pid)
{
    clockid_t clock;
    struct timespec used;
    if (clock_getcpuclockid(pid, &clock) != 0 || clock_gettime(clock, &used) != 0)
        return 0;
    return (uint64_t)used.tv_sec * NS_PER_SECOND + (uint64_t)used.tv_nsec;
}

static struct tally *tally_of(struct tracee *tracee)
{
    if (!tracee->tally) {
        tracee->tally = xcalloc(1, sizeof *tracee->tally);
        tracee->tally->interval = SHORTEST_WINDOW_NS;
        tracee->tally->next_look = monotonic_ns() + SHORTEST_WINDOW_NS;
        tracee->tally->cpu_ns = cpu_ns(tracee->pid);
    }
    return tracee->tally;
}

void budget_count(const struct budget *budget, struct tracee *tracee, const struct buffer *buffer)
{
    if (budget->share > 0)
        count_buffer(&tally_of(tracee)->calls, buffer);
}

// Tries hold running totals. A dead thread's came in whole through budget_count, so the window's
// calls are those, plus what the live ones hold now, less what they held before.
static void count_tries(struct tally *tally, const struct buffer_list *buffers)
{
    struct map now = {0};
    for (size_t i = 0; i < buffers->all.count; i++)
        count_buffer(&now, &buffers->all.items[i]);
    for (size_t i = 0; i < now.capacity; i++)
        add_calls(&tally->calls, (uint32_t)now.entries[i].key, now.entries[i].value);
    for (size_t i = 0; i < tally->counted.capacity; i++) {
        struct map_entry before = tally->counted.entries[i];
        uint64_t calls = map_get(&tally->calls, before.key);
        map_put(&tally->calls, before.key, calls - MIN(calls, before.value));
    }
    map_free(&tally->counted);
    tally->counted = now;
}

// A ring may have lost some of the window, so its latest buffers stand for the whole. Returns false
// while there are none.
static bool sample_ring(struct tally *tally, const struct buffer_list *buffers,
                        uint64_t overwritten)
{
    uint64_t events = overwritten, sampled = 0, recent = 0;
    for (size_t i = 0; i < buffers->all.count; i++) {
        events += arena_event_count(buffers->all.items[i].header, buffers->all.items[i].filled);
        recent += buffers->all.items[i].started >= tally->window_start;
    }
    for (size_t i = 0, seen = 0; i < buffers->all.count; i++)
        if (buffers->all.items[i].started >= tally->window_start &&
            seen++ % (recent / SAMPLED_BUFFERS + 1) == 0)
            sampled += count_buffer(&tally->calls, &buffers->all.items[i]);
    if (!sampled)
        return false;
    uint64_t calls = (events - MIN(events, tally->events)) / 2;
    for (size_t i = 0; i < tally->calls.capacity; i++)
        if (tally->calls.entries[i].value)
            tally->calls.entries[i].value =
                MAX(scale(tally->calls.entries[i].value, calls, sampled), UINT64_C(1));
    tally->events = events;
    return true;
}

static bool close_window(struct collector *collector, struct tracee *tracee)
{
    if (collector->config.mode == ARENA_TRACE)
        return true;
    SCOPED(buffers_free) struct buffer_list buffers = {0};
    buffers_scan(&buffers, &collector->view, tracee->row,
                 STATE_BIT(SLOT_HELD) | STATE_BIT(SLOT_FULL));
    collector_refresh(collector, tracee);
    if (collector->config.mode == ARENA_FLIGHT)
        return sample_ring(tracee->tally, &buffers, tracee->facts.overwritten_events);
    count_tries(tracee->tally, &buffers);
    return true;
}

struct muting {
    const struct candidate *functions;
    size_t count;
    uint16_t epoch;
};

static bool switch_off(void *context, struct control_object *object, uint16_t *flags)
{
    const struct muting *muting = context;
    bool changed = false;
    for (size_t i = 0; i < muting->count; i++) {
        uint32_t id = muting->functions[i].id - object->base;
        if (id - 1 < object->sled_count) {
            flags[id] = (flags[id] & FUNCTION_XRAY) | FUNCTION_MUTED |
                        muting->epoch << FUNCTION_INDEX_SHIFT;
            changed = true;
        }
    }
    return changed;
}

static void mute(struct budget *budget, struct collector *collector, struct tracee *tracee,
                 struct muting muting)
{
    struct error err = {0};
    SCOPED(remote_close) struct remote remote = REMOTE_CLOSED;
    if (!remote_open(&remote, tracee->pid, &err)) {
        if (!budget->failure.kind && cpu_ns(tracee->pid))
            budget->failure = err;
        return;
    }
    if (!remote_peek(&remote, tracee->facts.control) || remote.control.nonce != budget->nonce ||
        !remote_lock(&remote, tracee->facts.control, &err))
        return;
    uint64_t began = timebase_now(budget->timebase);
    muting.epoch = remote.control.mute_count++ % CONTROL_EPOCHS;
    remote_edit_objects(&remote, switch_off, &muting, &err);
    uint64_t now = remote.control.mute_times[muting.epoch] = timebase_now(budget->timebase);
    remote_commit(&remote, &err);
    remote_close(&remote);
    for (size_t i = 0; i < muting.count; i++) {
        uint32_t id = muting.functions[i].id;
        map_put(&tracee->mute_times, id, now);
        struct trace_mute note = {tracee_function(collector, tracee, id), tracee->process, began};
        trace_writer_mute(collector->writer, &note);
    }
}

static int most_called_first(const void *left, const void *right)
{
    const struct candidate *a = left, *b = right;
    return (a->calls < b->calls) - (a->calls > b->calls);
}

static void cut_back(struct budget *budget, struct collector *collector, struct tracee *tracee,
                     double allowed)
{
    const struct map *calls = &tracee->tally->calls;
    SCOPED(free_pointer) struct candidate *candidates = xcalloc(calls->count, sizeof *candidates);
    size_t count = 0, chosen = 0;
    double optional = 0, protected = 0;
    for (size_t i = 0; i < calls->capacity; i++) {
        struct candidate function = {(uint32_t)calls->entries[i].key, calls->entries[i].value};
        const struct placement *place =
            function.calls ? tracee_placement(tracee, function.id) : NULL;
        if (!place || map_get(&tracee->mute_times, function.id))
            continue;
        if (choice_flags(budget->choice, place->file)[function.id - place->base] &
            CHOICE_PROTECTED) {
            protected += (double)function.calls;
        } else {
            optional += (double)function.calls;
            candidates[count++] = function;
        }
    }
    budget->exceeded |= protected > allowed;
    allowed = AIM * MAX(allowed - protected, allowed / 4);
    qsort(candidates, count, sizeof *candidates, most_called_first);
    while (chosen < count && optional > allowed && candidates[chosen].calls >= FREQUENT)
        optional -= (double)candidates[chosen++].calls;
    if (chosen)
        mute(budget, collector, tracee, (struct muting){candidates, chosen, 0});
}

void budget_govern(struct budget *budget, struct collector *collector, struct tracee *tracee)
{
    if (budget->share <= 0 || !tracee->pid || monotonic_ns() < tally_of(tracee)->next_look)
        return;
    struct tally *tally = tracee->tally;
    // The next window begins with this count, so it holds the calls made while we are muting.
    uint64_t used = cpu_ns(tracee->pid), counted_at = timebase_now(budget->timebase);
    tally->next_look = monotonic_ns() + SHORTEST_WINDOW_NS / 2;
    if (used < tally->cpu_ns + SHORTEST_WINDOW_NS / 2 || !close_window(collector, tracee))
        return;

    double spent = 0, ran = (double)(used - tally->cpu_ns);
    for (size_t i = 0; i < tally->calls.capacity; i++)
        spent += (double)tally->calls.entries[i].value * budget->call_ns;
    double allowed = budget->share * MAX(ran - spent, ran * LEAST_OWN_SHARE);
    tally->debt_ns = MAX(tally->debt_ns + spent - allowed, -budget->share * CREDIT_NS);
    bool over = spent > allowed;
    if (over && tally->debt_ns > SLACK_NS) {
        cut_back(budget, collector, tracee, allowed / budget->call_ns);
        tally->debt_ns = 0;
    }
    tally->interval =
        over ? SHORTEST_WINDOW_NS : MIN(2 * tally->interval, (uint64_t)LONGEST_WINDOW_NS);
    tally->next_look = monotonic_ns() + tally->interval;
    tally->window_start = counted_at;
    tally->cpu_ns = used;
    map_free(&tally->calls);
}

void budget_forget(struct tracee *tracee)
{
    if (!tracee->tally)
        return;
    map_free(&tracee->tally->calls);
    map_free(&tracee->tally->counted);
    free(tracee->tally);
    tracee->tally = NULL;
}
