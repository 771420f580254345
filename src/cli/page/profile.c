#include "cli/page/profile.h"

#include <stdlib.h>

#include "analysis/walk/lookup.h"
#include "analysis/walk/saturate.h"
#include "base/text.h"
#include "cli/page/data.h"
#include "symbols/names.h"

enum {
    FUNCTION_MUTED = 1,
    FUNCTION_UNCERTAIN = 2,
    FUNCTION_TIME_IN_CALLER = 4,
    FUNCTION_HOLDS_COUNTED = 8,
    FUNCTION_UNLISTED = 16
};
enum { PLAIN_NAME_WIDTH = 80 }; // as in a report that goes to a file
enum page_kind { KIND_TIMED, KIND_COUNTED, KIND_SAMPLED, KIND_LIBRARY, KIND_KERNEL, KIND_INLINED };

static uint32_t add_function(struct page_functions *functions, const struct trace *trace,
                             uint32_t function)
{
    vector_push(&functions->rows, (struct page_function){.trace = trace, .function = function});
    return (uint32_t)functions->rows.count - 1;
}

uint32_t page_function_number(struct page_functions *functions, uint32_t function)
{
    if (functions->numbers[function] == NO_INDEX)
        functions->numbers[function] = add_function(functions, functions->profile->trace, function);
    return functions->numbers[function];
}

void page_functions_init(struct page_functions *functions, const struct profile *profile,
                         const struct diff *diff)
{
    size_t count = profile->trace->function_count;
    *functions = (struct page_functions){profile, diff ? diff->before : NULL,
                                         .numbers = xcalloc(count, sizeof(uint32_t))};
    memset(functions->numbers, 0xff, count * sizeof(uint32_t));
    for (size_t i = 0; i < profile->function_count; i++) {
        uint32_t number = page_function_number(functions, profile->functions[i].function);
        functions->rows.items[number].row = &profile->functions[i];
    }
    for (size_t i = 0; diff && i < diff->row_count; i++) {
        const struct diff_row *row = &diff->rows[i];
        if (row->before)
            index_put(&functions->before_numbers, row->before->function,
                      row->after
                          ? page_function_number(functions, row->after->function)
                          : add_function(functions, diff->before->trace, row->before->function));
    }
}

void page_functions_free(struct page_functions *functions)
{
    free(functions->numbers);
    index_free(&functions->before_numbers);
    free(functions->rows.items);
}

static void write_names(FILE *out, const struct page_functions *functions)
{
    static const struct trace_function stackless = {"[counted with no stack]",
                                                    .object = TRACE_NONE};
    struct page_json part;
    struct json *json = page_json_open(&part);
    json_begin_array(json, NULL);
    for (size_t i = 0; i < functions->rows.count; i++) {
        const struct page_function *row = &functions->rows.items[i];
        const struct trace_function *function =
            row->function == TRACE_NONE ? &stackless : &row->trace->functions[row->function];
        SCOPED(free_pointer) char *brief = name_shorten(function->name, PLAIN_NAME_WIDTH);
        json_begin_array(json, NULL);
        json_string(json, NULL, brief);
        page_text(json, NULL, strcmp(brief, function->name) == 0 ? NULL : function->name);
        const char *unit = function_is_inlined(function) ? NULL : function->unit;
        page_text(json, NULL, function->file ?: unit ?: object_path(row->trace, function));
        json_uint(json, NULL, function->file ? function->line : 0);
        json_end_array(json);
    }
    json_end_array(json);
    page_json_write(out, "functions", &part);
}

static enum page_kind kind_of(const struct trace *trace, const struct profile_function *row)
{
    if (row->kind == FRAME_INLINED || row->kind == FRAME_KERNEL)
        return row->kind == FRAME_INLINED ? KIND_INLINED : KIND_KERNEL;
    if (row->tier != TIER_SAMPLED)
        return row->tier == TIER_TIMED ? KIND_TIMED : KIND_COUNTED;
    const char *path = object_path(trace, &trace->functions[row->function]);
    return path && strstr(path_base(path), ".so") ? KIND_LIBRARY : KIND_SAMPLED;
}

static uint64_t quantile(const struct profile *profile, const struct profile_function *row,
                         double fraction)
{
    uint64_t ns = 0;
    bool known = profile_quantile(profile, row, fraction, &ns);
    return page_optional(known, ns);
}

static uint64_t measured_quantile(const struct profile_function *row, double fraction)
{
    bool known = row->bucket_count && row->has_max;
    return page_optional(
        known,
        known ? buckets_quantile(row->buckets, row->bucket_count, row->raw_max, fraction) : 0);
}

