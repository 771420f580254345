// Rows of named values on stdout, as a JSON array or as CSV, so that one function writes both and
// they cannot disagree. What is unknown is null in JSON and empty in CSV.
//
// The first row is not data: it only lends its keys to the CSV heading.
#pragma once

#include "analysis/profile/notices.h"

enum output_format { FORMAT_TEXT, FORMAT_JSON, FORMAT_CSV };

struct sheet {
    enum output_format format;
    struct json json; // in JSON, the open outermost object is the caller's to add to
    size_t row, column;
};

void sheet_begin(struct sheet *sheet, enum output_format format, const char *key);
void sheet_end_row(struct sheet *sheet);
// Ends the array, and leaves the outermost object open.
void sheet_end(struct sheet *sheet);
// Adds the notices' keys, and closes the outermost object.
void sheet_finish(struct sheet *sheet, const struct profile *profile);

void sheet_text(struct sheet *sheet, const char *key, const char *text); // NULL is unknown
void sheet_number(struct sheet *sheet, const char *key, bool known, uint64_t value);
void sheet_signed(struct sheet *sheet, const char *key, bool known, int64_t value);
void sheet_real(struct sheet *sheet, const char *key, bool known, double value);
void sheet_flag(struct sheet *sheet, const char *key, bool value);

// name, object, file and line. `function` may be TRACE_NONE in the first row.
void sheet_function(struct sheet *sheet, const struct trace *trace, uint32_t function);
// running_ns, blocked_ns and preempted_ns: the parts of a self time.
void sheet_time_parts(struct sheet *sheet, const struct profile *profile, uint64_t self,
                      uint64_t waiting, uint64_t preempted);
// pid, tid and thread. `thread` may be TRACE_NONE in the first row.
void sheet_thread(struct sheet *sheet, const struct trace *trace, uint32_t thread);
