// Writes a recording in another tool's format. Each format is one file here, and one row of
// EXPORT_FORMATS.
//
// Timelines stream, and have times as measured. The other formats are made from the call tree.
// Write errors stay in the FILE, and end a timeline early.
#pragma once

#include <stdio.h>

#include "analysis/profile/notices.h"
#include "analysis/walk/calls.h"
#include "analysis/walk/labels.h"

// Each is `const struct export_format NAME_format`, in NAME.c.
#define EXPORT_FORMATS(X) \
    X(perfetto)           \
    X(chrome)             \
    X(pprof) X(speedscope) X(callgrind) X(folded) X(flamegraph) X(dot) X(xray) X(otlp) X(parquet)

// What a stack weighs, where a format gives it one number.
enum export_weight { WEIGHT_RUNNING, WEIGHT_WAITING, WEIGHT_TIME, WEIGHT_CALLS };

struct export_options {
    struct selection selection;
    enum export_weight weight;
    bool per_thread; // where stacks have no thread, start each with its thread's name
    bool inlined, raw;
    uint64_t slower_than; // otlp: the shortest call that becomes a trace
};

// Fill in the first two, and leave the rest zero.
struct export_job {
    struct trace *trace;
    struct export_options options;

    const struct export_format *format;
    FILE *out;
    struct profile *profile; // NULL for a timeline
    struct labels labels;
    struct notices remarks; // what this export leaves out or changes
    bool has_calls;         // the selection was not empty
};

enum export_threads { THREADS_APART, THREADS_ON_REQUEST, THREADS_MERGED };

struct export_format {
    const char *name;
    bool binary;
    bool one_weight; // it takes a `weight`
    enum export_threads threads;
    // One or both, or for parquet neither: see export/parquet/tables.h. With both, a recording that
    // has single calls gives a timeline.
    bool (*write_timeline)(struct export_job *job, struct error *err);
    void (*write_profile)(struct export_job *job);
};

extern const struct export_format *const export_formats[];
extern const char *const export_format_names[]; // in the same order, ending with NULL

// Does all that can find fault with the request before anything is written.
bool export_prepare(struct export_job *job, const struct export_format *format, struct error *err);
bool export_write(struct export_job *job, FILE *out, struct error *err);
void export_free(struct export_job *job);

// The rest is for the formats.

// Takes over `sentence`.
void export_remark(struct export_job *job, char *sentence);
// All that the file should say about itself so far: notices, warnings and remarks, escaped.
struct notices export_notes(const struct export_job *job);
// The same as an object, with the keys of notices_json too.
void export_notes_json(const struct export_job *job, struct json *json, const char *key);
// The recorded command, or else the recording's name; escaped. The caller frees it.
char *export_title(const struct export_job *job);

// As calls_walk, with the job's selection. If the visitor has no `instant`, a remark counts the
// events that were left out. Stalls are no instants here: each call has its `stalled`.
bool export_walk(struct export_job *job, const struct call_visitor *visitor, struct error *err);
