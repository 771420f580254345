// Between trace_open and the code for one file format.
//
// trace_open hands a format's open function a zeroed trace with `path` and `file_size` set, empty
// strings for the other texts and `runs` at 1, and a regular file: a pipe has been copied to a
// temporary one. The descriptor stays the trace's, and is open until trace_close. The format sets
// `trace->source` as soon as it has state to free, for `close` runs after a failed open too.
#pragma once

#include <sys/types.h>

#include "trace/reader.h"

// The functions of reader.h, whose indexes have been checked. One that is NULL has nothing to give.
struct trace_source_ops {
    bool (*read_segment)(struct trace *trace, size_t segment, struct trace_decoder *decoder,
                         const struct trace_sink *sink, struct error *err);
    bool (*read_trees)(struct trace *trace, size_t part_nodes,
                       bool (*visit)(void *context, const struct trace_tree *), void *context,
                       struct error *err);
    bool (*read_waits)(struct trace *trace, uint32_t thread, uint64_t start, uint64_t end,
                       bool (*visit)(void *context, const struct trace_wait *), void *context,
                       struct error *err);
    bool (*read_samples)(struct trace *trace, trace_samples_visitor *visit, void *context,
                         struct error *err);
    bool (*read_blocking)(struct trace *trace, uint32_t thread, uint64_t start, uint64_t end,
                          bool (*visit)(void *context, const struct trace_blocking *),
                          void *context, struct error *err);
    // Frees the source. Tables, strings and the descriptor are not its to free.
    void (*close)(struct trace_source *source);
};

// The first member of a format's state.
struct trace_source {
    const struct trace_source_ops *ops;
};

// How many of a file's first bytes a format is shown, to tell whether the file is its own.
enum { SOURCE_HEAD_SIZE = 4096 };

// An empty trace with no source, which takes over `fd`. It can be read as bytes, and keeps
// warnings.
struct trace *trace_new(int fd, const char *path);

// While opening only. Each appends a row, with copies of its strings, and returns its number. A
// NULL where model.h allows none becomes an empty string. Rows may be edited in place afterwards.
uint32_t trace_add_object(struct trace *trace, const struct trace_object *object);
uint32_t trace_add_function(struct trace *trace, const struct trace_function *function);
uint32_t trace_add_process(struct trace *trace, const struct trace_process *process);
uint32_t trace_add_thread(struct trace *trace, const struct trace_thread *thread);
size_t trace_add_demotion(struct trace *trace, const struct trace_demotion *demotion);
size_t trace_add_count(struct trace *trace, const struct trace_count *calls);
size_t trace_add_mute(struct trace *trace, const struct trace_mute *mute);
size_t trace_add_trigger(struct trace *trace, const struct trace_trigger *trigger);
size_t trace_add_segment(struct trace *trace, const struct trace_segment *segment);

// From any thread. A copy of `size` bytes, with a NUL after them, that lives as long as the trace.
const char *trace_own_text(struct trace *trace, const char *text, size_t size);
// The same for a string. NULL gives NULL.
const char *trace_own_string(struct trace *trace, const char *text);

// From any thread. A repeated warning is kept once, and those past the first few dozen are counted.
__attribute__((format(printf, 2, 3))) void trace_warn(struct trace *trace, const char *format, ...);
// The same for a warning that something is missing; see struct trace_omission.
__attribute__((format(printf, 3, 4))) void trace_missing(struct trace *trace, const char *what,
                                                         const char *why_format, ...);

// From any thread. Reads `size` bytes of the file, or fewer at its end, and returns how many; -1
// on failure.
ssize_t trace_pread(const struct trace *trace, void *buffer, size_t size, uint64_t offset,
                    struct error *err);

// A format's scratch memory in `decoder`: `size` bytes, zeroed when first asked for. `release`
// frees what they point to, and identifies the format: a decoder may go from one trace to another.
void *trace_decoder_state(struct trace_decoder *decoder, size_t size, void (*release)(void *state));
