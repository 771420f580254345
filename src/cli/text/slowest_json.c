#include <stdlib.h>

#include "analysis/calls/causes.h"
#include "analysis/profile/notices.h"
#include "analysis/walk/instants.h"
#include "analysis/walk/saturate.h"
#include "cli/text/call_text.h"
#include "cli/text/slowest_output.h"
#include "format/histogram.h"

static const struct {
    const char *key;
    double fraction;
} quantiles[] = {{"p50_ns", 0.5}, {"p90_ns", 0.9}, {"p99_ns", 0.99}};

static void write_split(struct json *json, bool known, uint64_t total, struct off_processor off)
{
    json_uint_if(json, "running_ns", known,
                 saturating_sub(saturating_sub(total, off.runnable), off.blocked));
    json_uint_if(json, "runnable_ns", known, off.runnable);
    json_uint_if(json, "blocked_ns", known, off.blocked);
}

static void write_callers(struct json *json, const struct slowest_findings *f, uint32_t innermost)
{
    const struct profile_node *callers = f->slowest.callers.nodes.items;
    SCOPED(vector_free) VECTOR(uint32_t) path = {0};
    for (uint32_t at = innermost; at != TRACE_NONE; at = callers[at].parent)
        vector_push(&path, callers[at].function);
    json_begin_array(json, "callers");
    while (path.count)
        json_string(json, NULL, f->trace->functions[path.items[--path.count]].name);
    json_end_array(json);
}

static void write_callee(struct json *json, const struct slowest_findings *f,
                         const struct slow_call *call, uint32_t index)
{
    const struct slow_callee *callee = &f->slowest.callees.items[call->first_callee + index];
    json_begin_object(json, NULL);
    json_string(json, "name", f->trace->functions[callee->function].name);
    json_uint(json, "id", index);
    json_uint_if(json, "parent", callee->parent != 0, callee->parent);
    json_uint_if(json, "calls", !callee->is_sampled, callee->calls);
    json_uint(json, "samples", callee->samples);
    json_uint(json, "total_ns", callee->total);
    json_uint(json, "self_ns", callee->self);
    if (call->has_typical && !callee->is_sampled)
        json_double(json, "typical_calls", callee->typical_calls);
    else
        json_null(json, "typical_calls");
    json_uint_if(json, "typical_ns", call->has_typical, callee->typical_total);
    json_uint_if(json, "excess_ns", call->has_typical, callee->total - callee->typical_total);
    write_split(json, call->has_off && !call->unseen, callee->total, callee->off);
    json_end_object(json);
}

static int compare_own_excess(const void *a, const void *b, void *context)
{
    const struct slow_callee *callees = context;
    uint32_t left = *(const uint32_t *)a, right = *(const uint32_t *)b;
    int order = COMPARE(callees[right].owned_excess, callees[left].owned_excess);
    return order ? order : COMPARE(left, right);
}

static void write_callees(struct json *json, const struct slowest_findings *f,
                          const struct slow_call *call)
{
    size_t count = call->callee_count - 1;
    SCOPED(free_pointer) uint32_t *order = xcalloc(count, sizeof *order);
    for (uint32_t i = 0; i < count; i++)
        order[i] = i + 1;
    qsort_r(order, count, sizeof *order, compare_own_excess,
            f->slowest.callees.items + call->first_callee);
    json_begin_array(json, "callees");
    for (size_t i = 0; i < count; i++)
        write_callee(json, f, call, order[i]);
    json_end_array(json);
}

static void write_call(struct json *json, const struct slowest_findings *f,
                       const struct slow_call *call)
{
    const struct trace *trace = f->trace;
    const struct slow_callee *itself = &f->slowest.callees.items[call->first_callee];
    json_begin_object(json, NULL);
    json_string(json, "name", trace->functions[call->function].name);
    thread_json(json, trace, call->thread);
    json_uint_if(json, "start_ns", call->knows_start, call->start);
    json_uint(json, "end_ns", call->end);
    json_uint(json, "duration_ns", call->duration);
    json_uint(json, "self_ns", itself->self);
    json_uint_if(json, "typical_ns", call->has_typical, itself->typical_total);
    write_split(json, call->has_off, call->duration, call->off);
    json_uint_if(json, "argument", call->has_argument, call->argument);
    values_json(json, "values", call->values);
    json_uint_if(json, "unseen_ns", !call->partial, call->unseen);
    json_string(json, "ending", ending_name(call->exit_flags, false));
    json_bool(json, "triggered", call->triggered);
    SCOPED(free_pointer) char *cause = cause_name(trace, call);
    json_string(json, "cause", cause);
    slowest_write_waits(json, trace, call);
    write_callers(json, f, call->caller);
    write_callees(json, f, call);
    json_end_object(json);
}

static void write_function(struct json *json, const struct profile *profile,
                           const struct slow_function *function)
{
    const struct profile_function *row = &function->durations;
    json_begin_object(json, NULL);
    json_string(json, "name", profile->trace->functions[row->function].name);
    json_string(json, "file", profile->trace->functions[row->function].file);
    json_uint(json, "calls", row->calls);
    for (size_t i = 0; i < COUNT_OF(quantiles); i++) {
        uint64_t ns = 0;
        bool known = profile_quantile(profile, row, quantiles[i].fraction, &ns);
        json_uint_if(json, quantiles[i].key, known, ns);
    }
    json_uint_if(json, "max_ns", row->has_max, row->max);
    json_begin_array(json, "histogram");
    for (size_t i = 0; i < row->bucket_count; i++) {
        json_begin_object(json, NULL);
        json_uint(json, "from_ns", histogram_floor(row->buckets[i].bucket));
        json_uint(json, "to_ns", histogram_floor(row->buckets[i].bucket + 1));
        json_uint(json, "calls", row->buckets[i].count);
        json_end_object(json);
    }
    json_end_array(json);
    json_end_object(json);
}

static void write_groups(struct json *json, const struct call_groups *groups)
{
    json_begin_array(json, "groups");
    for (size_t i = 0; i < groups->list.count; i++) {
        const struct call_group *group = &groups->list.items[i];
        json_begin_object(json, NULL);
        if (group->key.text)
            value_json(json, "key", &group->key);
        else
            json_null(json, "key");
        json_uint(json, "calls", group->calls);
        json_uint(json, "total_ns", group->total);
        for (size_t q = 0; q < COUNT_OF(quantiles); q++)
            json_uint(json, quantiles[q].key, group_quantile(group, quantiles[q].fraction));
        json_uint(json, "max_ns", group->max);
        json_end_object(json);
    }
    json_end_array(json);
}

void slowest_print_json(const struct slowest_findings *f)
{
    struct json json = {.out = f->out};
    size_t shown = MIN(f->slowest.calls.count, f->query->limit ?: SIZE_MAX);
    json_begin_object(&json, NULL);
    json_begin_array(&json, "calls");
    for (size_t i = 0; i < shown; i++)
        write_call(&json, f, &f->slowest.calls.items[i]);
    json_end_array(&json);
    json_begin_array(&json, "functions");
    for (size_t i = 0; i < f->slowest.functions.count; i++)
        write_function(&json, f->profile, &f->slowest.functions.items[i]);
    json_end_array(&json);
    if (f->query->by || f->query->tail)
        write_groups(&json, &f->slowest.groups);
    json_uint(&json, "omitted_calls", f->slowest.found - shown);
    json_uint(&json, "nested_calls", f->slowest.nested);
    notices_json(&json, f->trace, f->profile);
    json_end_object(&json);
}
