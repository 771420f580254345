#include "export/page/page.h"

#include "analysis/profile/notices.h"
#include "base/base64.h"
#include "export/page/assets.h"
#include "export/page/data.h"
#include "export/page/profile.h"
#include "export/page/timeline.h"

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
    json_uint(json, "total", profile->total);
    json_uint(json, "subtracted", profile->subtracted);
    json_uint(json, "lost_events", trace->losses.lost_events);

    SCOPED(notices_free) struct notices losses = notices_collect(trace, NULL);
    SCOPED(notices_free) struct notices notices = notices_collect(trace, profile);
    json_bool(json, "incomplete", losses.count || trace->warning_count);
    json_begin_array(json, "notices");
    for (size_t i = 0; i < trace->warning_count; i++)
        page_text(json, NULL, trace->warnings[i]);
    for (size_t i = 0; i < notices.count; i++)
        page_text(json, NULL, notices.items[i]);
    json_end_array(json);
    json_end_object(json);
}

static void write_summary(FILE *out, const struct page_options *options)
{
    struct page_json part;
    struct json *json = page_json_open(&part);
    json_begin_object(json, NULL);
    json_string(json, "version", FLUORO_VERSION);
    write_run(json, "run", options->profile);
    if (options->before)
        write_run(json, "before", options->before);
    else
        json_null(json, "before");
    page_text(json, "selection", options->selection_text);
    json_bool(json, "has_times", options->profile->has_times);
    json_bool(json, "has_waits", options->profile->trace->has_waits);
    json_bool(json, "has_timeline", trace_has_events(options->profile->trace));
    json_end_object(json);
    page_json_write(out, "summary", &part);
}

static bool write_data(FILE *out, const struct page_options *options, struct page_detail *detail,
                       struct error *err)
{
    SCOPED(page_functions_free) struct page_functions functions = {0};
    page_functions_init(&functions, options->profile, options->before);
    if (trace_has_events(options->profile->trace) &&
        !page_timeline_write(out, options, &functions, detail, err))
        return false;
    page_profile_write(out, &functions);
    write_summary(out, options); // last, since reading can add warnings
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
