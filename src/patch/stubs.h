// Turns a plan into the area that format/stubs.h describes, for some of a file's functions.
// It is built once, as if the file and the area both lay at 0, and relocated for each process.
#pragma once

#include "base/bytes.h"
#include "patch/plan.h"

// A stretch of the stubs, up to the next row, in which the registers and the stack are as they
// would be before the instruction at `original`.
struct stub_row {
    uint32_t at, original;
    bool is_probe; // a sled, and no work of the program's
    bool starts_function;
    uint8_t pushed; // bytes by which the stack pointer is lower, all the same
};

// A slot is a jump of ours within the object's own code, and stands for `original` likewise.
struct stub_slot {
    uint32_t address, original;
};

struct stubs {
    struct bytes bytes; // the area, but for the zeros at its end
    uint64_t size;
    uint32_t low, high; // the addresses in the file that the stubs refer to
    VECTOR(struct stub_row) rows;
    VECTOR(struct stub_slot) slots;
    uint32_t *places; // for each of the plan's moves, its place in the area, or 0
    // Where the bytes have a 32-bit displacement to the file, an address in it, and one in the
    // area.
    VECTOR(uint32_t) displacements, file_addresses, area_addresses;
    struct stubs_header header;
};

struct stubs_request {
    const struct plan *plan;
    const uint32_t *ids;  // for each of the plan's functions, its id if it is to be traced, or 0
    uint32_t least_sites; // the site table is filled up to this with empty rows
    bool hooks_waits;
};

void stubs_build(struct stubs *stubs, const struct stubs_request *request);
void stubs_free(struct stubs *stubs);
// stub_relocate.c. The bytes for a process that has the file at `bias`; none if `area` is out of
// its reach.
struct bytes stubs_relocate(const struct stubs *stubs, uint64_t bias, uint64_t area);

// The row that holds `offset` of the area, or NULL.
const struct stub_row *stubs_row_at(const struct stubs *stubs, uint64_t offset);

// stub_unwind.c. Appends the ELF file, and notes its place in the header. In its table of unwind
// entries, those of the slots come last.
void stubs_add_unwind_info(struct stubs *stubs);
