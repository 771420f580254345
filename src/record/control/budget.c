#include "record/control/budget.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "collect/calibration.h"
#include "record/control/tiers.h"
#include "record/control/usage.h"

enum {
    MS = 1000000,
    // The kernel brings another process's processor time up to date only at its ticks.
    SHORTEST_LOOK = 4 * MS,
    LONGEST_LOOK = 256 * MS,
    LOOK_PER_PROCESS = MS / 2, // idle processes are looked at less often, the more there are
    IDLE_LOOK = 16 * MS,
    LOOK_SHARE = 100,       // looking takes at most this fraction of the time
    FIRST_CREDIT = 40 * MS, // of probes; a run that needs no more is timed throughout
    SAVED_TIME = 200 * MS,  // later, the allowance of this much running can be saved up or owed
    REVIEW_INTERVAL = 250 * MS,
    LEAST_REVIEWED = MS / 4, // of running time
    TRIAL_LENGTH = MS,
    FIRST_PROBATION = 500 * MS, // until a counted function may come back; it doubles each time
    FREQUENT = 16,              // a function with fewer calls in a window is never demoted
    CALIBRATION_MS = 3,
    UNCALIBRATED_CALLS = 10000, // so few cost too little to measure it
    // The calibration runs natively. An emulated probe makes system calls, which take about this.
    EMULATED_CALL_NS = 2000,
    LEAST_SAMPLES = 100, // that say what the probes cost
};

// Shares of the budget. A probe costs more among real work than when it is calibrated, for it has
// to share the caches, so only half is ever allowed for.
static const double ALLOWED = 0.5;
static const double AIM = 0.25;      // after demoting short functions
static const double LAST_AIM = 0.8;  // after demoting any other
static const double RETURNING = 0.2; // what may be timed once functions have come back
static const double TRIFLE = 0.001;  // a function that costs less is demoted last
static const double TRIAL = 5;       // for the moment of a trial
// However much the probes seem to cost, this share of the time was the program's own.
static const double LEAST_OWN_SHARE = 0.1;

// Where a function stands. These are parallel to usage.functions.
struct standing {
    bool known;   // false until we have changed its tier, or seen it inherit one
    bool counted; // even while it is on trial
    bool stuck;   // it cannot be counted
    uint8_t demotions;
    uint64_t may_return_at;
    uint64_t reviewed_calls; // its counted calls at the last review
};

struct governor {
    struct usage usage;
    VECTOR(struct standing) standings;
    struct tier_switch tiers;
    bool switching, failed, has_demoted;
    enum { NO_TRIAL, TRIAL_STARTING, TRIAL_RUNNING, TRIAL_ENDING } trial;
    size_t next_on_trial;

    clockid_t clock;
    uint64_t next_look, interval, next_review;
    uint64_t looked_cpu, window_cpu, reviewed_cpu; // the process's time at each
    double credit, most_credit;
    double charged;     // the part of the window's cost that has been taken from the credit
    double timed_share; // of the program's own time, in the last window
};

// One look at a process.
struct look {
    struct budget *budget;
    struct collector *collector;
    struct tracee *tracee;
    struct governor *governor;
    uint64_t now, cpu;
};

struct candidate {
    uint32_t position; // in usage.functions
    uint64_t calls;
    double order;
    double mean_ns; // of a timed function
};

// For a process that we know by no id, all of the time that has passed.
static uint64_t cpu_ns(const struct governor *governor)
{
    struct timespec used;
    if (clock_gettime(governor->clock, &used) != 0)
        return governor->looked_cpu;
    return (uint64_t)used.tv_sec * NS_PER_SECOND + (uint64_t)used.tv_nsec;
}

static struct governor *governor_of(const struct budget *budget, struct tracee *tracee)
{
    if (tracee->governor)
        return tracee->governor;
    struct governor *governor = tracee->governor = xcalloc(1, sizeof *governor);
    if (!tracee->pid || clock_getcpuclockid(tracee->pid, &governor->clock) != 0)
        governor->clock = CLOCK_MONOTONIC;
    governor->looked_cpu = governor->window_cpu = governor->reviewed_cpu = cpu_ns(governor);
    governor->interval = SHORTEST_LOOK;
    governor->next_look = monotonic_ns() + SHORTEST_LOOK;
    governor->next_review = monotonic_ns() + REVIEW_INTERVAL;
    governor->credit = governor->most_credit = FIRST_CREDIT;
    governor->tiers.by_request = budget->emulated;
    return governor;
}

