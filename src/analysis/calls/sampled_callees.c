#include "analysis/calls/sampled_callees.h"

#include <stdlib.h>

#include "analysis/walk/saturate.h"

bool sampled_callees_read(struct sampled_callees *sampled, struct trace *trace,
                          const struct filter *filter, struct error *err)
{
    // The calls are not cut to the time range, so neither are their samples.
    const struct filter threads = {.threads = filter->threads, .to = UINT64_MAX};
    sampled->samples.keeps_moments = true;
    return !sampling_is_enough(&trace->sampling) ||
           sample_tree_read(&sampled->samples,
                            &(struct gather_job){.trace = trace, .filter = &threads}, false, err);
}

void sampled_callees_free(struct sampled_callees *sampled)
{
    sample_tree_free(&sampled->samples);
    free(sampled->chain.items);
}

void sampled_callees_seek(struct sampled_callees *sampled, uint32_t thread, uint64_t time)
{
    sampled->next = sample_moment_at(&sampled->samples, thread, time);
    sampled->thread = thread;
    sampled->stack = TRACE_NONE;
}

// Lists the frames of `stack` beneath its innermost call of `function`. False if it has none, as
// after a tail call.
static bool list_beneath(struct sampled_callees *sampled, uint32_t stack, uint32_t function)
{
    const struct profile_node *frames = sampled->samples.tree.nodes.items;
    sampled->chain.count = 0;
    for (; stack != TRACE_NONE && frames[stack].function != function; stack = frames[stack].parent)
        vector_push(&sampled->chain, stack);
    return stack != TRACE_NONE;
}

// Until they are divided, `raw_self` is the time that a node's own samples stand for.
void sampled_callees_advance(struct sampled_callees *sampled, struct call_tree *tree, uint32_t node,
                             uint64_t time)
{
    const struct sample_tree *samples = &sampled->samples;
    for (; sampled->next < samples->moments.count; sampled->next++) {
        const struct sample_moment *moment = &samples->moments.items[sampled->next];
        if (moment->thread != sampled->thread || moment->time >= time)
            return;
        uint32_t place = node;
        if (list_beneath(sampled, moment->stack, tree->nodes.items[node].function)) {
            sampled->stack = moment->stack;
            while (sampled->chain.count && !moment->in_probe) {
                const struct profile_node *frame =
                    &samples->tree.nodes.items[sampled->chain.items[--sampled->chain.count]];
                place = call_tree_add(tree, place, frame->function, frame->kind);
            }
        }
        tree->nodes.items[place].samples++;
        accumulate(&tree->nodes.items[place].raw_self, moment->period);
    }
}

// The kernel preempts whatever runs, so that waiting goes with the running time.
static void move_time(struct profile_node *caller, struct profile_node *callee, uint64_t wanted)
{
    uint64_t running = saturating_sub(caller->self, caller->waiting), time = MIN(wanted, running);
    uint64_t preempted = time ? share_of(caller->preempted, time, running) : 0;
    callee->total = callee->self = time + preempted;
    callee->waiting = callee->preempted = preempted;
    caller->self -= time + preempted;
    caller->waiting -= preempted;
    caller->preempted -= preempted;
}

static void join_counted(struct call_tree *tree, const bool *counted)
{
    struct call_tree joined = {0};
    SCOPED(free_pointer) uint32_t *moved = xcalloc(tree->nodes.count, sizeof *moved);
    for (size_t i = 0; i < tree->nodes.count; i++) {
        struct profile_node node = tree->nodes.items[i];
        node.calls_unknown =
            node.kind != FRAME_CALL || (counted[node.function] && node.parent != TRACE_NONE);
        node.kind = counted[node.function] ? FRAME_CALL : node.kind;
        moved[i] = call_tree_merge(&joined, place_of(&node, moved), &node);
    }
    call_tree_free(tree);
    *tree = joined;
}

void sampled_callees_divide(struct call_tree *tree, const bool *counted, uint64_t least)
{
    struct profile_node *nodes = tree->nodes.items;
    for (size_t i = tree->nodes.count; i--;) {
        if (nodes[i].kind == FRAME_CALL)
            continue;
        node_add_samples(&nodes[nodes[i].parent], nodes[i].samples);
        accumulate(&nodes[nodes[i].parent].raw_self, nodes[i].raw_self);
    }
    SCOPED(free_pointer) double *scales = xcalloc(tree->nodes.count, sizeof *scales);
    for (size_t i = 0; i < tree->nodes.count; i++) {
        struct profile_node *node = &nodes[i];
        if (node->kind == FRAME_CALL) {
            double running = (double)saturating_sub(node->self, node->waiting);
            scales[i] = running < (double)node->raw_self ? running / (double)node->raw_self : 1;
        } else if (node->samples >= least) {
            scales[i] = scales[node->parent];
            move_time(&nodes[node->parent], node,
                      saturating_round((double)node->raw_self * scales[i]));
        }
    }
    join_counted(tree, counted);
}

uint32_t sampled_callers(struct sampled_callees *sampled, struct call_tree *callers,
                         uint32_t innermost, uint32_t function)
{
    const struct profile_node *frames = sampled->samples.tree.nodes.items;
    uint32_t call = TRACE_NONE, unseen = innermost;
    for (uint32_t at = sampled->stack; at != TRACE_NONE; at = frames[at].parent)
        call = frames[at].function == function ? at : call;
    if (call == TRACE_NONE)
        return innermost;
    sampled->chain.count = 0;
    for (uint32_t at = frames[call].parent; at != TRACE_NONE; at = frames[at].parent) {
        if (unseen != TRACE_NONE && callers->nodes.items[unseen].function == frames[at].function)
            unseen = callers->nodes.items[unseen].parent;
        vector_push(&sampled->chain, frames[at].function);
    }
    if (unseen != TRACE_NONE)
        return innermost;
    uint32_t place = TRACE_NONE;
    while (sampled->chain.count)
        place = call_tree_child(callers, place, sampled->chain.items[--sampled->chain.count]);
    return place;
}
