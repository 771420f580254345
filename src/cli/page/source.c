
#include "cli/page/parts.h"
#include "cli/text/source_listing.h"

enum { MOST_FUNCTIONS = 200 };

static int by_running_time(const void *left, const void *right)
{
    const struct profile_function *a = *(void *const *)left, *b = *(void *const *)right;
    return COMPARE(SELF_RUNNING(b), SELF_RUNNING(a));
}

// By function. NULL if none has both samples and a source file.
static bool *choose_functions(const struct profile *profile)
{
    SCOPED(vector_free) VECTOR(const void *) rows = {0};
    for (size_t i = 0; i < profile->function_count; i++)
        if (profile->functions[i].samples &&
            profile->trace->functions[profile->functions[i].function].file)
            vector_push(&rows, &profile->functions[i]);
    if (!rows.count)
        return NULL;
    vector_sort(&rows, by_running_time);
    bool *wanted = xcalloc(profile->trace->function_count, sizeof *wanted);
    for (size_t i = 0; i < MIN(rows.count, (size_t)MOST_FUNCTIONS); i++)
        wanted[((const struct profile_function *)rows.items[i])->function] = true;
    return wanted;
}

static void write_listing(struct json *json, const struct source_listing *listing,
                          struct page_functions *functions)
{
    json_begin_object(json, NULL);
    json_uint(json, "fn", page_function_number(functions, listing->function));
    json_uint(json, "self", listing->self);
    json_uint(json, "samples", listing->samples);
    json_begin_array(json, "rows");
    for (size_t i = 0; i < listing->rows.count; i++) {
        const struct listing_row *row = &listing->rows.items[i];
        const struct annotated_line *line = row->line ?: &(const struct annotated_line){0};
        json_begin_array(json, NULL);
        json_uint(json, NULL, row->number);
        page_text(json, NULL, row->text);
        page_text(json, NULL, row->inlined);
        json_uint(json, NULL, line->depth);
        json_double(json, NULL, line->all_samples ? (double)line->all_self : -1);
        json_uint(json, NULL, line->all_callees);
        json_bool(json, NULL, line->all_samples < FEW_SAMPLES);
        json_end_array(json);
    }
    json_end_array(json);
    json_end_object(json);
}

bool page_sources_write(FILE *out, const struct page_options *options,
                        struct page_functions *functions, struct error *err)
{
    struct trace *trace = options->profile->trace;
    SCOPED(free_pointer) bool *wanted = choose_functions(options->profile);
    // An annotation divides the time of functions that still hold what was inlined in them.
    struct profile_options plain = *options->built_by;
    plain.inlined = false;
    SCOPED(profile_free) struct profile *own = NULL;
    if (wanted && options->built_by->inlined && !(own = profile_build(trace, &plain, err)))
        return false;
    SCOPED(vector_free) struct annotation annotation = {0};
    if (wanted &&
        !annotation_build(&annotation, own ?: options->profile, &plain.selection, wanted, err))
        return false;

    struct page_json part;
    struct json *json = page_json_open(&part);
    json_begin_object(json, NULL);
    json_bool(json, "with_text", options->sources);
    json_begin_array(json, "functions");
    for (size_t at = 0; at < annotation.lines.count;) {
        SCOPED(source_listing_free) struct source_listing listing = {0};
        at = source_listing_make(&listing, trace, &annotation, at, options->sources);
        write_listing(json, &listing, functions);
    }
    json_end_array(json);
    SCOPED(vector_free_each)
    struct notices doubts = source_listing_doubts(trace, options->sources ?: &(struct sources){0});
    page_texts(json, "warnings", doubts.items, doubts.count);
    json_end_object(json);
    page_json_write(out, "sources", &part);
    return true;
}
