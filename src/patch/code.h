// The bytes of an x86-64 file as they are loaded, by their addresses at link time.
#pragma once

#include "format/stubs.h"
#include "symbols/binary.h"

struct section {
    uint32_t address, size;
    const uint8_t *bytes;
    const char *name;
    uint32_t type;
    bool executable;
};

struct code {
    const struct binary *binary;
    VECTOR(struct section) sections; // those that are loaded from the file, in order of address
    uint32_t start, end;             // from the first executable section to the last
    struct {
        uint64_t start, end;
    } segments[STUBS_SEGMENTS]; // those that are executable
    size_t segment_count;
    uint64_t dynamic;        // the address of its dynamic segment, or 0
    bool position_dependent; // addresses may then be plain numbers in code and data
    bool changes;            // the code is writable, or has relocations
};

struct code *code_open(const struct binary *binary, struct error *err);
void code_close(struct code *code);

// The section that holds `address`, or NULL.
const struct section *code_section(const struct code *code, uint64_t address);
// The first section with that name, or NULL.
const struct section *code_section_named(const struct code *code, const char *name);
// The bytes from `address` to the end of its section; a failed cursor if there is none.
struct cursor code_at(const struct code *code, uint64_t address);
// Changes whenever anything does that the analysis reads.
uint64_t code_hash(const struct code *code);
