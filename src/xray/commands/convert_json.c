// Chrome's trace event format, with a table of stacks that all threads share.
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/json.h"
#include "base/strings.h"
#include "xray/commands/convert.h"
#include "xray/files/listing.h"
#include "xray/statistics/forest.h"

enum { MICROSECONDS = 1000000, NANOSECONDS = 1000000000 };

struct json_output {
    const struct xray_conversion *conversion;
    uint64_t ticks_per_second;
    bool old;                  // a log from before version 3
    struct xray_forest stacks; // node 0 stands above the roots, so a stack's id is its node less 1
    struct pointer_map quoted_names; // by function id
    bool has_events;
};

static const char *quoted_name(struct json_output *output, int32_t function)
{
    char *text = pointer_get(&output->quoted_names, (uint32_t)function);
    if (text)
        return text;
    size_t size;
    struct json json = {.out = string_stream(&text, &size), .compact = true};
    json_string(&json, NULL, xray_conversion_name(output->conversion, function));
    fclose(json.out);
    text[strcspn(text, "\n")] = '\0';
    pointer_put(&output->quoted_names, (uint32_t)function, text);
    return text;
}

// llvm-xray's floating-point result while its last digit is good, and the exact one beyond.
static void write_time(const struct json_output *output, uint64_t ticks)
{
    const double precise_below = 0x1p37;
    FILE *out = output->conversion->out;
    int decimals = output->old ? 3 : 4;
    uint64_t frequency = output->ticks_per_second;
    double time = (double)MICROSECONDS / (double)frequency * (double)ticks;
    if (time < precise_below) {
        fprintf(out, "%.*f", decimals, time);
        return;
    }
    uint64_t scale = output->old ? 1000 : 10000;
    unsigned __int128 units =
        ((unsigned __int128)ticks * MICROSECONDS * scale + frequency / 2) / frequency;
    uint64_t seconds = (uint64_t)(units / scale / MICROSECONDS);
    fprintf(out, "%" PRIu64 "%06u.%0*u", seconds, (unsigned)(units / scale % MICROSECONDS),
            decimals, (unsigned)(units % scale));
}

static void write_event(struct json_output *output, char phase, uint32_t node,
                        const struct xray_record *record)
{
    FILE *out = output->conversion->out;
    fprintf(
        out,
        "%s\n    { \"name\" : %s, \"ph\" : \"%c\", \"tid\" : \"%u\", \"pid\" : \"%u\", \"ts\" : \"",
        output->has_events ? "," : "",
        quoted_name(output, output->stacks.nodes.items[node].function), phase, record->tid,
        output->old ? 1 : record->pid);
    write_time(output, record->time);
    fprintf(out, "\", \"sf\" : \"%u\" }", node - 1);
    output->has_events = true;
}

static uint32_t enter(void *context, const struct xray_call *call)
{
    struct json_output *output = context;
    uint32_t node = xray_forest_child(&output->stacks, call->caller ? call->caller->token : 0,
                                      call->frame->function);
    write_event(output, 'B', node, call->record);
    return node;
}

static void leave(void *context, const struct xray_call *call, uint64_t duration)
{
    (void)duration;
    if (!(call->record->flags & XRAY_UNFINISHED))
        write_event(context, 'E', call->frame->token, call->record);
}

static void write_stacks(struct json_output *output)
{
    FILE *out = output->conversion->out;
    size_t count = output->stacks.nodes.count - 1;
    SCOPED(free_pointer) uint32_t *order = xcalloc(count + 1, sizeof *order);
    for (size_t i = 0; i < count; i++)
        order[i] = (uint32_t)i;
    xray_relist(order, count, sizeof *order, xray_hash_id);
    for (size_t i = 0; i < count; i++) {
        const struct xray_node *node = &output->stacks.nodes.items[order[i] + 1];
        fprintf(out, "%s\n    \"%u\" : { \"name\" : %s", i ? "," : "", order[i],
                quoted_name(output, node->function));
        if (node->parent)
            fprintf(out, ", \"parent\": \"%u\"", node->parent - 1);
        fputs(" }", out);
    }
}

static void free_output(struct json_output *output)
{
    xray_forest_free(&output->stacks);
    size_t slot = 0;
    for (void *name; (name = pointer_next(&output->quoted_names, &slot));)
        free(name);
    pointer_map_free(&output->quoted_names);
}

bool xray_convert_trace_event(const struct xray_conversion *conversion, struct error *err)
{
    struct xray_log *log = conversion->input->log;
    SCOPED(free_output)
    struct json_output output = {
        .conversion = conversion,
        .ticks_per_second = log->header.ticks_per_second,
        .old = log->header.version < 3,
    };
    if (output.ticks_per_second == 0) {
        output.ticks_per_second = NANOSECONDS;
        xray_say("warning: %s gives no clock frequency; each tick is taken for a nanosecond",
                 log->trace->path);
    }
    xray_forest_child(&output.stacks, TRACE_NONE, 0);
    fputs("{\n  \"traceEvents\": [", conversion->out);
    struct xray_walk walk = {.log = log, .order = conversion->order, .matching = MATCH_OR_UNWIND};
    if (!xray_walk(&walk,
                   &(struct xray_visitor){.enter = enter, .leave = leave, .context = &output}, err))
        return false;
    fprintf(conversion->out, "%s],\n  \"displayTimeUnit\": \"ns\",\n  \"stackFrames\": {",
            output.has_events ? "\n  " : "");
    write_stacks(&output);
    fputs(output.has_events ? "\n  }\n}" : "}\n}", conversion->out);
    fputc('\n', conversion->out);
    return true;
}
