#include "analysis/calls/contention.h"

#include <stdlib.h>

struct wait {
    uint64_t start, end; // cut to the time range
    uint64_t woken;      // 0 unless its waker is known
    uint64_t address;
    uint32_t site, process;
    uint32_t thread, node;
    uint32_t waker, waker_node;
    bool selected;
};

struct search {
    struct contention *result;
    struct window window;
    struct filter filter;
    uint32_t thread; // the one being read
    VECTOR(struct wait) waits;
    VECTOR(struct wait_site) sites;
    struct index site_at; // by line: the first site that has it
};

static uint32_t intern_site(struct search *s, const struct wait_site *site)
{
    for (uint64_t key = site->line;; key += UINT64_C(1) << 32) {
        uint32_t at = vector_intern(
            &s->sites, &s->site_at, key,
            (struct wait_site){site->kind, pool_string(&s->result->strings, site->in),
                               pool_string(&s->result->strings, site->file), site->line});
        if (wait_site_order(&s->sites.items[at], site) == 0)
            return at;
    }
}

// Waits that are not selected still tell when their lock was released.
static bool take_wait(void *context, const struct trace_blocking *blocking)
{
    struct search *s = context;
    const struct filter *filter = &s->filter;
    struct wait wait = {
        .start = MAX(blocking->start, filter->from),
        .end = MIN(blocking->end, filter->to),
        .address = wait_kind_is_lock(blocking->site.kind) ? blocking->address : 0,
        .site = intern_site(s, &blocking->site),
        .process = s->window.cursor.trace->threads[s->thread].process,
        .thread = s->thread,
        .waker_node = TRACE_NONE,
        .selected = (!filter->threads || filter->threads[s->thread]) &&
                    blocking->end - blocking->start >= filter->min_time,
    };
    uint64_t woken = blocking->woken ? MIN(blocking->woken, blocking->end) : blocking->end;
    wait.waker = tids_find(&s->window.tids, blocking->waker_tid, woken, s->thread);
    wait.woken = wait.waker == TRACE_NONE ? 0 : woken;
    if (wait.start < wait.end)
        vector_push(&s->waits, wait);
    return true;
}

// A moment's owner is twice the number of its wait, plus one for the release.
static uint32_t thread_of(const struct search *s, const struct moment *moment)
{
    const struct wait *wait = &s->waits.items[moment->owner / 2];
    return moment->owner % 2 ? wait->waker : wait->thread;
}

static int by_thread_and_time(const void *left, const void *right, void *search)
{
    const struct moment *a = left, *b = right;
    return COMPARE(thread_of(search, a), thread_of(search, b)) ?: COMPARE(a->time, b->time);
}

static bool find_stacks(struct search *s, struct error *err)
{
    SCOPED(free_pointer) struct moment *moments = xcalloc(2 * s->waits.count, sizeof *moments);
    size_t count = 0;
    for (uint32_t i = 0; i < s->waits.count; i++) {
        const struct wait *wait = &s->waits.items[i];
        moments[count++] = (struct moment){wait->start + (wait->end - wait->start) / 2, 0, 2 * i};
        if (wait->woken)
            moments[count++] = (struct moment){wait->woken - 1, 0, 2 * i + 1};
    }
    qsort_r(moments, count, sizeof *moments, by_thread_and_time, s);
    for (size_t first = 0, end = 0; first < count; first = end) {
        uint32_t thread = thread_of(s, &moments[first]);
        while (end < count && thread_of(s, &moments[end]) == thread)
            end++;
        if (!window_read(&s->window, thread, moments[first].time, moments[end - 1].time + 1,
                         moments + first, end - first, err))
            return false;
    }
    for (size_t i = 0; i < count; i++) {
        struct wait *wait = &s->waits.items[moments[i].owner / 2];
        *(moments[i].owner % 2 ? &wait->waker_node : &wait->node) = moments[i].node;
    }
    return true;
}

static void select_by_function(struct search *s)
{
    const struct call_tree *tree = &s->window.tree;
    SCOPED(free_pointer) bool *inside = xcalloc(tree->nodes.count, sizeof *inside);
    for (size_t i = 0; i < tree->nodes.count; i++) {
        const struct profile_node *node = &tree->nodes.items[i];
        inside[i] = s->filter.functions[node->function] ||
                    (node->parent != TRACE_NONE && inside[node->parent]);
    }
    for (struct wait *wait = s->waits.items; wait < s->waits.items + s->waits.count; wait++)
        wait->selected &= wait->node != TRACE_NONE && inside[wait->node];
}

static int by_object(const struct wait *a, const struct wait *b)
{
    if (a->address != b->address)
        return COMPARE(a->address, b->address);
    return a->address ? COMPARE(a->process, b->process) : COMPARE(a->site, b->site);
}

ORDERING(by_object_and_release, struct wait, by_object(a, b) ?: COMPARE(a->woken, b->woken));

struct tally {
    struct contenders *list;
    struct index at; // by site and node
};

static struct contender *tally_add(struct tally *tally, uint32_t site, uint32_t node,
                                   uint32_t thread)
{
    uint32_t at = vector_intern(tally->list, &tally->at, (uint64_t)site << 32 | node,
                                (struct contender){node, .thread = thread});
    struct contender *contender = &tally->list->items[at];
    contender->many_threads |= contender->thread != thread;
    contender->count++;
    return contender;
}

ORDERING(by_total, struct contender, COMPARE(b->total, a->total) ?: COMPARE(a->node, b->node));