static void write_table(FILE *out, const struct page_functions *functions)
{
    static const struct profile_function absent = {.calls_unknown = true};
    const struct profile *profile = functions->profile;
    struct page_column table[] = {
        {.name = "functions.kind"},
        {.name = "functions.flags"},
        {.name = "functions.running"},
        {.name = "functions.blocked"},
        {.name = "functions.preempted"},
        {.name = "functions.total"},
        {.name = "functions.calls"},
        {.name = "functions.unfinished"},
        {.name = "functions.samples"},
        {.name = "functions.median"},
        {.name = "functions.p99"},
        {.name = "functions.max"},
        {.name = "functions.measured_median"},
        {.name = "functions.measured_p99"},
        {.name = "functions.measured_max"},
        {.name = "functions.buckets"},
    };
    struct page_column buckets[] = {{.name = "buckets.index"}, {.name = "buckets.count"}};
    for (size_t i = 0; i < functions->rows.count; i++) {
        const struct profile_function *row = functions->rows.items[i].row ?: &absent;
        bool timed = profile->has_times && row != &absent, waits = timed && profile->has_waits;
        unsigned flags =
            (row->muted ? FUNCTION_MUTED : 0) | (row->uncertain ? FUNCTION_UNCERTAIN : 0) |
            (row->time_in_caller ? FUNCTION_TIME_IN_CALLER : 0) |
            (row->holds_counted ? FUNCTION_HOLDS_COUNTED : 0) |
            (row == &absent && functions->rows.items[i].trace == profile->trace ? FUNCTION_UNLISTED
                                                                                : 0);
        PAGE_ROW(table, kind_of(profile->trace, row), flags,
                 page_optional(timed, SELF_RUNNING(row)),
                 page_optional(waits, saturating_sub(row->waiting, row->preempted)),
                 page_optional(waits, MIN(row->preempted, row->waiting)),
                 page_optional(timed, row->total), page_optional(!row->calls_unknown, row->calls),
                 page_optional(true, row->unfinished), page_optional(true, row->samples),
                 quantile(profile, row, 0.5), quantile(profile, row, 0.99),
                 page_optional(row->has_max, row->max), measured_quantile(row, 0.5),
                 measured_quantile(row, 0.99), page_optional(row->has_max, row->raw_max),
                 row->bucket_count);
        for (size_t j = 0; j < row->bucket_count; j++)
            PAGE_ROW(buckets, row->buckets[j].bucket, row->buckets[j].count);
    }
    page_columns_write(out, table, COUNT_OF(table));
    page_columns_write(out, buckets, COUNT_OF(buckets));
}

struct node_writer {
    struct page_functions *functions;
    uint32_t stackless; // the page's function for that root, or NO_INDEX
    size_t count;
    struct page_column table[5];
};

static uint32_t number_of(struct page_functions *functions, const struct profile *profile,
                          uint32_t function)
{
    if (profile == functions->profile)
        return page_function_number(functions, function);
    uint32_t number = index_intern(&functions->before_numbers, function, functions->rows.count);
    return number == functions->rows.count ? add_function(functions, profile->trace, function)
                                           : number;
}

// A parent is given by its distance. Calls that are on no exact path go under a root of their own,
// so that each function's add up to its count.
static void add_nodes(struct node_writer *writer, const struct profile *profile)
{
    SCOPED(free_pointer) uint64_t *placed = xcalloc(profile->trace->function_count, sizeof *placed);
    for (size_t i = 0; i < profile->node_count; i++) {
        const struct profile_node *node = &profile->nodes[i];
        bool exact = node->kind == FRAME_CALL && !node->calls_unknown;
        accumulate(&placed[node->function], exact ? node->calls : 0);
        PAGE_ROW(writer->table, node->parent == TRACE_NONE ? 0 : i - node->parent,
                 number_of(writer->functions, profile, node->function),
                 page_optional(exact, node->calls), SELF_RUNNING(node),
                 MIN(node->waiting, node->self));
    }
    size_t added = 0;
    for (const struct profile_function *row = profile->functions;
         row < profile->functions + profile->function_count; row++) {
        if (row->calls_unknown || row->calls <= placed[row->function])
            continue;
        if (writer->stackless == NO_INDEX)
            writer->stackless =
                add_function(writer->functions, writer->functions->profile->trace, TRACE_NONE);
        if (!added++)
            PAGE_ROW(writer->table, 0, writer->stackless, 0, 0, 0);
        PAGE_ROW(writer->table, added, number_of(writer->functions, profile, row->function),
                 page_optional(true, row->calls - placed[row->function]), 0, 0);
    }
    writer->count = profile->node_count + added + (added != 0);
}

// The earlier recording's nodes follow the main one's.
static void write_nodes(FILE *out, struct page_functions *functions)
{
    struct page_column size = {.name = "nodes.count"};
    struct node_writer writer = {functions, NO_INDEX,
                                 .table = {{.name = "nodes.parent"},
                                           {.name = "nodes.function"},
                                           {.name = "nodes.calls"},
                                           {.name = "nodes.running"},
                                           {.name = "nodes.waiting"}}};
    add_nodes(&writer, functions->profile);
    page_column_add(&size, writer.count);
    if (functions->before)
        add_nodes(&writer, functions->before);
    page_columns_write(out, &size, 1);
    page_columns_write(out, writer.table, COUNT_OF(writer.table));
}

void page_profile_write(FILE *out, struct page_functions *functions)
{
    write_nodes(out, functions);
    write_names(out, functions);
    write_table(out, functions);
}
