#include "analysis/calls/wait_chain.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_WAITS = 8, MOST_OTHERS = 3, LONGEST_CHAIN = 64 };
// A function is listed if it ran for this fraction of the window. A waker's own wait is shown, and
// followed further, if it took these fractions.
enum { LISTED_FRACTION = 20, SHOWN_FRACTION = 10, FOLLOWED_FRACTION = 2 };

// The waits of one thread in one window.
struct survey {
    struct wait_explainer *explainer;
    uint64_t from, to;
    VECTOR(struct explained_wait) waits;
    uint32_t last_node; // the innermost call as the window ends
};

static void survey_free(struct survey *survey)
{
    free(survey->waits.items);
}

static bool take_blocking(void *context, const struct trace_blocking *blocking)
{
    struct survey *survey = context;
    struct explained_wait wait = {.start = MAX(blocking->start, survey->from),
                                  .end = MIN(blocking->end, survey->to),
                                  .woken = blocking->woken,
                                  .address = blocking->address,
                                  .waker_tid = blocking->waker_tid,
                                  .site = blocking->site};
    const struct explained_wait *last =
        survey->waits.count ? &survey->waits.items[survey->waits.count - 1] : NULL;
    if (wait.start >= wait.end)
        return true;
    if (last && wait_site_order(&last->site, &wait.site) == 0) {
        wait.site = last->site;
    } else {
        wait.site.in = pool_string(survey->explainer->strings, wait.site.in);
        wait.site.file = pool_string(survey->explainer->strings, wait.site.file);
    }
    vector_push(&survey->waits, wait);
    return true;
}

static uint32_t function_at(const struct window *window, uint32_t node)
{
    return node == TRACE_NONE ? TRACE_NONE : window->tree.nodes.items[node].function;
}

// Adds the times at which the thread was blocked outside any blocking call.
static void add_kernel_waits(struct survey *survey)
{
    const struct window *window = &survey->explainer->window;
    size_t calls = survey->waits.count, at = 0;
    for (size_t i = 0; i < window->blocked.count; i++) {
        const struct blocked_stretch *blocked = &window->blocked.items[i];
        uint64_t middle = blocked->start + (blocked->end - blocked->start) / 2;
        while (at < calls && survey->waits.items[at].end < middle)
            at++;
        if (at == calls || survey->waits.items[at].start > middle)
            vector_push(&survey->waits,
                        (struct explained_wait){.start = blocked->start,
                                                .end = blocked->end,
                                                .function = function_at(window, blocked->node)});
    }
}

static int by_place(const struct explained_wait *a, const struct explained_wait *b)
{
    if (a->function != b->function)
        return COMPARE(a->function, b->function);
    if (a->waker_tid != b->waker_tid)
        return COMPARE(a->waker_tid, b->waker_tid);
    return a->site.in && b->site.in ? wait_site_order(&a->site, &b->site)
                                    : COMPARE(!a->site.in, !b->site.in);
}

ORDERING(by_duration, struct explained_wait,
         COMPARE(b->duration, a->duration) ?: COMPARE(a->start, b->start));

static int by_place_and_duration(const void *left, const void *right)
{
    return by_place(left, right) ?: by_duration(left, right);
}

// Adds up like waits in the longest of them, and puts the longest sums first.
static void merge_waits(struct survey *survey)
{
    struct explained_wait *waits = survey->waits.items;
    size_t kept = 0;
    if (!survey->waits.count)
        return;
    for (size_t i = 0; i < survey->waits.count; i++)
        waits[i].duration = waits[i].end - waits[i].start;
    qsort(waits, survey->waits.count, sizeof *waits, by_place_and_duration);
    for (size_t i = 0; i < survey->waits.count; i++) {
        if (kept && by_place(&waits[kept - 1], &waits[i]) == 0)
            accumulate(&waits[kept - 1].duration, waits[i].duration);
        else
            waits[kept++] = waits[i];
        waits[kept - 1].count++;
    }
    survey->waits.count = kept;
    qsort(waits, kept, sizeof *waits, by_duration);
}

// Leaves the thread's calls in the window's tree.
static bool survey_thread(struct survey *survey, uint32_t thread, struct error *err)
{
    struct window *window = &survey->explainer->window;
    if (!trace_read_blocking(window->cursor.trace, thread, survey->from, survey->to, take_blocking,
                             survey, err))
        return false;
    size_t count = survey->waits.count;
    SCOPED(free_pointer) struct moment *moments = xcalloc(count + 1, sizeof *moments);
    for (size_t i = 0; i < count; i++) {
        const struct explained_wait *wait = &survey->waits.items[i];
        moments[i].time = wait->start + (wait->end - wait->start) / 2;
    }
    moments[count].time = saturating_sub(survey->to, 1);
    call_tree_free(&window->tree);
    if (!window_read(window, thread, survey->from, survey->to, moments, count + 1, err))
        return false;
    for (size_t i = 0; i < count; i++)
        survey->waits.items[i].function = function_at(window, moments[i].node);
    survey->last_node = moments[count].node;
    add_kernel_waits(survey);
    merge_waits(survey);
    return true;
}

