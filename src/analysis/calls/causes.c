#include "analysis/calls/causes.h"

#include "base/text.h"
#include "symbols/names.h"

// Finding what every other thread did is worth its time only for the calls that a person reads.
enum { CALLS_WITH_OTHERS = 20 };

static bool note_blocking(void *found, const struct trace_blocking *blocking)
{
    (void)blocking;
    *(bool *)found = true;
    return false;
}

static bool explain_call(struct wait_explainer *explainer, struct slow_call *call, bool with_others,
                         struct error *err)
{
    bool waited = call->off.blocked;
    call->has_waits = true;
    if (!waited && !trace_read_blocking(explainer->window.cursor.trace, call->thread, call->start,
                                        call->end, note_blocking, &waited, err))
        return false;
    return !waited || waits_explain(explainer, call->thread, call->start, call->end, with_others,
                                    &call->waits, err);
}

bool causes_explain_waits(struct slowest *result, struct trace *trace, size_t count,
                          struct error *err)
{
    if (!trace->has_waits && !trace->has_blocking)
        return true;
    struct wait_explainer explainer = {.strings = &result->strings};
    window_init(&explainer.window, trace);
    bool ok = true;
    for (size_t i = 0; ok && i < MIN(count, result->calls.count); i++)
        ok = explain_call(&explainer, &result->calls.items[i], i < CALLS_WITH_OTHERS, err);
    window_free(&explainer.window);
    return ok;
}

char *wait_site_name(const struct wait_site *site)
{
    if (!*site->file)
        return xstrdup(site->in);
    return xasprintf(site->line ? "%s at %s:%u" : "%s in %s", site->in,
                     source_short_path(site->file), site->line);
}

static char *with_function(const char *words, const struct trace *trace, uint32_t function)
{
    enum { NAME_WIDTH = 72 };
    SCOPED(free_pointer) char *name = name_shorten(trace->functions[function].name, NAME_WIDTH);
    return xasprintf("%s %s", words, name);
}

static char *name_wait(const struct trace *trace, const struct explained_wait *wait)
{
    const struct activity *cause = wait_root_cause(wait);
    if (cause && cause->path.count)
        return with_function("waiting for", trace, cause->path.items[0].function);
    SCOPED(free_pointer) char *site = wait_site_name(&wait->site);
    return xasprintf("blocked in %s", site);
}

// The time that a call spent at the site of its longest wait, whoever woke it there.
static uint64_t time_at_first_site(const struct explained_wait *first)
{
    uint64_t time = 0;
    for (const struct explained_wait *wait = first; wait && first->site.in; wait = wait->next)
        if (wait->site.in && wait_site_order(&wait->site, &first->site) == 0)
            accumulate(&time, wait->duration);
    return time;
}

char *cause_name(const struct trace *trace, const struct slow_call *call)
{
    static const char *const states[] = {
        [STATE_UNKNOWN] = "in", [STATE_RUNNING] = "running in", [STATE_BLOCKED] = "blocked in"};
    const struct slow_cause *cause = &call->cause;
    if (!cause->time)
        return xstrdup("no slower than typical");
    if (cause->state == STATE_RUNNABLE)
        return xstrdup("preempted");
    if (cause->state != STATE_RUNNING && time_at_first_site(call->waits) > cause->time / 2)
        return name_wait(trace, call->waits);
    if (cause->unseen)
        return xstrdup(cause->state == STATE_BLOCKED ? "blocked, where events are missing"
                                                     : "where events are missing");
    return cause->function == TRACE_NONE
               ? xasprintf("%s many callees", states[cause->state])
               : with_function(states[cause->state], trace, cause->function);
}
