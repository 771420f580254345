#include "analysis/profile/notices.h"

#include <string.h>

#include "analysis/walk/lookup.h"
#include "base/map.h"
#include "base/strings.h"
#include "base/units.h"
#include "format/system_calls.h"
#include "symbols/names.h"

// Less than one part in so many goes without a sentence. JSON has every figure.
enum { LEAST_TOLD = 100 };
enum { MUTES_NAMED = 5, MUTED_NAME_WIDTH = 60 };

static void add_loss(struct notices *notices, uint64_t count, const char *noun, const char *fate)
{
    if (count)
        vector_push(notices, xasprintf("%s %s%s %s %s", format_count(count).text, noun,
                                       plural(count), count == 1 ? "was" : "were", fate));
}

static void add_mutes(struct notices *notices, const struct trace *trace)
{
    SCOPED(map_free) struct map seen = {0}; // several processes may mute one function
    SCOPED(free_pointer) char *list = xstrdup("");
    for (size_t i = 0; i < trace->mute_count; i++) {
        const struct trace_mute *mute = &trace->mutes[i];
        if (map_get(&seen, mute->function))
            continue;
        map_put(&seen, mute->function, 1);
        if (seen.count > MUTES_NAMED)
            continue;
        SCOPED(free_pointer)
        char *name = name_shorten(trace->functions[mute->function].name, MUTED_NAME_WIDTH);
        string_append(&list, "%s%s at %s", *list ? ", " : "", name,
                      format_duration(mute->time).text);
    }
    SCOPED(free_pointer)
    char *fate = xasprintf("muted by --budget: %s%s. Later calls are not counted, and their time "
                           "goes to the callers.",
                           list, seen.count > MUTES_NAMED ? ", ... ('fluoro info' lists all)" : "");
    add_loss(notices, seen.count, "function", fate);
}

static void add_counted(struct notices *notices, const struct trace *trace,
                        const struct profile *profile)
{
    SCOPED(free_pointer) bool *counted = trace_counted_functions(trace);
    uint64_t count = 0;
    for (size_t i = 0; i < trace->function_count; i++)
        count += counted[i];
    const char *fate = "counted, with times from samples. --budget off times every call.";
    if (!profile)
        fate = "counted, so only some of the calls are here. --budget off keeps every call.";
    else if (profile->counted_in_callers)
        fate = "counted, not timed. With no samples that time stays with the timed caller, or is "
               "in no row if there is none. --budget off times every call.";
    add_loss(notices, count, "frequent function", fate);
}

static void add_sampling(struct notices *notices, const struct profile *profile)
{
    const struct trace_sampling *sampling = &profile->trace->sampling;
    if (!sampling_is_enough(sampling))
        return;
    if (profile_is_sampled_only(profile))
        vector_push(notices,
                    xstrdup("No call was traced, so all times come from samples. A build "
                            "with `fluoro cc` adds exact counts, latencies and timelines."));
    if (!sampling->has_kernel)
        vector_push(
            notices,
            xasprintf("Time in the kernel %s. `sysctl kernel.perf_event_paranoid=1` lets it "
                      "be sampled.",
                      !profile_is_sampled_only(profile) ? "stays with the timed caller"
                      : sampling->has_waits && profile->trace->mode == MODE_PROFILE
                          ? "has no callers"
                          : "is left out"));
    if (sampling->lost * LEAST_TOLD > sampling->count)
        add_loss(notices, sampling->lost, "sample",
                 "dropped while the recorder was busy. A lower --sample-rate drops fewer.");
    if (profile->outside_waiting * LEAST_TOLD > profile->total &&
        profile->outside_waiting > TRACE_LEAST_SAMPLED_NS)
        vector_push(notices, xasprintf("Threads also waited for %s outside any timed call.",
                                       format_duration(profile->outside_waiting).text));
}

static void add_stalls(struct notices *notices, const struct trace_losses *losses)
{
    if (losses->stalls == 1)
        vector_push(notices, xasprintf("The program waited for the recorder once, for %s.",
                                       format_duration(losses->stall_ns).text));
    else if (losses->stalls)
        vector_push(notices,
                    xasprintf("The program waited for the recorder %s times, for %s in all and %s "
                              "at most.",
                              format_count(losses->stalls).text,
                              format_duration(losses->stall_ns).text,
                              format_duration(losses->longest_stall_ns).text));
}

bool losses_are_from_sandbox(const struct trace *trace)
{
    for (size_t i = 0; i < trace->warning_count; i++)
        if (trace->omissions[i].what && strcmp(trace->omissions[i].why, SANDBOX_CAUSE) == 0)
            return true;
    return false;
}

