// Private to src/trace: what trace_open needs from reader.c.
#pragma once

#include "trace/reader.h"

// An empty trace with no source yet, which takes over `fd`.
struct trace *trace_new(int fd, const char *path);
