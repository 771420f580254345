// Finds the same function in two recordings, which may be of different builds.
//
// Functions match by name. Namesakes are told apart by address within one build, and otherwise by
// object, translation unit and source file, of which only the ends of the paths need agree. So a
// match survives moved lines, another build folder, a renamed program and a compiler's cloning.
#pragma once

#include <string.h>
#include <xxhash.h>

#include "trace/reader.h"

struct function_list {
    const struct trace_function *functions;
    const struct trace_object *objects;
    size_t function_count, object_count;
};

static inline struct function_list functions_of(const struct trace *trace)
{
    return (struct function_list){trace->functions, trace->objects, trace->function_count,
                                  trace->object_count};
}

// For each function of `to`, its number in `from` or TRACE_NONE. No number is given twice. The
// caller frees the array.
uint32_t *identity_match(const struct function_list *from, const struct function_list *to);

static inline uint64_t hash_text(uint64_t seed, const char *text)
{
    return XXH3_64bits_withSeed(text, strlen(text), seed);
}
