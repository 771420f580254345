// Finds the place in the result of each measured call and each sampled stack.
#include <stdlib.h>

#include "analysis/profile/attribution.h"

static uint32_t add_frame(struct attribution *a, uint32_t place, uint32_t function,
                          enum frame_kind kind)
{
    size_t known = a->result->nodes.count;
    uint32_t node = call_tree_add(a->result, place, function, kind);
    // A measured node clears this when it moves in.
    a->result->nodes.items[node].calls_unknown |= node == known;
    return node;
}

static bool is_probed(const struct attribution *a, uint32_t function)
{
    return a->is_timed[function] || a->is_counted[function];
}

// Adds the frames of `stack` that lie beneath its caller `from`, which may be NO_INDEX. A function
// that the recording left out on purpose stays out, and so does all that it did outside timed
// calls.
static uint32_t add_frames(struct attribution *a, uint32_t place, uint32_t from, uint32_t stack)
{
    const struct profile_node *nodes = a->samples.tree.nodes.items;
    size_t base = a->chain.count;
    for (; stack != from && stack != TRACE_NONE; stack = nodes[stack].parent)
        vector_push(&a->chain, stack);
    for (bool hidden = false; a->chain.count > base;) {
        const struct profile_node *node = &nodes[a->chain.items[--a->chain.count]];
        bool counted = node->kind == FRAME_SAMPLED && a->is_counted[node->function];
        if (node->kind != FRAME_INLINED)
            hidden = a->is_filtered && !counted &&
                     (a->trace->functions[node->function].xray_id || place & PLACE_TOP);
        bool probed = node->kind == FRAME_SAMPLED && is_probed(a, node->function);
        if (!hidden)
            place = add_frame(a, place, node->function, probed ? FRAME_CALL : node->kind);
    }
    return place;
}

// Adds the timed calls beneath group `from`, down to `group`: one, and any that jumped to it.
static uint32_t add_calls(struct attribution *a, uint32_t place, uint32_t from, uint32_t group)
{
    const struct profile_node *paths = a->paths->nodes.items;
    size_t base = a->chain.count;
    for (; group != from && group != TRACE_NONE; group = paths[group].parent)
        vector_push(&a->chain, group);
    while (a->chain.count > base)
        place = add_frame(a, place, paths[a->chain.items[--a->chain.count]].function, FRAME_CALL);
    return place;
}

// Places an anchor whose callers' anchors have their places.
static void place_anchor(struct attribution *a, uint32_t anchor)
{
    const struct profile_node *node = &a->samples.tree.nodes.items[anchor];
    struct stack_match *match = &a->matches[anchor];
    uint32_t above = node->parent == TRACE_NONE ? NO_INDEX : a->matches[node->parent].anchor;
    if (!a->restores_above) {
        match->place = match->group;
        return;
    }
    uint32_t place = above == NO_INDEX ? place_top(node->thread) : a->matches[above].place;
    if (!match->is_adopted && (a->restores_between || above == NO_INDEX))
        place = add_frames(a, place, above, node->parent);
    match->place =
        add_calls(a, place, above == NO_INDEX ? NO_INDEX : a->matches[above].group, match->group);
}

uint32_t stack_graft(struct attribution *a, uint32_t place, uint32_t stack)
{
    return add_frames(a, place, a->matches[stack].anchor, stack);
}

uint32_t stack_place(struct attribution *a, uint32_t stack)
{
    const struct stack_match *match = &a->matches[stack];
    uint32_t place = match->anchor != NO_INDEX ? a->matches[match->anchor].place
                     : match->group != NO_INDEX
                         ? group_home(a, match->group)
                         : place_top(a->samples.tree.nodes.items[stack].thread);
    return stack_graft(a, place, stack);
}

// Whether a measured node's calls are known to have all come by the path that leads to `home`. No
// probe sees whether a counted function lay between two timed ones, so then only a single call is,
// if it was sampled.
static bool keeps_calls(const struct attribution *a, const struct profile_node *node,
                        uint32_t group, uint32_t home, uint32_t above, const bool *is_split)
{
    if (group == NO_INDEX || is_split[group])
        return false;
    if (a->has_counted)
        return node->calls == 1 && group_samples(a, group)->main_stack != NO_INDEX;
    uint32_t parent = a->result->nodes.items[home].parent;
    return node->parent == TRACE_NONE ||
           (parent == above && !a->result->nodes.items[parent].calls_unknown);
}

