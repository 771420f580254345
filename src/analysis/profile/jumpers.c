// A function that ends in a jump to untraced code is no longer on the stack while that code runs.
// The recorder puts it back if the call names it. If it was called through a pointer, its samples
// seem to be its caller's: the caller has more than its measured time allows, and the function too
// few. Untraced code that the caller seems to have entered through a pointer then goes beneath it.
#include <stdlib.h>

#include "analysis/profile/attribution.h"
#include "analysis/walk/saturate.h"

// By function, as in attribution.functions.
struct balance {
    double unexplained;
    bool seen_named, seen_indirect; // how its own sampled frames were entered
    bool may_take;
};

struct search {
    struct attribution *a;
    struct balance *balances;
    struct index takers; // by group, or by a thread's top: the callee that most lacks samples
};

static void take_balances(struct search *search)
{
    const struct attribution *a = search->a;
    for (uint32_t i = 0; i < a->samples.tree.nodes.count; i++) {
        if (a->matches[i].anchor != i)
            continue;
        struct balance *balance = &search->balances[group_function(a, a->matches[i].group)];
        *(map_get(&a->samples.indirect, i) ? &balance->seen_indirect : &balance->seen_named) = true;
    }
    for (size_t i = 0; i < a->functions.count; i++) {
        struct balance *balance = &search->balances[i];
        balance->unexplained = group_unexplained(groups_sum(a, &a->functions.items[i]));
        balance->may_take = group_is_bounded(a, a->functions.items[i].first) &&
                            (balance->seen_indirect || !balance->seen_named) &&
                            balance->unexplained > FEW_SAMPLES * a->period;
    }
}

static void offer(struct search *search, uint32_t place, uint32_t group)
{
    uint32_t rival = index_intern(&search->takers, place, group);
    if (group_unexplained(group_times(search->a, group)) >
        group_unexplained(group_times(search->a, rival)))
        index_put(&search->takers, place, group);
}

// A function that was jumped to may have jumped on, so its callers have its taker too.
static void find_takers(struct search *search)
{
    const struct attribution *a = search->a;
    for (uint32_t i = (uint32_t)a->paths->nodes.count; i--;) {
        if (!group_is_bounded(a, i))
            continue;
        const struct profile_node *path = &a->paths->nodes.items[i];
        uint32_t place = path->parent == TRACE_NONE ? place_top(path->thread) : path->parent;
        if (search->balances[group_function(a, i)].may_take)
            offer(search, place, i);
        uint32_t beneath = index_get(&search->takers, i);
        if (beneath != NO_INDEX)
            offer(search, place, beneath);
    }
}

// The function that jumped to a stack's innermost frame, or TRACE_NONE. `weight` is the sampled
// time that would move with it.
static uint32_t choose_jumper(struct search *search, uint32_t stack, double weight)
{
    const struct attribution *a = search->a;
    const struct profile_node *node = &a->samples.tree.nodes.items[stack];
    if (!weight || !map_get(&a->samples.indirect, stack) || a->is_timed[node->function] ||
        a->is_counted[node->function])
        return TRACE_NONE;
    uint32_t group = a->matches[stack].group;
    uint32_t taker =
        index_get(&search->takers, group == NO_INDEX ? place_top(node->thread) : group);
    if (taker == NO_INDEX)
        return TRACE_NONE;
    double *lack = &search->balances[group_function(a, taker)].unexplained;
    // Nothing was measured outside the timed calls, so there any sample may be one too many.
    double unlimited = -INFINITY;
    double *callers =
        group == NO_INDEX ? &unlimited : &search->balances[group_function(a, group)].unexplained;
    if (*lack < weight / 2 || weight > *lack + sample_tolerance(a, *lack) || -*callers < weight / 2)
        return TRACE_NONE;
    *lack -= weight;
    *callers += weight;
    return a->paths->nodes.items[taker].function;
}

// For each stack, the sampled time in it and beneath it that belongs to the same group.
static uint64_t *weigh_within_groups(const struct attribution *a)
{
    const struct profile_node *stacks = a->samples.tree.nodes.items;
    uint64_t *weights = xcalloc(a->samples.tree.nodes.count, sizeof *weights);
    for (size_t i = a->samples.tree.nodes.count; i--;) {
        accumulate(&weights[i], stacks[i].self);
        if (stacks[i].parent != TRACE_NONE && a->matches[i].anchor != i)
            accumulate(&weights[stacks[i].parent], weights[i]);
    }
    return weights;
}

bool jumpers_restore(struct attribution *a)
{
    SCOPED(free_pointer) struct balance *balances = xcalloc(a->functions.count, sizeof *balances);
    struct search search = {.a = a, .balances = balances};
    take_balances(&search);
    find_takers(&search);

    size_t count = a->samples.tree.nodes.count;
    SCOPED(free_pointer) uint64_t *weights = weigh_within_groups(a);
    SCOPED(free_pointer) bool *has_moved = xcalloc(count, sizeof *has_moved);
    SCOPED(index_free) struct index jumpers = {0}; // by stack
    for (uint32_t i = 0; i < count; i++) {
        uint32_t parent = a->samples.tree.nodes.items[i].parent;
        has_moved[i] = parent != TRACE_NONE && has_moved[parent] && a->matches[i].anchor != i;
        uint32_t jumper = has_moved[i] ? TRACE_NONE : choose_jumper(&search, i, (double)weights[i]);
        if (jumper == TRACE_NONE)
            continue;
        index_put(&jumpers, i, jumper);
        has_moved[i] = true;
    }
    index_free(&search.takers);
    if (jumpers.map.count)
        sample_tree_insert_callers(&a->samples, &jumpers);
    return jumpers.map.count;
}
