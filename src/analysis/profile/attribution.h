// Joins what the probes measured with what the samples saw.
//
// The probes give the time of each path of timed calls. The samples say what that time was spent
// on, so they divide it, and never add to it. The steps, each in a file of its own:
//
//   empty_calls.c  gives each call back what its probes' samples hide
//   matching.c     finds the timed path, called a group, to which each sample and sighting belongs
//   jumpers.c      puts back the frames of functions that were called through a pointer, and jumped
//   bounded.c      gives callers the time that was measured in calls which had returned by then
//   waiting.c      in a profile, finds the groups in which the threads waited
//   excess.c       finds the measured time whose samples lie elsewhere
//   division.c     takes the probes' cost out of each group, and divides the rest by its samples
//   placement.c    builds the tree that results
//
// A function that was ever counted has only some of its calls in the measured tree. Its nodes join
// their caller's group, and all its time comes from samples. Where there are none, it stays with
// that caller.
#pragma once

#include <math.h>

#include "analysis/profile/sample_tree.h"
#include "base/index.h"

enum { LONGEST_TAIL_CHAIN = 8 }; // that is followed to find where a call returned to

// The waiting that the recorder saw in one place.
struct sighted {
    uint64_t time[SIGHTING_KINDS]; // by flags
};

// What the samples and sightings say of a group. Most groups of a large tree have none, and share
// one of these.
struct group_samples {
    uint64_t sampled, probed; // the time that they stand for: outside probes, and in them
    uint64_t excess;          // the probes' time that excess.c has taken out of its `measured`
    uint32_t first_stack;     // the first of its stacks that has samples, or NO_INDEX
    uint32_t main_stack;      // the stack that ends in its call with most beneath, or NO_INDEX
    bool divides_alone;       // see division.c
    struct sighted sighted;
};

// A copy of a group's times, or the sums of several groups'. See struct group and group_samples.
struct group_times {
    uint64_t measured, waiting, preempted, cost, sampled, probed;
};

// All groups of one function on one thread, or on all where threads are merged.
struct function_groups {
    uint32_t thread;
    uint32_t first, heaviest;
};

// What is known of a node of the sample tree.
struct stack_match {
    uint32_t group;  // NO_INDEX outside all timed calls
    uint32_t anchor; // the node, itself or a caller, that is the group's call; or NO_INDEX
    uint32_t next;   // the next stack of the same group that has samples, or NO_INDEX
    uint32_t place;  // for an anchor, its node in the result, or NO_INDEX until that is needed
    uint64_t weight; // sampled time in it and beneath it
    bool is_cut;     // its outer callers are unknown, and none of the known ones is timed
    bool is_adopted; // it is the first timed call of a stack whose outer callers are unknown
};

struct attribution {
    const struct trace *trace;
    double period;
    bool divides; // there are enough samples to give rows
    // Frames that no probe saw are put back: between timed calls, and above them. Otherwise the
    // paths stay exactly as measured.
    bool restores_between, restores_above;
    bool has_counted;
    bool is_filtered;       // functions or calls were left out on purpose, and stay out
    const bool *is_counted; // by function: it was counted at some time
    bool *is_timed;         // by function: it has groups

    struct gathering *measured;
    struct sample_tree samples;
    struct stack_match *matches; // by node of `samples`

    // Groups lie in the nodes of `paths`, which is the measured tree unless that has
    // counted functions.
    struct call_tree *paths, folded;
    VECTOR(struct group_samples) sampled; // the first is that of the groups with no samples
    uint32_t *homes;    // by group: its node in the result; NULL if the numbers are the same
    uint32_t *group_of; // by measured node, or NO_INDEX; NULL if the numbers are the same
    VECTOR(struct function_groups) functions;
    struct index function_at; // by row_key

    struct call_tree *result, restored;
    VECTOR(uint32_t) chain; // scratch
    uint64_t outside_waiting;
};

// Replaces the measured tree, whose raw times must add up, by the result, in which `self` and
// `raw_self` are set and the totals are not. Sets the profile's `outside_waiting` and
// `counted_in_callers`.
bool attribute_samples(struct gathering *measured, const struct gather_job *job, bool inlined,
                       struct profile *profile, struct error *err);