// A call goes where most of its samples put it. With none, it goes beneath its measured caller.
static void move_measured_nodes(struct attribution *a, const bool *is_split)
{
    struct gathering *measured = a->measured;
    size_t count = measured->tree.nodes.count;
    SCOPED(free_pointer) uint32_t *homes = xcalloc(count, sizeof *homes);
    struct gathering noted = {0};
    for (size_t i = 0; i < count; i++) {
        const struct profile_node *node = &measured->tree.nodes.items[i];
        uint32_t above = place_of(node, homes), group = a->group_of ? a->group_of[i] : (uint32_t)i;
        if (a->has_counted && a->is_counted[node->function])
            group = NO_INDEX;
        uint32_t stack = group == NO_INDEX ? NO_INDEX : group_samples(a, group)->main_stack;
        homes[i] = stack != NO_INDEX ? a->matches[stack].place
                                     : add_frame(a, above, node->function, FRAME_CALL);
        if (group != NO_INDEX && a->homes[group] == NO_INDEX)
            a->homes[group] = homes[i];
        struct profile_node *home = &a->result->nodes.items[homes[i]];
        bool known = !home->calls && keeps_calls(a, node, group, homes[i], above, is_split);
        node_add(home, &(struct profile_node){.calls = node->calls,
                                              .unfinished = node->unfinished,
                                              .raw_max = node->raw_max});
        home->calls_unknown = !known;
        if (i < measured->notes.capacity)
            path_note_add(gathering_note(&noted, homes[i]), &measured->notes.items[i]);
    }
    free(measured->notes.items);
    measured->notes = noted.notes;
}

void measured_nodes_place(struct attribution *a)
{
    size_t count = a->paths->nodes.count;
    a->result = a->restores_above ? &a->restored : &a->measured->tree;
    for (uint32_t i = 0; i < a->samples.tree.nodes.count; i++)
        if (a->matches[i].anchor == i && a->matches[i].weight)
            place_anchor(a, i);
    if (!a->restores_above) {
        for (size_t i = 0; i < count; i++) {
            struct profile_node *node = &a->result->nodes.items[i];
            node->self = node->raw_self = node->waiting = node->preempted = 0;
        }
        return;
    }
    SCOPED(free_pointer) bool *is_split = xcalloc(count, sizeof *is_split);
    a->homes = memset(xcalloc(count, sizeof *a->homes), 0xff, count * sizeof *a->homes);
    for (uint32_t i = 0; i < a->samples.tree.nodes.count; i++) {
        const struct stack_match *match = &a->matches[i];
        if (match->anchor != i || !match->weight)
            continue;
        uint32_t *first = &a->homes[match->group];
        is_split[match->group] |= *first != NO_INDEX && *first != match->place;
        *first = match->place;
    }
    memset(a->homes, 0xff, count * sizeof *a->homes);
    move_measured_nodes(a, is_split);
}

// However a timed call was reached, it is one of its group's.
void result_nodes_mark(struct attribution *a)
{
    struct profile_node *nodes = a->result->nodes.items;
    size_t count = a->result->nodes.count;
    SCOPED(free_pointer) uint32_t *groups = xcalloc(count, sizeof *groups); // or a thread's top
    for (size_t i = 0; i < count; i++) {
        struct profile_node *node = &nodes[i];
        groups[i] = place_of(node, groups);
        bool is_counted = a->is_counted[node->function];
        // Where the result grew out of the paths themselves, only its measured nodes are groups.
        uint32_t own =
            node->kind == FRAME_CALL && !is_counted && (a->restores_above || !node->calls_unknown)
                ? call_tree_find(a->paths, groups[i], node->function, FRAME_CALL)
                : TRACE_NONE;
        node->group = (struct group){0}; // which clears the columns that it borrowed
        node->most_calls = !node->calls_unknown ? node->calls
                           : own != TRACE_NONE && !a->trace->sampling.attached
                               ? a->paths->nodes.items[own].calls
                               : NO_BOUND;
        if (own != TRACE_NONE)
            groups[i] = own;
        if (is_counted && !a->divides && !(groups[i] & PLACE_TOP))
            nodes[group_home(a, groups[i])].holds_counted = true;
    }
}
