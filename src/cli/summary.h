// What `record` says when the program has ended. Both print a bounded amount on stderr.
#pragma once

#include "trace/reader.h"

// The top functions, the calls, whatever is missing, the file's size and the command to run next.
// It names the file by `trace->path`.
void summary_print(struct trace *trace);
// Tells of each process that crashed, and of `program` if any signal killed it: the signal, the
// thread, each thread's open stack, and its last calls if the mode keeps single calls. `status` is
// that of a program that we started, or 0. `trace` may be NULL.
void summary_ends(struct trace *trace, pid_t program, int status, bool quiet);