static struct standing *standing_at(struct governor *governor, size_t position)
{
    while (governor->standings.count <= position)
        vector_push(&governor->standings, (struct standing){0});
    return &governor->standings.items[position];
}

void budget_count(const struct budget *budget, struct tracee *tracee, const struct buffer *buffer)
{
    if (budget->share > 0)
        usage_add_buffer(&governor_of(budget, tracee)->usage, buffer);
}

ORDERING(in_order, struct candidate, COMPARE(a->order, b->order));

static void plan(struct governor *governor, uint32_t position, bool counted)
{
    vector_push(&governor->tiers.changes,
                (struct tier_change){governor->usage.functions.items[position].id, counted, false});
    governor->switching = true;
}

static bool may_be_counted(const struct look *look, uint32_t position)
{
    uint32_t id = look->governor->usage.functions.items[position].id;
    const struct placement *place = tracee_placement(look->tracee, id);
    return place && !standing_at(look->governor, position)->stuck &&
           !(choice_flags(look->budget->choice, place->file)[id - place->base] & CHOICE_PROTECTED);
}

// `affordable` is the number of timed calls that the whole budget pays for in this window. Returns
// false if the window is too short to tell which of them to give up.
static bool demote(const struct look *look, double affordable)
{
    const struct usage *usage = &look->governor->usage;
    SCOPED(free_pointer)
    struct candidate *candidates = xcalloc(usage->functions.count, sizeof *candidates);
    double ns_per_tick = (double)NS_PER_SECOND / (double)look->collector->config.ticks_per_second;
    double optional = 0, fixed = 0;
    size_t count = 0;
    for (uint32_t i = 0; i < usage->functions.count; i++) {
        const struct function_usage *function = &usage->functions.items[i];
        double calls = (double)function->calls;
        bool free = function->calls && may_be_counted(look, i);
        *(free ? &optional : &fixed) += calls;
        if (!free || function->calls < FREQUENT)
            continue;
        // Those come first that cost most, and tell least for it.
        double mean_ns = (double)function->ticks * ns_per_tick / calls;
        candidates[count++] = (struct candidate){
            i, function->calls, (mean_ns + look->budget->call_ns) / calls, mean_ns};
    }
    look->budget->exceeded |= fixed > affordable;
    qsort(candidates, count, sizeof *candidates, in_order);

    // A call is short if its probes alone would use up the budget's share of it.
    double shortest = look->budget->call_ns / look->budget->share;
    double last_aim = MAX(LAST_AIM * affordable - fixed, AIM * affordable);
    const struct {
        double longer_than, fewer_than, aim; // which calls are spared, and how many may remain
    } rounds[] = {{shortest, TRIFLE * affordable, AIM * affordable},
                  {INFINITY, TRIFLE * affordable, last_aim},
                  {INFINITY, 0, last_aim}};
    for (size_t round = 0; round < COUNT_OF(rounds); round++) {
        for (struct candidate *next = candidates;
             next < candidates + count && optional > rounds[round].aim; next++) {
            if (next->mean_ns > rounds[round].longer_than ||
                (double)next->calls <= rounds[round].fewer_than)
                continue;
            plan(look->governor, next->position, true);
            optional -= (double)next->calls;
            next->calls = 0;
        }
    }
    return optional <= last_aim;
}

static bool calibrate(struct budget *budget, const struct arena_config *config)
{
    struct trace_calibration cost;
    if (budget->emulated)
        budget->call_ns = EMULATED_CALL_NS;
    if (!budget->call_ns && calibration_measure(config, CALIBRATION_MS, &cost, &budget->failure))
        budget->call_ns = calibration_dearest_call(&cost);
    if (budget->call_ns <= 0)
        budget->share = 0;
    return budget->share > 0;
}

// Charges the window's timed calls to the credit, and demotes when that is spent. A window stays
// open while it is over the allowance, so that the decision rests on all of it.
static void judge(const struct look *look, bool may_demote)
{
    struct governor *governor = look->governor;
    struct budget *budget = look->budget;
    uint64_t ticks = timebase_now(budget->timebase), calls = 0;
    usage_read_timed(&governor->usage, look->collector, look->tracee);
    for (size_t i = 0; i < governor->usage.functions.count; i++)
        calls += governor->usage.functions.items[i].calls;
    if (!budget->call_ns &&
        (calls < UNCALIBRATED_CALLS || !calibrate(budget, &look->collector->config)))
        return;

    double spent = (double)calls * budget->call_ns,
           ran = (double)(look->cpu - governor->window_cpu);
    // A trace's buffers can arrive long after the time in which they were filled.
    double own = MAX(ran - spent, MAX(ran, spent) * LEAST_OWN_SHARE),
           excess = spent - ALLOWED * budget->share * own;
    double saved = budget->share * SAVED_TIME;
    governor->credit = MIN(governor->credit - (excess - governor->charged), governor->most_credit);
    governor->credit = MAX(governor->credit, -saved);
    governor->charged = excess;
    if (may_demote && excess > 0 &&
        (governor->credit > 0 || !demote(look, budget->share * own / budget->call_ns)) &&
        !governor->switching)
        return;
    if (may_demote && excess <= 0)
        governor->timed_share = spent / own;
    if (governor->switching)
        governor->most_credit = AIM * saved;
    usage_open_window(&governor->usage, ticks);
    governor->window_cpu = look->cpu;
    governor->charged = 0;
}

