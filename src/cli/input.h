// What the commands that read a recording share: finding and opening it, choosing a part of it, and
// saying what is missing from it.
//
//     struct settings { struct input_settings input; struct selection_settings selection; };
//     rows: GROUP_ROW(struct settings, input, input_options), ...
//
//     SCOPED(trace_close) struct trace *trace = input_open(&settings->input, count, operands, err);
//     ...the output; in JSON, with notices_json (analysis/profile/notices.h) in the outermost
//     object... notices_print(stdout for text, NULL for JSON, else stderr, trace, profile or NULL);
#pragma once

#include <stdio.h>

#include "analysis/compare/diff.h"
#include "analysis/profile/notices.h"
#include "cli/input_files.h"
#include "cli/text/sheet.h"
#include "cli/usage/command.h"

// Opens the recordings that `operands` name (see cli/input_files.h). Several are added up into one
// profile.
struct trace *input_open(const struct input_settings *settings, int count, char **operands,
                         struct error *err);
// The same, but several timelines are joined into one.
struct trace *input_open_timeline(const struct input_settings *settings, int count, char **operands,
                                  struct error *err);

// One side of a comparison: some recordings, and the profile of their sum. Zero is empty.
struct input_side {
    struct input_files files;
    struct trace *trace;
    struct profile *profile;
};
// Opens `side->files`, which have been found, and tells `options` of the side's parts.
bool input_side_open(struct input_side *side, enum diff_side which, bool timeline,
                     struct diff_options *options, struct error *err);
void input_side_free(struct input_side *side);

struct selection_settings {
    struct text_list threads, functions;
    uint64_t from, to, depth, min_time;
};
// As input_open, but timelines are joined if the selection needs single calls.
struct trace *input_open_for(const struct input_settings *settings,
                             const struct selection *selection, int count, char **operands,
                             struct error *err);

// --thread, --function, --from, --to, --depth, --min-time
extern const struct option selection_options[];

// `selection` points into `settings`.
bool selection_from_settings(const struct selection_settings *settings, struct selection *selection,
                             struct error *err);

// The choices of --format, for an OPTION_CHOICE, in the order of enum output_format.
extern const char *const formats_text_json[];
extern const char *const formats_text_json_csv[];

// Warns on stderr of the first process that ended abnormally, if any did.
void crash_print(const struct trace *trace);
// Call it last. Prints the recording's warnings on stderr, and the notices on `out`, unless that is
// NULL. `profile` may be NULL.
void notices_print(FILE *out, const struct trace *trace, const struct profile *profile);
// Where a format's notices go: text has them below it, JSON has keys, and CSV has no room.
static inline FILE *notices_stream(enum output_format format)
{
    if (format == FORMAT_JSON)
        return NULL;
    return format == FORMAT_TEXT ? stdout : stderr;
}
