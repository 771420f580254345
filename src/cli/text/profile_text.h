// The pieces that tables of functions share, in their text form.
#pragma once

#include "analysis/profile/profile.h"
#include "cli/text/table.h"

// Remembers which marks a table has used, for the key below it.
struct marks {
    bool uncertain, unfinished, holds_counted, bounded, jumps_out;
};

// "./app -v: profile mode, 1.23 s, 4,567 calls, 2 threads", with no newline.
void print_headline(FILE *out, const struct profile *profile);
void print_marks_key(FILE *out, const struct marks *marks);
// A blank line, and unless `thread` is TRACE_NONE a line that names it.
void print_thread_heading(FILE *out, const struct trace *trace, uint32_t thread);
// Stands on stdout in place of a table with no rows.
void print_no_calls(const struct trace *trace);

// The columns that names may take on `out` beside `taken` others; SIZE_MAX if `full`.
size_t name_width(FILE *out, size_t taken, bool full);

// A time, with ~ if it is uncertain.
void table_self_time(struct table *table, uint64_t ns, bool uncertain, struct marks *marks);
// A time of whole calls, with < if the function `jumps_out`: see trace_is_bounded().
void table_call_time(struct table *table, uint64_t ns, bool uncertain, bool jumps_out,
                     struct marks *marks);
// A running self time, with + if it `holds_counted` callees' too.
void table_running(struct table *table, uint64_t ns, bool uncertain, bool holds_counted,
                   struct marks *marks);
// Which kinds of waiting a table shows: those that come to a hundredth of all time, or with
// `forced` any. Where it shows one, it shows running time in place of self time.
struct wait_columns {
    bool blocked, preempted;
};
struct wait_columns wait_columns_of(const struct profile *profile, bool forced);
void table_wait_columns(struct table *table, struct wait_columns columns);
void table_waits(struct table *table, struct wait_columns columns, uint64_t waiting,
                 uint64_t preempted);
// What a frame's name is followed by: " [inlined]" or nothing.
const char *kind_suffix(enum frame_kind kind);
// A count, with * if any of the calls never ended.
void table_calls(struct table *table, uint64_t calls, bool unfinished, struct marks *marks);
// A function's name, and when it was muted.
void table_function(struct table *table, const struct trace *trace,
                    const struct profile_function *row, size_t width);
// file:line, or the object's name where that is not known.
void table_location(struct table *table, const struct trace *trace, uint32_t function);

// What shares are shares of: calls in count mode, otherwise the time not known to be waiting.
uint64_t profile_weight(const struct profile *profile);
// What waiting is compared with: the length of the run, so that idle threads do not dwarf the rest.
uint64_t profile_elapsed(const struct profile *profile);
uint64_t function_weight(const struct profile *profile, const struct profile_function *row);

// Rows of option tables, given the setting's offset.
#define RAW_ROW(offset)                                                     \
    {                                                                       \
        "raw", 0, OPTION_FLAG, (offset),                                    \
            .help = "show times as measured, with the probes' cost in them" \
    }
#define INLINE_ROW(offset)                                                                     \
    {                                                                                          \
        "inline", 0, OPTION_FLAG, (offset), .help = "give inlined functions rows of their own" \
    }
#define FULL_NAMES_ROW(offset)                                                              \
    {                                                                                       \
        "full-names", 0, OPTION_FLAG, (offset), .help = "do not shorten long names in text" \
    }
#define FORMAT_ROW(offset)                                                                 \
    {                                                                                      \
        "format", 0, OPTION_CHOICE, (offset), "FORMAT", "text (the default), json or csv", \
            .choices = formats_text_json_csv                                               \
    }