// The counted functions that were called since the last review. `order` is the share of the time
// that timing them would have taken.
static size_t list_counted(const struct look *look, struct candidate *candidates)
{
    struct governor *governor = look->governor;
    double ran = (double)MAX(look->cpu - governor->reviewed_cpu, UINT64_C(1));
    size_t count = 0;
    for (uint32_t i = 0; i < governor->usage.functions.count; i++) {
        struct standing *standing = standing_at(governor, i);
        uint64_t total = governor->usage.functions.items[i].counted_calls;
        uint64_t calls = total - MIN(total, standing->reviewed_calls);
        standing->reviewed_calls = total;
        standing->counted |= calls && !standing->known; // in the process that this was forked from
        if (calls && standing->counted)
            candidates[count++] =
                (struct candidate){i, calls, (double)calls * look->budget->call_ns / ran, 0};
    }
    governor->reviewed_cpu = look->cpu;
    return count;
}

// Takes the functions in turn, a few at a time, so that the probes of their callees do not swell
// their durations and the program hardly slows.
static void start_trial(struct governor *governor, const struct candidate *candidates, size_t count,
                        double room)
{
    size_t first = 0;
    while (first < count && candidates[first].position < governor->next_on_trial)
        first++;
    for (size_t i = 0; i < MIN(count, (size_t)MAX_TIER_CHANGES); i++) {
        const struct candidate *next = &candidates[(first + i) % count];
        room -= next->order;
        if (i && room < 0)
            break;
        plan(governor, next->position, false);
        governor->next_on_trial = next->position + 1;
        governor->trial = TRIAL_STARTING;
    }
}

// Brings back the counted functions that have become cheap to time, or else starts a trial.
static void review(const struct look *look)
{
    struct governor *governor = look->governor;
    governor->next_review = look->now + REVIEW_INTERVAL;
    usage_read_counted(&governor->usage, look->collector, look->tracee);
    size_t size = governor->usage.functions.count * sizeof(struct candidate);
    SCOPED(free_pointer) struct candidate *in_turn = xmalloc(size + 1);
    SCOPED(free_pointer) struct candidate *cheapest = xmalloc(size + 1);
    size_t count = list_counted(look, in_turn);
    if (!count)
        return;
    qsort(memcpy(cheapest, in_turn, size), count, sizeof *cheapest, in_order);
    double room = RETURNING * look->budget->share - governor->timed_share;
    for (size_t i = 0; i < count && cheapest[i].order <= room; i++) {
        if (look->now >= standing_at(governor, cheapest[i].position)->may_return_at) {
            plan(governor, cheapest[i].position, false);
            room -= cheapest[i].order;
        }
    }
    if (!governor->switching && governor->credit >= 0)
        start_trial(governor, in_turn, count, TRIAL * look->budget->share);
}

static void note_change(const struct look *look, const struct tier_change *change, bool attempted)
{
    struct governor *governor = look->governor;
    struct standing *standing =
        standing_at(governor, index_get(&governor->usage.positions, change->id));
    standing->stuck |= attempted && change->counted && !change->done;
    if (!change->done)
        return;
    if (change->counted)
        map_put(&look->tracee->untimed_at, change->id, timebase_now(look->budget->timebase));
    if (governor->trial)
        return;
    if (change->counted && !standing->counted) {
        struct trace_demotion note = {tracee_function(look->collector, look->tracee, change->id),
                                      look->tracee->process, timebase_now(look->budget->timebase)};
        trace_writer_demotion(look->collector->writer, &note);
        governor->has_demoted = true;
        standing->may_return_at = look->now + ((uint64_t)FIRST_PROBATION << standing->demotions);
        standing->demotions += standing->demotions < 20;
    }
    standing->known = true;
    standing->counted = change->counted;
}

