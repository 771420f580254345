#include <stdlib.h>

#include "analysis/calls/causes.h"
#include "analysis/calls/outliers.h"
#include "cli/page/parts.h"
#include "cli/text/call_text.h"
#include "cli/text/slowest_output.h"

enum {
    MOST_OUTLIERS = 3,
    MOST_TRIGGERED = 8, // functions; each takes a pass over the recording
    CALLS_EACH = 5,
    FEWEST_IN_TAIL = 3,
    MOST_IN_TAIL = 1000, // explaining a wait takes up to a millisecond
};

struct writer {
    const struct page_options *options;
    struct page_functions *functions;
    struct json *json;
    struct labels labels;
    struct error *err;
};

static void write_call(const struct writer *writer, const char *key, struct slowest_findings *found,
                       const struct slow_call *call)
{
    struct json *json = writer->json;
    struct page_json text;
    json_begin_object(json, key);
    json_uint(json, "fn", page_function_number(writer->functions, call->function));
    json_uint(json, "thread", call->thread);
    json_uint(json, "start", call->start);
    json_uint(json, "end", call->end);
    json_uint(json, "duration", call->duration);
    json_bool(json, "at_least", call->partial || call->exit_flags & EXIT_UNFINISHED);
    json_bool(json, "triggered", call->triggered);
    SCOPED(free_pointer) char *cause = cause_name(found->trace, call);
    page_text(json, "cause", cause);

    FILE *out = page_json_open(&text)->out;
    if (call->has_argument)
        fprintf(out, "  arg=%s", format_argument(call->argument).text);
    values_write(out, call->values);
    SCOPED(free_pointer) char *values = page_json_close(&text);
    json_string(json, "values", values + strspn(values, " "));

    found->out = page_json_open(&text)->out;
    slowest_print_call(found, call);
    SCOPED(free_pointer) char *story = page_json_close(&text);
    json_string(json, "story", story);
    json_end_object(json);
}

// The largest of 1%, 0.1% and so on that is quick to explain; or 0 if that is too few calls.
static double tail_percent(uint64_t calls)
{
    double percent = 1;
    while ((double)calls * percent / 100 > MOST_IN_TAIL)
        percent /= 10;
    return (double)calls * percent / 100 < FEWEST_IN_TAIL ? 0 : percent;
}

static bool search(const struct writer *writer, struct slowest_findings *found, uint32_t function,
                   struct slowest_query *query)
{
    struct trace *trace = writer->options->profile->trace;
    query->selection = writer->options->built_by->selection;
    query->selection.functions = &trace->functions[function].name;
    query->selection.function_count = 1;
    query->selection.max_depth = 0;
    *found =
        (struct slowest_findings){trace, query, writer->options->profile, .labels = writer->labels};
    return !trace_has_events(trace) || slowest_find(&found->slowest, trace, query, writer->err);
}

static void write_tail(const struct writer *writer, struct slowest_findings *found)
{
    struct json *json = writer->json;
    const struct slow_calls *calls = &found->slowest.calls;
    const struct call_groups *groups = &found->slowest.groups;
    if (groups->list.count) {
        json_begin_object(json, "tail");
        json_double(json, "percent", found->query->tail);
        json_uint(json, "calls", calls->count);
        json_uint(json, "least", calls->items[calls->count - 1].duration);
        json_end_object(json);
    } else {
        json_null(json, "tail");
    }
    json_begin_array(json, "groups");
    for (size_t i = 0; i < groups->list.count; i++) {
        const struct call_group *group = &groups->list.items[i];
        SCOPED(free_pointer) char *cause = value_plain(&group->key);
        json_begin_object(json, NULL);
        json_string(json, "cause", cause);
        json_uint(json, "calls", group->calls);
        json_uint(json, "total", group->total);
        write_call(writer, "slowest", found, &calls->items[group->slowest]);
        json_end_object(json);
    }
    json_end_array(json);
}

// A tail's calls begin with the slowest, so one search serves for both, unless they are triggered.
static bool write_finding(const struct writer *writer, const struct outlier *outlier,
                          bool with_tail)
{
    double percent = with_tail ? tail_percent(outlier->calls) : 0;
    struct slowest_query tail_query = {.tail = percent},
                         query = {.limit = outlier->triggered ? 0 : CALLS_EACH,
                                  .triggered = outlier->triggered};
    struct slowest_findings tail = {0}, slow = {0},
                            *listed = percent && !outlier->triggered ? &tail : &slow;
    bool ok = (!percent || search(writer, &tail, outlier->function, &tail_query)) &&
              (listed == &tail || search(writer, &slow, outlier->function, &query));
    json_begin_object(writer->json, NULL);
    json_uint(writer->json, "fn", page_function_number(writer->functions, outlier->function));
    json_begin_array(writer->json, "calls");
    for (size_t i = 0; ok && i < MIN(listed->slowest.calls.count, query.limit ?: SIZE_MAX); i++)
        write_call(writer, NULL, listed, &listed->slowest.calls.items[i]);
    json_end_array(writer->json);
    if (ok)
        write_tail(writer, &tail);
    json_end_object(writer->json);
    slowest_free(&tail.slowest);
    slowest_free(&slow.slowest);
    return ok;
}

bool page_findings_write(FILE *out, const struct page_options *options,
                         struct page_functions *functions, const bool *has_values,
                         struct error *err)
{
    struct page_json part;
    struct writer writer = {options, functions, page_json_open(&part),
                            labels_make(options->profile->trace), err};
    struct outliers outliers = outliers_find(options->profile, has_values);
    bool ok = true;
    json_begin_array(writer.json, NULL);
    for (size_t i = 0; ok && i < outliers.count &&
                       i < (outliers.items[i].triggered ? MOST_TRIGGERED : MOST_OUTLIERS);
         i++)
        ok = write_finding(&writer, &outliers.items[i], i == 0);
    json_end_array(writer.json);
    page_json_write(out, "findings", &part);
    free(outliers.items);
    labels_free(&writer.labels);
    return ok;
}
