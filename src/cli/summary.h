// What `record` says when the program has ended. Both print a bounded amount on stderr.
#pragma once

#include "trace/reader.h"

// The top functions, the calls, whatever is missing, the file's size and the command to run next.
// It names the file by `trace->path`.
void summary_print(struct trace *trace);
// After a crash: the open stack of each thread that had one, and its last calls if the mode keeps
// single calls.
void summary_last_calls(struct trace *trace);