struct notices notices_collect(const struct trace *trace, const struct profile *profile)
{
    struct notices notices = {0};
    const struct trace_losses *losses = &trace->losses;
    add_loss(&notices, losses->lost_events, "event",
             losses_are_from_sandbox(trace)
                 ? "lost under the program's seccomp filter, so counts are too low."
             : trace->mode == MODE_TRACE && !trace->from_image &&
                     !strstr(trace->options, "--lossless")
                 ? "lost, so counts are too low. A larger --memory keeps more, and with -p, "
                   "--lossless makes the program wait instead."
                 : "lost, so counts are too low. A larger --memory keeps more.");
    add_stalls(&notices, losses);
    add_loss(&notices, losses->overwritten_events, "event",
             "overwritten: the flight recorder keeps the latest calls.");
    add_loss(&notices, losses->filtered_calls, "call",
             "filtered out by --depth or --min-time while recording.");
    add_loss(&notices, losses->skipped_functions, "function",
             "skipped by --only or --skip while recording.");
    add_mutes(&notices, trace);
    add_counted(&notices, trace, profile);
    if (profile)
        add_sampling(&notices, profile);
    if (profile && profile->min_time_by_path)
        vector_push(&notices, xstrdup("--min-time left out the paths on which every call was "
                                      "shorter. Only --mode trace and flight keep single calls."));
    if (profile && trace->from_image && trace->mode != MODE_COUNT)
        vector_push(&notices, xstrdup("Times are raw: a program that records itself does not "
                                      "measure the cost of its probes."));
    if (profile && profile->subtracted) {
        double measured = (double)profile->total + (double)profile->subtracted;
        vector_push(&notices,
                    xasprintf("Probe overhead of %s (%s of the measured time) was subtracted; "
                              "--raw keeps it.",
                              format_duration(profile->subtracted).text,
                              format_share((double)profile->subtracted, measured).text));
    }
    return notices;
}

bool trace_is_complete(const struct trace *trace)
{
    for (size_t i = 0; i < trace->warning_count; i++)
        if (trace->omissions[i].what)
            return false;
    return !trace->losses.lost_events;
}

static void omission_json(struct json *json, const char *what, const char *why)
{
    json_begin_object(json, NULL);
    json_string(json, "what", what);
    json_string(json, "why", why);
    json_end_object(json);
}

static void incomplete_json(struct json *json, const struct trace *trace)
{
    json_begin_array(json, "incomplete");
    uint64_t lost = trace->losses.lost_events;
    if (lost) {
        SCOPED(free_pointer)
        char *what = xasprintf("%s event%s", format_count(lost).text, plural(lost));
        omission_json(json, what,
                      losses_are_from_sandbox(trace)
                          ? SANDBOX_CAUSE
                          : "no buffer was free; a larger --memory keeps more");
    }
    for (size_t i = 0; i < trace->warning_count; i++)
        if (trace->omissions[i].what)
            omission_json(json, trace->omissions[i].what, trace->omissions[i].why);
    json_end_array(json);
}

void notices_json(struct json *json, const struct trace *trace, const struct profile *profile)
{
    json_string(json, "mode", mode_name(trace->mode));
    json_uint(json, "lost_events", trace->losses.lost_events);
    json_uint(json, "overwritten_events", trace->losses.overwritten_events);
    json_uint(json, "filtered_calls", trace->losses.filtered_calls);
    json_uint(json, "skipped_functions", trace->losses.skipped_functions);
    json_uint(json, "triggers_fired", trace->losses.triggers_fired);
    json_uint(json, "recorder_waits", trace->losses.stalls);
    json_uint(json, "recorder_wait_ns", trace->losses.stall_ns);
    json_uint(json, "longest_recorder_wait_ns", trace->losses.longest_stall_ns);
    json_string(json, "record_options", trace->options);
    json_begin_array(json, "muted_functions");
    for (size_t i = 0; i < trace->mute_count; i++) {
        const struct trace_mute *mute = &trace->mutes[i];
        uint32_t pid = process_id(trace, mute->process);
        json_begin_object(json, NULL);
        json_string(json, "name", trace->functions[mute->function].name);
        json_uint_if(json, "pid", pid, pid);
        json_uint(json, "time_ns", mute->time);
        json_end_object(json);
    }
    json_end_array(json);
    json_uint_if(json, "subtracted_ns", trace->mode != MODE_COUNT,
                 profile ? profile->subtracted : 0);
    const struct trace_sampling *sampling = &trace->sampling;
    json_uint(json, "samples", sampling->count);
    json_uint(json, "lost_samples", sampling->lost);
    json_uint_if(json, "sample_period_ns", sampling->period, sampling->period);
    json_uint_if(json, "outside_waiting_ns", profile && sampling->has_waits,
                 profile ? profile->outside_waiting : 0);
    incomplete_json(json, trace);
    json_begin_array(json, "warnings");
    for (size_t i = 0; i < trace->warning_count; i++)
        json_string(json, NULL, trace->warnings[i]);
    json_end_array(json);
}
