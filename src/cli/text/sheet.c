#include "cli/text/sheet.h"

#include <inttypes.h>
#include <math.h>

#include "analysis/walk/lookup.h"
#include "base/text.h"
#include "base/units.h"

void sheet_begin(struct sheet *sheet, enum output_format format, const char *key)
{
    *sheet = (struct sheet){.format = format, .json = {.out = stdout}};
    if (format == FORMAT_JSON) {
        json_begin_object(&sheet->json, NULL);
        json_begin_array(&sheet->json, key);
    }
}

// Returns whether the value is to be written.
static bool begin_value(struct sheet *sheet, const char *key)
{
    bool first = !sheet->column++;
    if (sheet->format == FORMAT_CSV) {
        if (!first)
            putchar_unlocked(',');
        if (!sheet->row)
            fputs(key, stdout);
    } else if (first && sheet->row) {
        json_begin_object(&sheet->json, NULL);
    }
    return sheet->row;
}

void sheet_end_row(struct sheet *sheet)
{
    if (sheet->format == FORMAT_CSV)
        putchar_unlocked('\n');
    else if (sheet->row)
        json_end_object(&sheet->json);
    sheet->row++;
    sheet->column = 0;
}

void sheet_end(struct sheet *sheet)
{
    if (sheet->format == FORMAT_JSON)
        json_end_array(&sheet->json);
}

void sheet_finish(struct sheet *sheet, const struct profile *profile)
{
    if (sheet->format == FORMAT_JSON) {
        notices_json(&sheet->json, profile->trace, profile);
        json_end_object(&sheet->json);
    }
}

void sheet_text(struct sheet *sheet, const char *key, const char *text)
{
    if (!begin_value(sheet, key))
        return;
    if (sheet->format == FORMAT_JSON)
        json_string(&sheet->json, key, text);
    else if (text)
        csv_write(stdout, text);
}

// A value that both formats spell alike. NULL is unknown.
static void sheet_literal(struct sheet *sheet, const char *key, const char *text)
{
    if (!begin_value(sheet, key))
        return;
    if (sheet->format == FORMAT_JSON)
        json_raw(&sheet->json, key, text ? text : "null");
    else if (text)
        fputs_unlocked(text, stdout);
}

void sheet_number(struct sheet *sheet, const char *key, bool known, uint64_t value)
{
    sheet_literal(sheet, key, known ? format_digits(value).text : NULL);
}

void sheet_signed(struct sheet *sheet, const char *key, bool known, int64_t value)
{
    char digits[24];
    snprintf(digits, sizeof digits, "%" PRId64, value);
    sheet_literal(sheet, key, known ? digits : NULL);
}

void sheet_real(struct sheet *sheet, const char *key, bool known, double value)
{
    char digits[32];
    snprintf(digits, sizeof digits, "%.6g", value);
    sheet_literal(sheet, key, known && isfinite(value) ? digits : NULL);
}

void sheet_flag(struct sheet *sheet, const char *key, bool value)
{
    sheet_literal(sheet, key, value ? "true" : "false");
}

void sheet_function(struct sheet *sheet, const struct trace *trace, uint32_t function)
{
    static const struct trace_function none = {.object = TRACE_NONE};
    const struct trace_function *row = function == TRACE_NONE ? &none : &trace->functions[function];
    sheet_text(sheet, "name", row->name);
    sheet_text(sheet, "object", object_path(trace, row));
    sheet_text(sheet, "file", row->file);
    sheet_number(sheet, "line", row->line, row->line);
}

void sheet_time_parts(struct sheet *sheet, const struct profile *profile, uint64_t self,
                      uint64_t waiting, uint64_t preempted)
{
    preempted = MIN(preempted, waiting);
    sheet_number(sheet, "running_ns", profile->has_waits, self - MIN(waiting, self));
    sheet_number(sheet, "blocked_ns", profile->has_waits, waiting - preempted);
    sheet_number(sheet, "preempted_ns", profile->has_waits, preempted);
}

void sheet_thread(struct sheet *sheet, const struct trace *trace, uint32_t thread)
{
    static const struct trace_thread none = {.process = TRACE_NONE};
    const struct trace_thread *row = thread == TRACE_NONE ? &none : &trace->threads[thread];
    uint32_t pid = process_id(trace, row->process);
    sheet_number(sheet, "pid", pid, pid);
    sheet_number(sheet, "tid", true, row->tid);
    sheet_text(sheet, "thread", row->name);
}
