// The time of some functions by source line, from samples.
//
// The lines of a function's own code are roots. Beneath a line hang the lines of the code that was
// inlined there. A function's lines add up to the running self time that the profile gives it.
#pragma once

#include "analysis/profile/profile.h"

struct annotated_line {
    uint32_t parent; // TRACE_NONE for a root
    uint32_t depth;
    uint32_t function; // whose source it is
    uint32_t line;     // 0 if unknown
    const char *file;  // NULL if unknown
    uint64_t self, samples;
    uint64_t callees; // time in the calls made here; a recursive call counts at its innermost line
    // The same three, with all that was inlined here.
    uint64_t all_self, all_samples, all_callees;
};

// In preorder, with siblings by function, file and line. Zero is empty.
struct annotation {
    VECTOR(struct annotated_line) lines;
};

// `wanted` is by function, and may name inlined ones. `profile` must have been built from the
// selection, with no rows for inlined functions.
bool annotation_build(struct annotation *annotation, const struct profile *profile,
                      const struct selection *selection, const bool *wanted, struct error *err);