// The costliest root, then each node's costliest callee for as long as that holds half of its
// time. Returns the number of nodes, whose numbers are in `path`.
static size_t costliest_path(const struct call_tree *tree, uint32_t *path)
{
    const struct profile_node *nodes = tree->nodes.items;
    // By a node's number plus one, so that the roots' parent has a place: its child's plus one.
    SCOPED(free_pointer) uint32_t *costliest = xcalloc(tree->nodes.count + 1, sizeof *costliest);
    for (uint32_t i = 0; i < tree->nodes.count; i++) {
        uint32_t *best = &costliest[nodes[i].parent + 1];
        if (!*best || nodes[i].total > nodes[*best - 1].total)
            *best = i + 1;
    }
    size_t count = 0;
    for (uint32_t at = costliest[0]; at; at = costliest[at]) {
        if (count && nodes[at - 1].total < nodes[path[count - 1]].total / 2)
            break;
        path[count++] = at - 1;
    }
    return count;
}

// Whether a call stands for its thread as a whole, as an event loop does, and so says nothing
// about one wait: it is a root, or it has run for most of the thread's life and for much longer
// than the wait.
static bool is_main_loop(const struct survey *survey, const struct profile_node *node,
                         uint32_t thread)
{
    uint64_t born = survey->explainer->window.cursor.trace->threads[thread].start;
    uint64_t age = saturating_sub(survey->from, born);
    return node->depth == 0 ||
           (node->raw_max >= age - age / 10 && node->raw_max / 2 > survey->to - survey->from);
}

// Where on the costliest path the thread's task is named. For a waker, that is the call from which
// it woke the other thread, since that is the one that held the lock.
static size_t find_task(const struct survey *survey, const uint32_t *path, size_t count,
                        uint32_t thread, bool is_waker)
{
    const struct profile_node *nodes = survey->explainer->window.tree.nodes.items;
    size_t task = 0;
    for (uint32_t at = is_waker ? survey->last_node : TRACE_NONE; at != TRACE_NONE && !task;
         at = nodes[at].parent)
        if (nodes[at].depth < count && path[nodes[at].depth] == at)
            task = nodes[at].depth;
    while (task + 1 < count && is_main_loop(survey, &nodes[path[task]], thread))
        task++;
    return task;
}

ORDERING(by_total, struct profile_node, COMPARE(b->total, a->total) ?: COMPARE(a->depth, b->depth));

// Lists each function once, with recursive calls counted once. This uses up the tree.
static void list_functions(struct activity *activity, struct call_tree *tree,
                           const uint32_t *callers, size_t caller_count)
{
    struct profile_node *nodes = tree->nodes.items;
    size_t count = tree->nodes.count;
    for (size_t i = 0; i < caller_count; i++)
        nodes[callers[i]].calls = 0;
    nodes_sort(nodes, count, nodes_by_total, NULL);
    SCOPED(free_pointer) uint32_t *sizes = nodes_subtree_sizes(nodes, count);
    SCOPED(free_pointer) size_t *counted_until = xcalloc(count, sizeof *counted_until);
    SCOPED(call_tree_free) struct call_tree flat = {0};
    for (size_t i = 0; i < count; i++) {
        uint32_t row = call_tree_child(&flat, TRACE_NONE, nodes[i].function);
        if (!nodes[i].calls || i < counted_until[row])
            continue;
        counted_until[row] = i + sizes[i];
        accumulate(&flat.nodes.items[row].total, nodes[i].total);
        flat.nodes.items[row].depth = nodes[i].depth;
    }
    vector_sort(&flat.nodes, by_total);
    for (size_t i = 0; i < flat.nodes.count; i++)
        if (flat.nodes.items[i].total > activity->length / LISTED_FRACTION)
            vector_push(&activity->ran, (struct function_time){flat.nodes.items[i].function,
                                                               flat.nodes.items[i].total});
}

static struct explained_wait *copy_wait(const struct explained_wait *wait)
{
    return memcpy(xmalloc(sizeof *wait), wait, sizeof *wait);
}

