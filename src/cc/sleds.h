// Turns the profiling hooks in GCC's x86-64 assembly into XRay sleds and xray_instr_map entries.
//
// Sleds are byte for byte those of clang, and rsp points at the return address at each one. A tail
// sled lies directly before its jump. A function's map entries, those of its .cold part too, are
// adjacent and name one address. The output holds no hook, so a second pass changes nothing.
#pragma once

#include <stdio.h>

#include "cc/policy.h"

// Cuts up `text`. `sources` holds the paths of the files being compiled, one a line, or is NULL.
// Fails on a function whose entry hook it cannot find. The caller checks `out` for errors.
bool sleds_rewrite(char *text, const struct policy *policy, const char *sources, FILE *out,
                   struct error *err);
