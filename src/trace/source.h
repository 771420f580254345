// What the readers of files use to fill in a trace. They get one from trace_new, over a regular
// file: a pipe has been copied to a temporary one.
#pragma once

#include <sys/types.h>

#include "base/memory.h"
#include "trace/reader.h"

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
// The same for a row with no strings, in the table `rows`, whose length is `kind##_count`. A table
// doubles whenever its length is a power of two.
#define TRACE_APPEND(trace, rows, kind, ...)                                         \
    __extension__({                                                                  \
        size_t at_ = (trace)->kind##_count++;                                        \
        if (!(at_ & (at_ - 1)))                                                      \
            (trace)->rows = xrealloc((trace)->rows, 2 * at_, sizeof *(trace)->rows); \
        (trace)->rows[at_] = (__VA_ARGS__);                                          \
        at_;                                                                         \
    })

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
