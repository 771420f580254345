// How `replay` and `slowest` show the parts of a single call.
#pragma once

#include "base/json.h"
#include "base/units.h"
#include "trace/reader.h"

// Seconds since the recording began, as --from and --to take them: 1.250000123s
struct number_text format_moment(uint64_t ns);
// A register's value: decimal and signed, or hexadecimal if it looks like an address.
struct number_text format_argument(uint64_t value);

// Adds tid, thread, pid and process to the open object.
void thread_json(struct json *json, const struct trace *trace, uint32_t thread);
