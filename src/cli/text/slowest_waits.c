// A slow call's waits, with their wakers and what those did meanwhile, as text and as JSON.

#include "analysis/calls/causes.h"
#include "base/text.h"
#include "cli/text/call_text.h"
#include "cli/text/slowest_output.h"

enum { WAITS_SHOWN = 3, SHOWN_FRACTION = 10, CALLEES_SHOWN = 2, LINKS_AT_EACH_END = 2 };

static void print_thread(const struct slowest_findings *f, uint32_t thread)
{
    SCOPED(free_pointer) char *label = thread_label(f->trace, thread);
    fputs(label, f->out);
}

// "in fsync at log.c:12"
static void print_place(const struct slowest_findings *f, const struct explained_wait *wait)
{
    SCOPED(free_pointer) char *site = wait->site.in ? wait_site_name(&wait->site) : NULL;
    if (site || wait->function != TRACE_NONE)
        fputs(" in ", f->out);
    if (site)
        text_write(f->out, site);
    else if (wait->function != TRACE_NONE)
        slowest_print_name(f, wait->function, STYLE_PLAIN);
}

static void print_waker(const struct slowest_findings *f, const struct explained_wait *wait)
{
    enum wait_kind kind = wait->site.kind;
    if (!wait->waker_tid) {
        if (wait->site.in && wait_kind_has_waker(kind))
            fputs("; its waker is unknown", f->out);
        return;
    }
    fputs(", until ", f->out);
    if (wait->waker)
        print_thread(f, wait->waker->thread);
    else
        fprintf(f->out, "thread %u", wait->waker_tid);
    fputs(kind == WAIT_JOIN                           ? " ended"
          : kind == WAIT_MUTEX || kind == WAIT_RWLOCK ? " released it"
          : kind == WAIT_CONDITION                    ? " signalled"
                                                      : " woke it",
          f->out);
}

// The task, and the innermost few of the calls that took most of its time.
static void print_path(const struct slowest_findings *f, const struct activity *activity)
{
    const struct function_time *path = activity->path.items;
    size_t count = activity->path.count;
    fputs(" ran ", f->out);
    slowest_print_name(f, path[0].function, STYLE_YELLOW);
    fprintf(f->out, " (%s)", format_duration(path[0].total).text);
    if (count > 1 + CALLEES_SHOWN)
        fputs(" > ...", f->out);
    for (size_t i = MAX(saturating_sub(count, CALLEES_SHOWN), (uint64_t)1); i < count; i++) {
        fputs(" > ", f->out);
        slowest_print_name(f, path[i].function, STYLE_PLAIN);
        fprintf(f->out, " (%s)", format_duration(path[i].total).text);
    }
}

static void print_activity(const struct slowest_findings *f, const struct activity *activity)
{
    const struct explained_wait *wait = activity->wait;
    fputs(INDENT "Meanwhile ", f->out);
    print_thread(f, activity->thread);
    if (activity->path.count)
        print_path(f, activity);
    else
        fputs(wait ? " was" : " was in no call that the recording holds", f->out);
    if (wait) {
        fputs(activity->path.count ? ", blocked" : " blocked", f->out);
        if (wait->site.in || !activity->path.count ||
            wait->function != activity->path.items[activity->path.count - 1].function)
            print_place(f, wait);
        fprintf(f->out, " (%s)", format_duration(wait->duration).text);
        print_waker(f, wait);
    }
    if (activity->runnable >= activity->length / SHOWN_FRACTION && activity->runnable)
        fprintf(f->out, "; it was preempted for %s", format_duration(activity->runnable).text);
    fputs(".\n", f->out);
}

static const struct activity *next_waker(const struct activity *activity)
{
    return activity->wait ? activity->wait->waker : NULL;
}

