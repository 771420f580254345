// A function and the object that holds it, as an ELF file gives them and as a recording keeps them.
// Strings may hold any bytes but NUL, and are never NULL unless a field says so.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct trace_object {
    const char *path;
    const char *build_id; // hexadecimal, or empty
};

struct trace_function {
    const char *name;   // demangled; a compiler's clone reads `f(int) [clone .isra.0]`, in C too
    const char *symbol; // as in the symbol table
    const char *file;   // source file, or NULL
    const char *unit;   // a local function's translation unit, which tells namesakes apart; or NULL
    uint32_t line;      // 0 if unknown
    uint32_t object;    // TRACE_NONE for a named span
    uint32_t xray_id;   // its XRay function id within the object
    uint64_t address;   // at link time
};