// Returns whether the changes are over.
static bool go_on_switching(const struct look *look)
{
    struct governor *governor = look->governor;
    struct budget *budget = look->budget;
    struct tier_switch *tiers = &governor->tiers;
    budget->has_counted = true;
    enum switch_progress progress =
        tiers_switch(tiers, look->collector, look->tracee, budget->timebase, budget->nonce);
    if (progress == SWITCH_WAITING)
        return false;
    governor->switching = false;
    governor->failed = progress == SWITCH_FAILED;
    if (governor->failed && !budget->failure.kind)
        budget->failure = tiers->failure;
    for (size_t i = 0; i < tiers->changes.count; i++)
        note_change(look, &tiers->changes.items[i], !tiers->by_request || i < MAX_TIER_CHANGES);
    if (governor->trial == TRIAL_STARTING) {
        governor->trial = TRIAL_RUNNING;
        return true;
    }
    // The calls that were timed until now say nothing about the tiers as they are.
    tiers->changes.count = 0;
    governor->trial = NO_TRIAL;
    struct look later = *look;
    later.cpu = cpu_ns(governor);
    judge(&later, false);
    return true;
}

static void end_trial(struct governor *governor)
{
    for (size_t i = 0; i < governor->tiers.changes.count; i++)
        governor->tiers.changes.items[i] =
            (struct tier_change){governor->tiers.changes.items[i].id, true, false};
    governor->trial = TRIAL_ENDING;
    governor->switching = true;
}

uint64_t budget_govern(struct budget *budget, struct collector *collector, struct tracee *tracee)
{
    if (budget->share <= 0)
        return UINT64_MAX;
    struct governor *governor = governor_of(budget, tracee);
    uint64_t now = monotonic_ns();
    if (governor->failed || now < governor->next_look)
        return governor->failed ? UINT64_MAX : governor->next_look;
    struct look look = {budget, collector, tracee, governor, now, cpu_ns(governor)};
    bool busy = look.cpu - governor->looked_cpu >= SHORTEST_LOOK / 2;
    if (governor->trial == TRIAL_RUNNING)
        end_trial(governor);
    if (!governor->switching && busy)
        judge(&look, true);
    uint64_t took = monotonic_ns() - now;
    bool has_run =
        busy || (governor->has_demoted && look.cpu - governor->reviewed_cpu >= LEAST_REVIEWED);
    if (!governor->switching && has_run && budget->call_ns && now >= governor->next_review)
        review(&look);
    bool switched = governor->switching && go_on_switching(&look);

    if (busy)
        governor->looked_cpu = look.cpu;
    governor->interval =
        busy || switched ? MAX((uint64_t)SHORTEST_LOOK, took * LOOK_SHARE) : 2 * governor->interval;
    uint64_t longest = MAX((uint64_t)IDLE_LOOK, collector->live_tracees * LOOK_PER_PROCESS);
    longest = busy ? LONGEST_LOOK : longest;
    governor->interval = MIN(governor->interval, longest);
    // While the probes are costing too much, each moment of waiting costs more than looking does.
    bool urgent = switched || (busy && (governor->charged > 0 || governor->switching));
    uint64_t wait = governor->trial == TRIAL_RUNNING ? TRIAL_LENGTH
                    : urgent                         ? SHORTEST_LOOK
                                                     : governor->interval;
    governor->next_look = monotonic_ns() + wait;
    // Idle processes share their times, so that the recorder wakes once for them all.
    if (!busy && !urgent && wait == longest)
        governor->next_look -= governor->next_look % longest;
    return governor->next_look;
}

void budget_note_counting(const struct budget *budget, uint64_t samples, uint64_t probe_samples,
                          struct trace_writer *writer)
{
    double share = (double)probe_samples / (double)MAX(samples - probe_samples, UINT64_C(1));
    if (!budget->has_counted || budget->failure.kind || budget->exceeded ||
        samples < LEAST_SAMPLES || share <= budget->share)
        return;
    SCOPED(free_pointer)
    char *note =
        xasprintf("--budget limits the cost of timing. With that of counting, %.0f%% of the "
                  "samples were in probes; --skip takes a function's probes off",
                  100.0 * (double)probe_samples / (double)samples);
    trace_writer_note(writer, note);
}

void budget_forget(struct tracee *tracee)
{
    struct governor *governor = tracee->governor;
    if (!governor)
        return;
    usage_free(&governor->usage);
    free(governor->standings.items);
    free(governor->tiers.changes.items);
    free(governor);
    tracee->governor = NULL;
}
