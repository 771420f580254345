// What lies at any address of a binary's code, with or without sleds: the function, the inlined
// calls and the source line. Addresses are those at link time. Tables are read on first use, and
// are left out if the file has changed by then. Strings live as long as the binary.
#pragma once

#include "symbols/symbols.h"

// The address at which byte `offset` of the file is loaded. False if it is not.
bool binary_address_of_offset(const struct binary *binary, uint64_t offset, uint64_t *address);

// Where the function that holds `address` begins, which identifies it. A part that the compiler
// split off, such as `f.cold`, belongs to its function. With no symbol, the unwind tables give the
// bounds; with neither, the answer is 0.
uint64_t binary_function_start(struct binary *binary, uint64_t address);
// Whether the address is among the first instructions that a process runs from this file.
bool binary_is_near_entry(const struct binary *binary, uint64_t address);
// The XRay id of the function that begins at `start`, or 0 if it has no sleds.
uint32_t binary_id_at(const struct binary *binary, uint64_t start);
// Everything but `object` of a function with no sleds.
struct trace_function binary_function_at(struct binary *binary, uint64_t start);

// Whether the instruction is Fluoro's: in the runtime, or in a sled past its first byte.
bool binary_is_probe(struct binary *binary, uint64_t address);

// Where the call before `return_address` goes, if it names its target and that is no PLT entry;
// otherwise 0.
uint64_t binary_call_target(struct binary *binary, uint64_t return_address);

// The slot of the global offset table through which such a call goes on x86-64, or 0.
uint64_t binary_call_slot(const struct binary *binary, uint64_t return_address);
bool binary_is_plt(struct binary *binary, uint64_t address);

// The symbol of another file's function that such a call goes to on x86-64, or NULL.
const char *binary_call_import(const struct binary *binary, uint64_t return_address);

// A place in the source. Code is in one scope for its function, and one more for each inlined call.
struct source_scope {
    const char *symbol; // of the inlined function, perhaps mangled; NULL in the first scope
    const char *declared_file, *file; // NULL if unknown
    uint32_t declared_line, line;     // `line` is that of the next scope's call, if there is one
};

enum { MAX_SCOPES = 64 };

// Fills `scopes`, outermost first, and returns how many there are: at least one.
size_t binary_scopes_at(struct binary *binary, uint64_t address,
                        struct source_scope scopes[MAX_SCOPES]);

// From now on, lines are not read from a debug file that the system installed. Unpacking the C
// library's takes longer than most programs run.
void binary_skip_system_lines(struct binary *binary);
