#include "cli/text/call_text.h"

#include <inttypes.h>

#include "format/compiler.h"

enum { NS_PER_SECOND = 1000000000, ADDRESS_BITS = 40 };

struct number_text format_moment(uint64_t ns)
{
    struct number_text result;
    snprintf(result.text, sizeof result.text, "%" PRIu64 ".%09" PRIu64 "s", ns / NS_PER_SECOND,
             ns % NS_PER_SECOND);
    return result;
}

struct number_text format_argument(uint64_t value)
{
    struct number_text result;
    if (MIN(value, -value) >> ADDRESS_BITS)
        snprintf(result.text, sizeof result.text, "%#" PRIx64, value);
    else
        snprintf(result.text, sizeof result.text, "%" PRId64, (int64_t)value);
    return result;
}

void thread_json(struct json *json, const struct trace *trace, uint32_t thread)
{
    const struct trace_thread *row = &trace->threads[thread];
    json_uint(json, "tid", row->tid);
    json_string(json, "thread", row->name);
    json_uint(json, "pid", trace->processes[row->process].pid);
    json_string(json, "process", trace->processes[row->process].name);
}
