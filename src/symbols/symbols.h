// An executable or library on disk: its sleds, and the names and source lines of its functions.
//
// Names come from the symbol table, a debug link or a build-id directory, under /usr/lib/debug or
// a folder in FLUORO_DEBUG_DIRS. Opening reads the sled
// map and the symbols, so the file may be deleted or rewritten afterwards; source lines are read on
// demand, and are left out if the file has changed by then. One thread at a time.
#pragma once

#include "base/error.h"
#include "symbols/function.h"

struct binary_sled {
    uint64_t address, function; // at link time
    uint32_t id;                // XRay's function id, from 1
    uint8_t kind, always_instrument, version;
};

struct binary;

// Takes over `fd`. A file with no sleds opens too, and so does an object file, without its lines.
struct binary *binary_open_fd(int fd, const char *path, struct error *err);
struct binary *binary_open(const char *path, struct error *err);
void binary_close(struct binary **address);

const struct trace_object *binary_object(const struct binary *binary);
const struct binary_sled *binary_sleds(const struct binary *binary, size_t *count);
// Ids run from 1 to this.
uint32_t binary_function_count(const struct binary *binary);

// The demangled name alone, without reading debug information. A function with no symbol is named
// by its object and address. Strings live as long as the binary.
const char *binary_function_name(struct binary *binary, uint32_t id);
// Everything but `object`, which is the caller's to fill in.
struct trace_function binary_function(struct binary *binary, uint32_t id);
// The lowest id with the same address. A linker that folds functions may give one several ids.
uint32_t binary_function_first_id(const struct binary *binary, uint32_t id);
// The other symbols at the function's address, from 0, then NULL: its aliases, and functions that
// the linker folded into it.
const char *binary_function_alias(const struct binary *binary, uint32_t id, size_t index);
// function_matches for the function and its aliases. It reads source lines only if it needs them.
bool binary_function_matches(struct binary *binary, uint32_t id, const char *pattern);

// The line table's row for a function's first instruction, which is what XRay's tools show.
struct binary_location {
    const char *file; // NULL if unknown
    uint32_t line, column;
};
struct binary_location binary_function_location(struct binary *binary, uint32_t id);

// Whether a full symbol table was found, in the file or in its debug file.
bool binary_has_symbols(const struct binary *binary);
// The optimiser BOLT leaves this section in what it has rewritten.
#define BOLT_SECTION ".note.bolt_info"
// EM_X86_64, EM_AARCH64 or another of <elf.h>.
uint16_t binary_machine(const struct binary *binary);

// Whether the file has section `name`. `offset`, if not NULL, receives its place in the file.
bool binary_section(const struct binary *binary, const char *name, uint64_t *offset);