// The middle of a long chain, such as a queue of threads at one lock, is left out.
static void print_chain(const struct slowest_findings *f, const struct activity *first)
{
    size_t count = 0, index = 0;
    for (const struct activity *at = first; at; at = next_waker(at))
        count++;
    for (const struct activity *at = first; at; at = next_waker(at), index++) {
        if (index < LINKS_AT_EACH_END || index + LINKS_AT_EACH_END >= count ||
            count == 2 * LINKS_AT_EACH_END + 1)
            print_activity(f, at);
        else if (index == LINKS_AT_EACH_END)
            fprintf(f->out, INDENT "(%zu more waits follow, each for the next.)\n",
                    count - 2 * LINKS_AT_EACH_END);
    }
}

void slowest_print_waits(const struct slowest_findings *f, const struct slow_call *call)
{
    const struct explained_wait *wait = call->waits;
    for (size_t i = 0; wait && i < WAITS_SHOWN; wait = wait->next, i++) {
        if (wait->duration < call->duration / SHOWN_FRACTION || (!wait->site.in && !wait->others))
            continue;
        fprintf(f->out, INDENT "%s blocked", format_duration(wait->duration).text);
        print_place(f, wait);
        if (wait->count > 1)
            fprintf(f->out, " (%s times; the longest took %s)", format_count(wait->count).text,
                    format_duration(wait->end - wait->start).text);
        print_waker(f, wait);
        fputs(".\n", f->out);
        print_chain(f, wait->waker);
        for (const struct activity *other = wait->others; other; other = other->next)
            print_activity(f, other);
    }
}

static void write_functions(struct json *json, const char *key, const struct trace *trace,
                            const struct activity *activity)
{
    json_begin_array(json, key);
    for (size_t i = 0; activity && i < activity->ran.count; i++) {
        json_begin_object(json, NULL);
        json_string(json, "name", trace->functions[activity->ran.items[i].function].name);
        json_uint(json, "total_ns", activity->ran.items[i].total);
        json_end_object(json);
    }
    json_end_array(json);
}

// Leaves the wait's object open.
static void begin_wait(struct json *json, const struct trace *trace,
                       const struct explained_wait *wait)
{
    const struct wait_site *site = &wait->site;
    json_begin_object(json, NULL);
    json_uint(json, "duration_ns", wait->duration);
    json_uint(json, "count", wait->count);
    json_uint(json, "start_ns", wait->start);
    json_uint(json, "end_ns", wait->end);
    json_string(json, "function",
                wait->function == TRACE_NONE ? NULL : trace->functions[wait->function].name);
    json_string(json, "kind", site->in ? wait_kind_name(site->kind) : NULL);
    json_string(json, "in", site->in);
    json_string(json, "file", site->in && *site->file ? site->file : NULL);
    json_uint_if(json, "line", site->line, site->line);
    json_uint_if(json, "waker_tid", wait->waker_tid, wait->waker_tid);
    json_string(json, "waker", wait->waker ? trace->threads[wait->waker->thread].name : NULL);
    write_functions(json, "waker_ran", trace, wait->waker);
}

static void write_wait(struct json *json, const struct trace *trace,
                       const struct explained_wait *wait)
{
    begin_wait(json, trace, wait);
    json_begin_array(json, "chain");
    for (const struct activity *at = wait->waker; at && at->wait; at = next_waker(at)) {
        begin_wait(json, trace, at->wait);
        json_uint(json, "tid", trace->threads[at->thread].tid);
        json_end_object(json);
    }
    json_end_array(json);
    json_begin_array(json, "meanwhile");
    for (const struct activity *other = wait->others; other; other = other->next) {
        json_begin_object(json, NULL);
        thread_json(json, trace, other->thread);
        json_uint_if(json, "running_ns", trace->has_waits, other->running);
        write_functions(json, "ran", trace, other);
        json_end_object(json);
    }
    json_end_array(json);
    json_end_object(json);
}

void slowest_write_waits(struct json *json, const struct trace *trace, const struct slow_call *call)
{
    if (!call->has_waits) {
        json_null(json, "waits");
        return;
    }
    json_begin_array(json, "waits");
    for (const struct explained_wait *wait = call->waits; wait; wait = wait->next)
        write_wait(json, trace, wait);
    json_end_array(json);
}
