// Follows the references between a trace's tables that may lead nowhere.
#pragma once

#include "trace/reader.h"

// NULL for a function of no object.
static inline const char *object_path(const struct trace *trace,
                                      const struct trace_function *function)
{
    return function->object < trace->object_count ? trace->objects[function->object].path : NULL;
}

// 0 if unknown.
static inline uint32_t process_id(const struct trace *trace, uint32_t process)
{
    return process < trace->process_count ? trace->processes[process].pid : 0;
}
