#include "analysis/walk/selection.h"

#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "analysis/walk/lookup.h"
#include "base/memory.h"
#include "base/strings.h"
#include "symbols/names.h"

enum { THREADS_OFFERED = 8 };

static bool refuse_function(const struct trace *trace, const char *pattern, struct error *err)
{
    struct near_names near = {.pattern = pattern};
    for (size_t i = 0; i < trace->function_count; i++)
        near_names_offer(&near, trace->functions[i].name);
    SCOPED(free_pointer) char *hint = near_names_hint(&near);
    return error_set(err, ERR_DATA, "no function in %s matches '%s'%s", trace->path, pattern,
                     *hint ? hint : "; 'fluoro report' lists them");
}

bool *match_functions(const struct trace *trace, const char *const *patterns, size_t count,
                      struct error *err)
{
    bool *matches = xcalloc(trace->function_count, sizeof *matches);
    for (size_t p = 0; p < count; p++) {
        bool found = false;
        for (size_t i = 0; i < trace->function_count; i++) {
            const struct trace_function *function = &trace->functions[i];
            const char *object = object_path(trace, function);
            if (function_matches(patterns[p], function, object ? object : ""))
                found = matches[i] = true;
        }
        if (!found) {
            refuse_function(trace, patterns[p], err);
            free(matches);
            return NULL;
        }
    }
    return matches;
}

static bool thread_matches(const char *pattern, const struct trace_thread *thread)
{
    char tid[16];
    snprintf(tid, sizeof tid, "%u", thread->tid);
    return strcmp(pattern, tid) == 0 || strcmp(pattern, thread->name) == 0 ||
           fnmatch(pattern, thread->name, 0) == 0;
}

static bool refuse_thread(const struct trace *trace, const char *pattern, struct error *err)
{
    SCOPED(free_pointer) char *list = xstrdup(trace->thread_count ? "" : "none");
    for (size_t i = 0; i < MIN(trace->thread_count, (size_t)THREADS_OFFERED); i++) {
        const struct trace_thread *thread = &trace->threads[i];
        string_append(&list, "%s%u%s%.32s", i ? ", " : "", thread->tid, *thread->name ? " " : "",
                      thread->name);
    }
    return error_set(err, ERR_DATA, "no thread in %s matches '%s'; it has %s%s", trace->path,
                     pattern, list,
                     trace->thread_count > THREADS_OFFERED ? " and more ('fluoro info')" : "");
}

bool filter_init(struct filter *filter, const struct trace *trace,
                 const struct selection *selection, struct error *err)
{
    static const struct selection everything;
    selection = selection ? selection : &everything;
    *filter = (struct filter){
        .from = selection->from,
        .to = selection->to ? selection->to : UINT64_MAX,
        .max_depth = selection->max_depth ? selection->max_depth : UINT32_MAX,
        .min_time = selection->min_time,
        .last_events = selection->last_events,
    };
    if (selection->thread_count || selection->run)
        filter->threads = xcalloc(trace->thread_count, sizeof *filter->threads);
    for (size_t p = 0; p < selection->thread_count; p++) {
        bool found = false;
        for (size_t i = 0; i < trace->thread_count; i++)
            if (thread_matches(selection->threads[p], &trace->threads[i]))
                found = filter->threads[i] = true;
        if (!found)
            return refuse_thread(trace, selection->threads[p], err);
    }
    for (size_t i = 0; selection->run && i < trace->thread_count; i++)
        filter->threads[i] =
            (filter->threads[i] || !selection->thread_count) &&
            map_get(&trace->process_runs, trace->threads[i].process) + 1 == selection->run;
    if (!selection->function_count)
        return true;
    filter->functions =
        match_functions(trace, selection->functions, selection->function_count, err);
    return filter->functions != NULL;
}

void filter_free(struct filter *filter)
{
    free(filter->threads);
    free(filter->functions);
    *filter = (struct filter){0};
}

// The numbers of all segments, ordered by thread and otherwise as they were.
static size_t *segments_by_thread(const struct trace *trace)
{
    SCOPED(free_pointer) size_t *next = xcalloc(trace->thread_count + 1, sizeof *next);
    for (size_t i = 0; i < trace->segment_count; i++)
        next[trace->segments[i].thread + 1]++;
    for (size_t i = 0; i < trace->thread_count; i++)
        next[i + 1] += next[i];
    size_t *order = xcalloc(trace->segment_count, sizeof *order);
    for (size_t i = 0; i < trace->segment_count; i++)
        order[next[trace->segments[i].thread]++] = i;
    return order;
}

// Returns how many steps are left.
static size_t keep_last_events(const struct trace *trace, struct segment_step *steps, size_t count,
                               uint64_t wanted)
{
    size_t first = count;
    uint32_t thread = TRACE_NONE;
    uint64_t missing = 0;
    for (size_t i = count; i--;) {
        const struct trace_segment *segment = &trace->segments[steps[i].segment];
        missing = segment->thread == thread ? missing : wanted;
        thread = segment->thread;
        if (missing)
            steps[--first] = steps[i];
        missing -= MIN(missing, segment->events);
    }
    memmove(steps, steps + first, (count - first) * sizeof *steps);
    return count - first;
}

struct segment_steps filter_segments(const struct filter *filter, const struct trace *trace)
{
    SCOPED(free_pointer) size_t *order = segments_by_thread(trace);
    struct segment_step *steps = xcalloc(trace->segment_count, sizeof *steps);
    const struct trace_segment *previous = NULL;
    size_t count = 0;
    for (size_t i = 0; i < trace->segment_count; i++) {
        const struct trace_segment *segment = &trace->segments[order[i]];
        uint64_t since = previous && previous->thread == segment->thread ? previous->end : 0;
        previous = segment;
        // A segment that starts after the range may still be the one that knows its open frames.
        if ((!filter->threads || filter->threads[segment->thread]) &&
            segment->end >= filter->from && since < filter->to)
            steps[count++] = (struct segment_step){order[i], segment->thread, since};
    }
    if (filter->last_events)
        count = keep_last_events(trace, steps, count, filter->last_events);
    return (struct segment_steps){steps, count};
}

size_t steps_thread_end(const struct segment_steps *steps, size_t first)
{
    size_t end = first + 1;
    while (end < steps->count && steps->items[end].thread == steps->items[first].thread)
        end++;
    return end;
}

void steps_free(struct segment_steps *steps)
{
    free(steps->items);
}
