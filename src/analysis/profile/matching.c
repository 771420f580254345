// Finds the group of each sampled stack, by walking down the stack and the timed paths together.
// Frames that are not timed stay in the group of their caller.
#include <stdlib.h>

#include "analysis/profile/attribution.h"
#include "analysis/profile/overhead.h"
#include "analysis/walk/saturate.h"

// How many paths are tried in the search for calls that left the stack by a tail call.
enum { TAIL_SEARCH = 256 };

static const struct group_samples no_samples = {.first_stack = NO_INDEX, .main_stack = NO_INDEX};

static void fold_counted(struct attribution *a)
{
    const struct call_tree *tree = &a->measured->tree;
    a->paths = &a->folded;
    a->group_of = xcalloc(tree->nodes.count, sizeof *a->group_of);
    for (size_t i = 0; i < tree->nodes.count; i++) {
        const struct profile_node *node = &tree->nodes.items[i];
        uint32_t above = node->parent == TRACE_NONE ? NO_INDEX : a->group_of[node->parent];
        uint32_t place = above == NO_INDEX ? place_top(node->thread) : above;
        a->group_of[i] = a->is_counted[node->function]
                             ? above
                             : call_tree_child(a->paths, place, node->function);
    }
}

static struct profile_node *path_of(const struct attribution *a, uint32_t node)
{
    uint32_t number = a->group_of && node != TRACE_NONE ? a->group_of[node] : node;
    return number == NO_INDEX ? NULL : &a->paths->nodes.items[number];
}

static void list_by_function(struct attribution *a)
{
    for (uint32_t i = (uint32_t)a->paths->nodes.count; i--;) {
        const struct profile_node *path = &a->paths->nodes.items[i];
        uint32_t at =
            vector_intern(&a->functions, &a->function_at, row_key(path->thread, path->function),
                          (struct function_groups){path->thread, NO_INDEX, i});
        struct function_groups *function = &a->functions.items[at];
        a->is_timed[path->function] = true;
        group_at(a, i)->next = function->first;
        function->first = i;
        if (group_at(a, i)->measured >= group_at(a, function->heaviest)->measured)
            function->heaviest = i;
    }
}

void groups_build(struct attribution *a)
{
    const struct call_tree *tree = a->paths = &a->measured->tree;
    if (a->has_counted)
        fold_counted(a);
    for (uint32_t i = 0; i < a->paths->nodes.count; i++)
        *group_at(a, i) = (struct group){0};
    vector_push(&a->sampled, no_samples);
    a->is_timed = xcalloc(a->trace->function_count, sizeof *a->is_timed);
    struct trace_cost cost = probe_cost(a->trace);
    for (uint32_t i = 0; i < tree->nodes.count; i++) {
        const struct profile_node *node = &tree->nodes.items[i];
        struct profile_node *path = path_of(a, i), *caller = path_of(a, node->parent);
        if (caller)
            accumulate(&caller->group.cost,
                       saturating_round((double)node->calls * cost.outside_ns));
        if (!path)
            continue;
        struct group *group = &path->group;
        accumulate(&group->cost, saturating_round((double)node->calls * cost.inside_ns));
        if (path != node && !a->is_counted[node->function])
            accumulate(&path->calls, node->calls);
        accumulate(&group->measured, node->raw_self);
        accumulate(&group->waiting, node->waiting);
        accumulate(&group->preempted, MIN(node->preempted, node->waiting));
    }
    list_by_function(a);
}

struct search {
    const struct call_tree *paths;
    uint32_t *first_child, *next_sibling; // of `paths`; made when first needed
};

static void link_children(struct search *search)
{
    size_t count = search->paths->nodes.count;
    search->first_child = memset(xcalloc(count, sizeof(uint32_t)), 0xff, count * sizeof(uint32_t));
    search->next_sibling = xcalloc(count, sizeof(uint32_t));
    for (uint32_t i = (uint32_t)count; i--;) {
        uint32_t parent = search->paths->nodes.items[i].parent;
        if (parent == TRACE_NONE)
            continue;
        search->next_sibling[i] = search->first_child[parent];
        search->first_child[parent] = i;
    }
}

// A function that ends in a tail call stays in the timed path, but is no longer on the stack. The
// nearest call of `function` beneath `from` is taken for the one.
static uint32_t find_past_tail_calls(struct search *search, uint32_t from, uint32_t function)
{
    if (!search->first_child)
        link_children(search);
    uint32_t queue[TAIL_SEARCH] = {from};
    for (size_t at = 0, count = 1; at < count; at++) {
        uint32_t found = call_tree_find(search->paths, queue[at], function, FRAME_CALL);
        if (found != TRACE_NONE)
            return found;
        for (uint32_t child = search->first_child[queue[at]];
             child != NO_INDEX && count < TAIL_SEARCH; child = search->next_sibling[child])
            queue[count++] = child;
    }
    return NO_INDEX;
}

