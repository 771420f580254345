// Names for output that knows a function or a thread by its name alone.
#pragma once

#include "trace/reader.h"

// A label for each function, escaped as base/text.h does, never empty, and unlike every other.
// Namesakes read `step (parser.c)` and `step (lexer.c)`, or `step` and `step #2`.
struct labels {
    char **items;
    size_t count;
};

struct labels labels_make(const struct trace *trace);
void labels_free(struct labels *labels);

// "worker-1 (4711)", or "thread 4711", escaped. The caller frees it.
char *thread_label(const struct trace *trace, uint32_t thread);
