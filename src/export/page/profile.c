#include "export/page/profile.h"

#include <stdlib.h>

#include "analysis/compare/identity.h"
#include "export/page/data.h"

enum { FUNCTION_MUTED = 1, FUNCTION_UNCERTAIN = 2 };

uint32_t page_function_number(struct page_functions *functions, uint32_t function)
{
    if (!functions->numbers[function]) {
        vector_push(&functions->rows, (struct page_function){.trace = functions->profile->trace,
                                                             .function = function});
        functions->numbers[function] = (uint32_t)functions->rows.count;
    }
    return functions->numbers[function] - 1;
}

static void add_before(struct page_functions *functions, const struct profile *before)
{
    struct catalog later = catalog_of(functions->profile->trace);
    struct catalog earlier = catalog_of(before->trace);
    SCOPED(free_pointer) uint32_t *matches = identity_match(&later, &earlier);
    functions->before_numbers = xcalloc(before->trace->function_count, sizeof(uint32_t));
    for (size_t i = 0; i < before->function_count; i++) {
        const struct profile_function *row = &before->functions[i];
        uint32_t match = matches[row->function];
        uint32_t number = (uint32_t)functions->rows.count;
        if (match != TRACE_NONE)
            number = page_function_number(functions, match);
        else
            vector_push(&functions->rows,
                        (struct page_function){.trace = before->trace, .function = row->function});
        functions->rows.items[number].before = row;
        functions->before_numbers[row->function] = number + 1;
    }
}

void page_functions_init(struct page_functions *functions, const struct profile *profile,
                         const struct profile *before)
{
    *functions = (struct page_functions){
        .profile = profile,
        .before = before,
        .numbers = xcalloc(profile->trace->function_count, sizeof(uint32_t)),
    };
    for (size_t i = 0; i < profile->function_count; i++) {
        uint32_t number = page_function_number(functions, profile->functions[i].function);
        functions->rows.items[number].after = &profile->functions[i];
    }
    if (before)
        add_before(functions, before);
}

void page_functions_free(struct page_functions *functions)
{
    free(functions->numbers);
    free(functions->before_numbers);
    free(functions->rows.items);
}

static void write_names(FILE *out, const struct page_functions *functions)
{
    struct page_json part;
    struct json *json = page_json_open(&part);
    json_begin_array(json, NULL);
    for (size_t i = 0; i < functions->rows.count; i++) {
        const struct trace *trace = functions->rows.items[i].trace;
        const struct trace_function *function =
            &trace->functions[functions->rows.items[i].function];
        const char *place = function->file;
        if (!place && function->object < trace->object_count)
            place = trace->objects[function->object].path;
        json_begin_array(json, NULL);
        page_text(json, NULL, function->name);
        page_text(json, NULL, place);
        json_uint(json, NULL, function->file ? function->line : 0);
        json_end_array(json);
    }
    json_end_array(json);
    page_json_write(out, "functions", &part);
}

static uint64_t quantile(const struct profile *profile, const struct profile_function *row,
                         double fraction)
{
    uint64_t ns = 0;
    return row->bucket_count && profile_quantile(profile, row, fraction, &ns) ? ns : 0;
}

static void write_table(FILE *out, const struct page_functions *functions)
{
    static const struct profile_function absent;
    struct page_column table[] = {
        {.name = "functions.flags"},      {.name = "functions.calls"},
        {.name = "functions.total"},      {.name = "functions.self"},
        {.name = "functions.unfinished"}, {.name = "functions.waiting"},
        {.name = "functions.median"},     {.name = "functions.p99"},
        {.name = "functions.max"},        {.name = "functions.buckets"},
    };
    struct page_column buckets[] = {{.name = "buckets.index"}, {.name = "buckets.count"}};
    struct page_column before[] = {
        {.name = "before.calls"}, {.name = "before.total"}, {.name = "before.self"}};

    for (size_t i = 0; i < functions->rows.count; i++) {
        const struct profile_function *row = functions->rows.items[i].after ?: &absent;
        PAGE_ROW(table,
                 (row->muted ? FUNCTION_MUTED : 0) | (row->uncertain ? FUNCTION_UNCERTAIN : 0),
                 row->calls, row->total, row->self, row->unfinished, row->waiting,
                 quantile(functions->profile, row, 0.5), quantile(functions->profile, row, 0.99),
                 row->max, row->bucket_count);
        for (size_t j = 0; j < row->bucket_count; j++)
            PAGE_ROW(buckets, row->buckets[j].bucket, row->buckets[j].count);
        const struct profile_function *earlier = functions->rows.items[i].before ?: &absent;
        if (functions->before)
            PAGE_ROW(before, earlier->calls, earlier->total, earlier->self);
    }
    page_columns_write(out, table, COUNT_OF(table));
    page_columns_write(out, buckets, COUNT_OF(buckets));
    page_columns_write(out, before, COUNT_OF(before));
}

// The earlier recording's nodes follow the main one's. A parent is given by its distance.
static void write_nodes(FILE *out, const struct page_functions *functions)
{
    struct page_column sizes = {.name = "nodes.count"};
    struct page_column table[] = {
        {.name = "nodes.parent"},
        {.name = "nodes.function"},
        {.name = "nodes.calls"},
        {.name = "nodes.self"},
    };
    const struct profile *profiles[] = {functions->profile, functions->before};
    const uint32_t *numbers[] = {functions->numbers, functions->before_numbers};
    for (size_t side = 0; side < COUNT_OF(profiles) && profiles[side]; side++) {
        page_column_add(&sizes, profiles[side]->node_count);
        for (size_t i = 0; i < profiles[side]->node_count; i++) {
            const struct profile_node *node = &profiles[side]->nodes[i];
            PAGE_ROW(table, node->parent == TRACE_NONE ? 0 : i - node->parent,
                     numbers[side][node->function] - 1, node->calls, node->self);
        }
    }
    page_columns_write(out, &sizes, 1);
    page_columns_write(out, table, COUNT_OF(table));
}

void page_profile_write(FILE *out, const struct page_functions *functions)
{
    write_names(out, functions);
    write_table(out, functions);
    write_nodes(out, functions);
}