// The group whose call `node` is, or NO_INDEX. `match` is still that of its caller.
static uint32_t find_call(const struct attribution *a, struct search *search,
                          const struct profile_node *node, struct stack_match *match)
{
    if (node->kind != FRAME_SAMPLED || !a->is_timed[node->function])
        return NO_INDEX;
    if (match->group != NO_INDEX)
        return find_past_tail_calls(search, match->group, node->function);
    uint32_t root = call_tree_find(a->paths, place_top(node->thread), node->function, FRAME_CALL);
    // After attaching, the function may have been running all along. Otherwise a root has jumped
    // to it, or its callers are unknown.
    if ((root != TRACE_NONE || a->trace->sampling.attached) && !match->is_cut)
        return root;
    uint32_t at = index_get(&a->function_at, row_key(node->thread, node->function));
    match->is_adopted = at != NO_INDEX;
    return at == NO_INDEX ? NO_INDEX : a->functions.items[at].heaviest;
}

static void join(struct attribution *a, uint32_t stack, uint32_t number)
{
    const struct profile_node *node = &a->samples.tree.nodes.items[stack];
    struct group_samples *group = group_own_samples(a, number);
    a->matches[stack].group = number;
    accumulate(&group->sampled, node->self);
    accumulate(&group->probed, node->raw_self - node->self);
    if (node->self) {
        a->matches[stack].next = group->first_stack;
        group->first_stack = stack;
    }
}

void stacks_match(struct attribution *a)
{
    const struct profile_node *nodes = a->samples.tree.nodes.items;
    size_t count = a->samples.tree.nodes.count;
    for (size_t i = 0; i < a->sampled.count; i++)
        a->sampled.items[i] = no_samples;
    free(a->matches);
    struct stack_match *matches = a->matches = xcalloc(count, sizeof *matches);
    for (size_t i = count; i--;) {
        accumulate(&matches[i].weight, nodes[i].self);
        if (nodes[i].parent != TRACE_NONE)
            accumulate(&matches[nodes[i].parent].weight, matches[i].weight);
    }
    struct search search = {.paths = a->paths};
    for (uint32_t i = 0; i < count; i++) {
        const struct stack_match *above =
            nodes[i].parent == TRACE_NONE ? NULL : &matches[nodes[i].parent];
        struct stack_match *match = &matches[i];
        *match =
            (struct stack_match){.group = above ? above->group : NO_INDEX,
                                 .anchor = above ? above->anchor : NO_INDEX,
                                 .place = NO_INDEX,
                                 .weight = match->weight,
                                 .is_cut = above ? above->is_cut : nodes[i].kind == FRAME_UNKNOWN};
        uint32_t call = find_call(a, &search, &nodes[i], match);
        if (call != NO_INDEX) {
            match->group = call;
            match->anchor = i;
            match->is_cut = false;
            uint32_t *main = &group_own_samples(a, call)->main_stack;
            if (match->weight > (*main == NO_INDEX ? 0 : matches[*main].weight) &&
                !match->is_adopted)
                *main = i;
        }
        if (match->group != NO_INDEX)
            join(a, i, match->group);
    }
    free(search.first_child);
    free(search.next_sibling);
}

// A function that was ever counted is in its caller's group. A path that was not measured, as under
// --min-time, has none.
void sightings_match(struct attribution *a)
{
    const struct call_tree *paths = &a->samples.timed_paths;
    // By node: its group, or its thread's top if it is outside all groups.
    SCOPED(free_pointer) uint32_t *groups = xcalloc(paths->nodes.count + 1, sizeof *groups);
    SCOPED(free_pointer) bool *is_lost = xcalloc(paths->nodes.count + 1, sizeof *is_lost);
    for (size_t i = 0; i < paths->nodes.count; i++) {
        const struct profile_node *node = &paths->nodes.items[i];
        groups[i] = place_of(node, groups);
        is_lost[i] = node->parent != TRACE_NONE && is_lost[node->parent];
        if (is_lost[i] || a->is_counted[node->function])
            continue;
        groups[i] = call_tree_find(a->paths, groups[i], node->function, FRAME_CALL);
        is_lost[i] = groups[i] == TRACE_NONE;
    }
    for (size_t i = 0; i < a->samples.sightings.count; i++) {
        struct trace_sighting *one = &a->samples.sightings.items[i];
        if (one->frame == TRACE_NONE || is_lost[one->frame])
            continue;
        if (groups[one->frame] & PLACE_TOP)
            one->frame = TRACE_NONE;
        else
            accumulate(&group_own_samples(a, groups[one->frame])->sighted.time[one->flags],
                       one->time);
    }
}

void cut_stacks_adopt(struct attribution *a)
{
    SCOPED(index_free) struct index neediest = {0}; // by thread
    for (uint32_t i = 0; i < a->paths->nodes.count; i++) {
        uint32_t thread = a->paths->nodes.items[i].thread;
        struct group_times group = group_times(a, i);
        struct group_times rival = group_times(a, index_intern(&neediest, thread, i));
        if (saturating_sub(group_running(group), group.sampled + group.probed) >
            saturating_sub(group_running(rival), rival.sampled + rival.probed))
            index_put(&neediest, thread, i);
    }
    for (uint32_t i = 0; i < a->samples.tree.nodes.count; i++) {
        const struct profile_node *node = &a->samples.tree.nodes.items[i];
        uint32_t number = index_get(&neediest, node->thread);
        // Where no group lacks them, the samples were outside all timed calls.
        if (a->matches[i].is_cut && number != NO_INDEX &&
            group_samples(a, number)->sampled + node->self / 2 <=
                group_running(group_times(a, number)))
            join(a, i, number);
    }
}