// `*weight` says how likely the thread is to have caused a wait that ended with the window: the
// time that it ran, plus the longest call that it finished. An idle thread has none.
static struct activity *describe(struct survey *survey, uint32_t thread, bool is_waker,
                                 uint64_t *weight)
{
    struct call_tree *tree = &survey->explainer->window.tree;
    struct activity *activity = xcalloc(1, sizeof *activity);
    *activity = (struct activity){thread, .length = survey->to - survey->from};
    if (survey->waits.count && survey->waits.items[0].duration >= activity->length / SHOWN_FRACTION)
        activity->wait = copy_wait(survey->waits.items);
    uint64_t total = 0, waiting = 0, finished = 0;
    for (size_t i = 0; i < tree->nodes.count; i++) {
        const struct profile_node *node = &tree->nodes.items[i];
        accumulate(&total, node->parent == TRACE_NONE ? node->total : 0);
        accumulate(&waiting, node->waiting);
        accumulate(&activity->runnable, node->preempted);
        finished = MAX(finished, node->max);
    }
    activity->running = saturating_sub(total, waiting);
    bool knows_running = survey->explainer->window.cursor.trace->has_waits;
    *weight = saturating_add(knows_running ? activity->running : 0, finished);
    if (!total)
        return activity;
    SCOPED(free_pointer) uint32_t *path = xcalloc(tree->nodes.count, sizeof *path);
    size_t count = costliest_path(tree, path);
    size_t task = find_task(survey, path, count, thread, is_waker);
    for (size_t i = task; i < count; i++)
        vector_push(&activity->path, (struct function_time){tree->nodes.items[path[i]].function,
                                                            tree->nodes.items[path[i]].total});
    list_functions(activity, tree, path, task);
    return activity;
}

static void activities_free(struct activity *activity) // NOLINT(misc-no-recursion)
{
    for (struct activity *next; activity; activity = next) {
        next = activity->next;
        wait_list_free(activity->wait);
        free(activity->path.items);
        free(activity->ran.items);
        free(activity);
    }
}

// The recursion is no deeper than LONGEST_CHAIN.
void wait_list_free(struct explained_wait *waits) // NOLINT(misc-no-recursion)
{
    for (struct explained_wait *next; waits; waits = next) {
        next = waits->next;
        activities_free(waits->waker);
        activities_free(waits->others);
        free(waits);
    }
}

// Each link looks at the part of the one before that its wait covers, up to the wake.
static bool follow_wakers(struct wait_explainer *explainer, uint32_t thread,
                          struct explained_wait *wait, struct error *err)
{
    for (size_t links = 0; wait && links < LONGEST_CHAIN; links++) {
        uint64_t until = wait->woken > wait->start ? MIN(wait->woken, wait->end) : wait->end,
                 weight;
        thread = tids_find(&explainer->window.tids, wait->waker_tid, until, thread);
        if (thread == TRACE_NONE)
            break;
        SCOPED(survey_free) struct survey survey = {explainer, wait->start, .to = until};
        if (!survey_thread(&survey, thread, err))
            return false;
        const struct activity *waker = wait->waker = describe(&survey, thread, true, &weight);
        wait = waker->wait;
        if (wait && wait->duration < waker->length / FOLLOWED_FRACTION)
            break;
    }
    return true;
}

static bool find_others(struct wait_explainer *explainer, uint32_t waiter,
                        struct explained_wait *wait, struct error *err)
{
    const struct trace *trace = explainer->window.cursor.trace;
    struct activity *best[MOST_OTHERS + 1] = {0};
    uint64_t weights[MOST_OTHERS + 1] = {0};
    bool ok = true;
    for (uint32_t thread = 0; ok && thread < trace->thread_count; thread++) {
        if (thread == waiter || trace->threads[thread].end < wait->start ||
            trace->threads[thread].start > wait->end)
            continue;
        SCOPED(survey_free) struct survey survey = {explainer, wait->start, .to = wait->end};
        ok = survey_thread(&survey, thread, err);
        uint64_t weight;
        struct activity *activity = describe(&survey, thread, false, &weight);
        weight = weight > activity->length / LISTED_FRACTION ? weight : 0;
        size_t at = MOST_OTHERS;
        for (; at && weight > weights[at - 1]; at--) {
            best[at] = best[at - 1];
            weights[at] = weights[at - 1];
        }
        best[at] = activity;
        weights[at] = weight;
        activities_free(best[MOST_OTHERS]);
    }
    for (size_t i = MOST_OTHERS; i--;) {
        if (best[i]) {
            best[i]->next = wait->others;
            wait->others = best[i];
        }
    }
    return ok;
}

bool waits_explain(struct wait_explainer *explainer, uint32_t thread, uint64_t from, uint64_t to,
                   bool with_others, struct explained_wait **waits, struct error *err)
{
    SCOPED(survey_free) struct survey survey = {explainer, from, .to = to};
    *waits = NULL;
    if (!survey_thread(&survey, thread, err))
        return false;
    struct explained_wait **link = waits;
    for (size_t i = 0; i < MIN(survey.waits.count, (size_t)MOST_WAITS); i++) {
        *link = copy_wait(&survey.waits.items[i]);
        if (!follow_wakers(explainer, thread, *link, err))
            return false;
        link = &(*link)->next;
    }
    struct explained_wait *first = *waits;
    bool by_another = first && (!first->site.in || wait_kind_has_waker(first->site.kind));
    return !with_others || !by_another || first->waker_tid ||
           find_others(explainer, thread, first, err);
}

const struct activity *wait_root_cause(const struct explained_wait *wait)
{
    const struct activity *last = NULL;
    for (; wait && wait->waker; wait = last->wait)
        last = wait->waker;
    return last;
}
