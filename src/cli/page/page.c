#include "cli/page/page.h"

#include "analysis/profile/notices.h"
#include "base/base64.h"
#include "cli/page/assets.h"
#include "cli/page/parts.h"
#include "cli/page/timeline.h"
#include "cli/text/profile_text.h"

static void write_run(struct json *json, const char *key, const struct profile *profile)
{
    const struct trace *trace = profile->trace;
    json_begin_object(json, key);
    page_text(json, "path", trace->path);
    page_text(json, "command", trace->command);
    page_text(json, "host", trace->host);
    json_string(json, "mode", mode_name(trace->mode));
    json_uint(json, "duration", trace->duration);
    json_uint(json, "threads", trace->thread_count);
    json_uint(json, "calls", profile->calls);
    json_uint(json, "samples", trace->sampling.count);
    json_uint(json, "weight", profile_weight(profile));
    json_uint(json, "waiting", profile->waiting);
    json_uint(json, "subtracted", profile->subtracted);
    json_uint(json, "lost_events", trace->losses.lost_events);

    // The first notice tells of lost events, if there are any.
    SCOPED(vector_free_each) struct notices notices = notices_collect(trace, profile);
    size_t grave = trace->losses.lost_events != 0;
    json_begin_array(json, "missing");
    for (size_t i = 0; i < grave + trace->warning_count; i++)
        page_text(json, NULL, i < grave ? notices.items[i] : trace->warnings[i - grave]);
    json_end_array(json);
    page_texts(json, "notes", grave ? notices.items + 1 : notices.items, notices.count - grave);
    json_bool(json, "complete", trace_is_complete(trace));
    json_end_object(json);
}

static void write_summary(struct json *json, const struct page_options *options)
{
    const struct profile *profile = options->profile;
    struct wait_columns waits = wait_columns_of(profile, false);
    json_string(json, "version", FLUORO_VERSION);
    write_run(json, "run", profile);
    if (options->diff)
        write_run(json, "before", options->diff->before);
    else
        json_null(json, "before");
    page_text(json, "selection", options->selection_text);
    json_bool(json, "has_times", profile->has_times);
    json_bool(json, "has_durations",
              profile->trace->mode != MODE_COUNT && !profile_is_sampled_only(profile));
    json_bool(json, "has_waits", profile->trace->has_waits);
    json_bool(json, "has_timeline", trace_has_events(profile->trace));
    json_bool(json, "shows_blocked", waits.blocked);
    json_bool(json, "shows_preempted", waits.preempted);
}

static bool write_data(FILE *out, const struct page_options *options, struct page_detail *detail,
                       struct error *err)
{
    struct trace *trace = options->profile->trace;
    SCOPED(page_functions_free) struct page_functions functions = {0};
    page_functions_init(&functions, options->profile, options->diff);
    SCOPED(page_ending_free) struct page_ending ending = {0};
    SCOPED(free_pointer) bool *has_values = xcalloc(trace->function_count, sizeof *has_values);
    if (!page_ending_find(&ending, trace, err) ||
        (trace_has_events(trace) &&
         !page_timeline_write(out, options, &functions,
                              &(struct timeline_extras){ending.thread, has_values, detail}, err)) ||
        !page_findings_write(out, options, &functions, has_values, err) ||
        !page_sources_write(out, options, &functions, err))
        return false;
    if (options->diff)
        page_comparison_write(out, options->diff, &functions);

    struct page_json part; // this comes late, since reading can add warnings
    struct json *json = page_json_open(&part);
    json_begin_object(json, NULL);
    write_summary(json, options);
    page_ending_json(json, &ending, &functions);
    json_end_object(json);
    page_json_write(out, "summary", &part);
    page_profile_write(out, &functions);
    return true;
}

// Writes the template up to `@field@`, and returns what follows that.
static const char *copy_until(FILE *out, const char *template, const char *field)
{
    const char *found = strstr(template, field);
    fwrite(template, 1, (size_t)(found - template), out);
    return found + strlen(field);
}

bool page_write(FILE *out, const struct page_options *options, struct page_detail *detail,
                struct error *err)
{
    *detail = (struct page_detail){0};
    const char *rest = copy_until(out, (const char *)page_template, "@script_hash@");
    base64_write(out, page_script_hash, PAGE_HASH_SIZE);
    rest = copy_until(out, rest, "@style_hash@");
    base64_write(out, page_style_hash, PAGE_HASH_SIZE);
    rest = copy_until(out, rest, "@style@");
    fputs((const char *)page_style, out);
    rest = copy_until(out, rest, "@script@");
    fputs((const char *)page_script, out);
    rest = copy_until(out, rest, "@data@");
    if (!write_data(out, options, detail, err))
        return false;
    fputs(rest, out);
    return true;
}
