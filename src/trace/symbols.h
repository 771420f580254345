// An executable or library on disk: its sleds, and the names and source lines of its functions.
//
// Names come from the symbol table, a debug link or a build-id directory. Opening reads the sled
// map and the symbols, so the file may be deleted or rewritten afterwards; source lines are read on
// demand, and are left out if the file has changed by then. One thread at a time.
#pragma once

#include "base/error.h"
#include "trace/model.h"

struct binary_sled {
    uint64_t address, function; // at link time
    uint32_t id;                // XRay's function id, from 1
    uint8_t kind, always_instrument, version;
};

struct binary;

// Takes over `fd`. A file with no sleds opens too.
struct binary *binary_open_fd(int fd, const char *path, struct error *err);
struct binary *binary_open(const char *path, struct error *err);
void binary_close(struct binary **binary);

const struct trace_object *binary_object(const struct binary *binary);
const struct binary_sled *binary_sleds(const struct binary *binary, size_t *count);
// Ids run from 1 to this.
uint32_t binary_function_count(const struct binary *binary);

// The demangled name alone, without reading debug information. A function with no symbol is named
// by its object and address. Strings live as long as the binary.
const char *binary_function_name(struct binary *binary, uint32_t id);
// Everything but `object`, which is the caller's to fill in.
struct trace_function binary_function(struct binary *binary, uint32_t id);

// Whether the file has section `name`. `address`, if not NULL, receives its distance in memory
// from the file's ELF header.
bool binary_section(const struct binary *binary, const char *name, uint64_t *address);