// The pointer lasts until a node is added to the result.
static inline struct group *group_at(const struct attribution *a, uint32_t number)
{
    return &a->paths->nodes.items[number].group;
}

static inline const struct group_samples *group_samples(const struct attribution *a,
                                                        uint32_t number)
{
    return &a->sampled.items[group_at(a, number)->sampled];
}

// The same, to be changed. The pointer lasts until the next call.
struct group_samples *group_own_samples(struct attribution *a, uint32_t number);

static inline struct group_times group_times(const struct attribution *a, uint32_t number)
{
    const struct group *group = group_at(a, number);
    const struct group_samples *samples = group_samples(a, number);
    return (struct group_times){group->measured, group->waiting,   group->preempted,
                                group->cost,     samples->sampled, samples->probed};
}

static inline uint32_t group_home(const struct attribution *a, uint32_t number)
{
    return a->homes ? a->homes[number] : number;
}

static inline uint64_t group_running(struct group_times times)
{
    return times.measured - times.waiting;
}

// What a group's probes cost at the least. The calibration knows nothing of counting probes, and
// samples miss what is small.
static inline double group_overhead(struct group_times times)
{
    return (double)MAX(times.cost, times.probed);
}

// The running time that neither samples nor probes explain; negative if they stand for more.
static inline double group_unexplained(struct group_times times)
{
    return (double)group_running(times) - (double)times.sampled - group_overhead(times);
}

// Samples agree with a measured time if they are within three standard deviations of it.
static inline double sample_tolerance(const struct attribution *a, double time)
{
    return 3 * sqrt(a->period * time);
}

#define EACH_GROUP(name, a, function) \
    for (uint32_t name = (function)->first; (name) != NO_INDEX; (name) = group_at(a, name)->next)

// The place of a group's function in `functions`.
static inline uint32_t group_function(const struct attribution *a, uint32_t number)
{
    const struct profile_node *path = &a->paths->nodes.items[number];
    return index_get(&a->function_at, row_key(path->thread, path->function));
}

static inline bool group_is_bounded(const struct attribution *a, uint32_t number)
{
    return trace_is_bounded(a->trace, a->paths->nodes.items[number].function);
}

struct group_times groups_sum(const struct attribution *a, const struct function_groups *function);

// Takes away some running time. The kernel preempts whatever runs, so a part of that waiting goes
// with it, and is returned.
uint64_t group_take_time(struct group *group, uint64_t time);

// empty_calls.c
void empty_calls_restore(struct attribution *a);

// matching.c
void groups_build(struct attribution *a);
void stacks_match(struct attribution *a);
// Gives the groups their sightings. Those outside all groups lose their frames.
void sightings_match(struct attribution *a);
// Gives the cut stacks that hold no timed call to the group that most lacks samples.
void cut_stacks_adopt(struct attribution *a);

// jumpers.c: returns whether it changed the sample tree, which then needs matching again.
bool jumpers_restore(struct attribution *a);

// bounded.c
// Unexplained time that calls could give up. That which is likely not their own goes first.
struct offer {
    double likely, other;
};
void offer_add(struct offer *sum, struct offer part);
// The offer of so much time of a group's function.
struct offer offer_of(const struct attribution *a, uint32_t group, double time);
// What `part` gives if `wanted` is taken from `sum`.
double offer_share(struct offer part, struct offer sum, double wanted);
void bounded_calls_trim(struct attribution *a);

// waiting.c
void waits_locate(struct attribution *a);

// excess.c
void excess_remove(struct attribution *a);

// division.c
void groups_divide(struct attribution *a);

// placement.c: gives each measured node its place in the result, with its calls but no time.
void measured_nodes_place(struct attribution *a);
// Once the result has all its nodes: sets their `most_calls` and `holds_counted`.
void result_nodes_mark(struct attribution *a);
// The result's node for a sampled stack.
uint32_t stack_place(struct attribution *a, uint32_t stack);
// The same for the part of a stack beneath its timed call, put beneath another call.
uint32_t stack_graft(struct attribution *a, uint32_t place, uint32_t stack);