static void tally_end(struct tally *tally)
{
    vector_sort(tally->list, by_total);
    index_free(&tally->at);
}

static size_t first_release_after(const struct wait *waits, size_t count, uint64_t time)
{
    return COUNT_LEADING(i, count, waits[i].woken <= time);
}

// `waits` are in the order of their releases. Sets the time that each release is charged with, and
// returns what is left for unknown holders. The time that a woken thread takes to run again goes to
// its own waker.
static uint64_t charge_releases(const struct wait *waits, size_t count, bool is_lock,
                                uint64_t *charges)
{
    // At each release, the change in the number of waits that span the time since the last one.
    SCOPED(free_pointer) int64_t *steps = xcalloc(count + 1, sizeof *steps);
    uint64_t unknown = 0;
    for (size_t i = 0; i < count; i++) {
        const struct wait *wait = &waits[i];
        if (!wait->selected)
            continue;
        size_t first = first_release_after(waits, count, wait->start);
        size_t end = first_release_after(waits, count, MIN(wait->woken ?: wait->end, wait->end));
        uint64_t rest = wait->end - wait->start;
        if (is_lock && first < end) {
            accumulate(&charges[first], waits[first].woken - wait->start);
            steps[first + 1]++;
            steps[end]--;
            rest = wait->end - waits[end - 1].woken;
        }
        accumulate(wait->woken ? &charges[i] : &unknown, rest);
    }
    for (size_t i = 1; i < count; i++) {
        steps[i] += steps[i - 1];
        accumulate(&charges[i], (uint64_t)steps[i] * (waits[i].woken - waits[i - 1].woken));
    }
    return unknown;
}

static void add_object(struct search *s, const struct wait *waits, size_t count)
{
    struct contended object = {.process = waits->process, .address = waits->address};
    struct tally waiters = {.list = &object.waiters}, holders = {.list = &object.holders};
    for (const struct wait *wait = waits; wait < waits + count; wait++) {
        if (!wait->selected)
            continue;
        struct contender *waiter = tally_add(&waiters, wait->site, wait->node, wait->thread);
        waiter->site = s->sites.items[wait->site];
        accumulate(&waiter->total, wait->end - wait->start);
        accumulate(&object.total, wait->end - wait->start);
        object.max = MAX(object.max, wait->end - wait->start);
        object.count++;
    }
    tally_end(&waiters);
    if (!object.count)
        return;
    object.site = object.waiters.items[0].site;
    SCOPED(free_pointer) uint64_t *charges = xcalloc(count, sizeof *charges);
    uint64_t unknown = charge_releases(waits, count, wait_kind_is_lock(object.site.kind), charges);
    for (size_t i = 0; i < count; i++) {
        // Holders with no traced call open are told apart by their threads.
        uint32_t apart = waits[i].waker_node == TRACE_NONE ? waits[i].waker : 0;
        if (charges[i])
            accumulate(&tally_add(&holders, apart, waits[i].waker_node, waits[i].waker)->total,
                       charges[i]);
    }
    if (unknown && wait_kind_has_waker(object.site.kind))
        vector_push(&object.holders, (struct contender){TRACE_NONE, TRACE_NONE, .total = unknown});
    tally_end(&holders);
    s->result->lock_count += wait_kind_is_lock(object.site.kind);
    vector_push(&s->result->list, object);
}

static int by_rank(const void *left, const void *right)
{
    const struct contended *a = left, *b = right;
    int order = COMPARE(wait_kind_is_lock(b->site.kind), wait_kind_is_lock(a->site.kind));
    order = order ?: COMPARE(b->total, a->total);
    return order ?: COMPARE(a->address, b->address);
}

static bool search(struct search *s, struct trace *trace, struct error *err)
{
    for (s->thread = 0; s->thread < trace->thread_count; s->thread++)
        if (!trace_read_blocking(trace, s->thread, s->filter.from, s->filter.to, take_wait, s, err))
            return false;
    if (!s->waits.count)
        return true;
    if (!find_stacks(s, err))
        return false;
    if (s->filter.functions)
        select_by_function(s);
    struct wait *waits = s->waits.items;
    qsort(waits, s->waits.count, sizeof *waits, by_object_and_release);
    for (size_t first = 0, end = 0; first < s->waits.count; first = end) {
        while (end < s->waits.count && by_object(&waits[first], &waits[end]) == 0)
            end++;
        add_object(s, waits + first, end - first);
    }
    vector_sort(&s->result->list, by_rank);
    return true;
}

bool contention_find(struct contention *result, struct trace *trace,
                     const struct selection *selection, struct error *err)
{
    *result = (struct contention){0};
    if (!trace->has_blocking)
        return error_set(err, ERR_DATA,
                         "%s does not say what its threads waited for; record with --waits",
                         trace->path);
    struct search s = {.result = result};
    window_init(&s.window, trace);
    bool ok = filter_init(&s.filter, trace, selection, err) && search(&s, trace, err);
    result->stacks = s.window.tree;
    s.window.tree = (struct call_tree){0};
    window_free(&s.window);
    filter_free(&s.filter);
    free(s.waits.items);
    free(s.sites.items);
    index_free(&s.site_at);
    return ok;
}

void contention_free(struct contention *result)
{
    for (size_t i = 0; i < result->list.count; i++) {
        free(result->list.items[i].waiters.items);
        free(result->list.items[i].holders.items);
    }
    free(result->list.items);
    call_tree_free(&result->stacks);
    pool_free(&result->strings);
    *result = (struct contention){0};
}
