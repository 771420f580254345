// The stubs of one patched executable or library, and how a process gets them from the recorder.
//
// The recorder builds an area for each object, which the runtime maps within a jump's reach of it:
//
//   header | code | detours | functions | an ELF file with unwind information | the site table
//
// The code holds the instructions that moved and ordinary sleds, so the engine treats the area as
// it does any object with sleds. The runtime's own part is only to write the detours.
#pragma once

#include <stdbool.h>
#include <stdint.h>

// Set by a recorder that wants to be asked about every object that loads.
#define STUBS_VARIABLE "FLUORO_PATCH"

// Places in the C library and the loader whose stubs lead to the runtime, with no sled.
enum hook {
    HOOK_NONE,
    HOOK_LOADER,      // _dl_debug_state, which the loader calls around each change
    HOOK_FIND_OBJECT, // _dl_find_object, by which an unwinder finds unwind information
    HOOK_SYSTEM_CALL, // under --waits, stands for a system call: see wait_record.h
    HOOK_COUNT,
};

// A run of the area, from its start. `count` is of bytes, or of the table's rows.
struct stubs_span {
    uint32_t at, count;
};

enum { STUBS_SEGMENTS = 4 };

struct stubs_header {
    uint64_t hooks[HOOK_COUNT]; // the runtime fills these in
    uint64_t text, text_end;    // the object's own code, in the process
    struct {
        uint64_t start, end;
    } segments[STUBS_SEGMENTS]; // the executable ones, which that code lies in
    struct stubs_span code, detours, functions, elf, sites;
    struct stubs_span unwind_table; // in the ELF file: .eh_frame_hdr, and its rows
};

// A detour that is a call has as many prefixes as it takes to fill its place. Its stub first drops
// the return address, and has the entry sled this far in.
enum { LONGEST_CALL_DETOUR = 11, CALL_DETOUR_PREFIX = 0x2e, CALL_STUB_SLED_AT = 6 };

// A jump to write into the object's code. With no `size`, the bytes are only to be checked.
struct stubs_detour {
    uint64_t address;
    uint8_t size, checked;
    uint8_t before[LONGEST_CALL_DETOUR], after[LONGEST_CALL_DETOUR];
    uint32_t stub;        // where it leads, from the start of the area
    bool starts_function; // a function's detours are adjacent, and work only together
};

// From `offset` in the object's own code up to the next row lies the function with this id, or with
// 0, functions that are not traced.
struct stubs_function {
    uint32_t offset, id;
};

// A row of .eh_frame_hdr's table. Both count from the start of that section.
struct unwind_row {
    int32_t code, entry;
};
enum { UNWIND_ROWS_AT = 12 };

enum stubs_outcome {
    STUBS_PENDING,
    STUBS_WRITTEN,
    STUBS_NO_ROOM,   // there is no free address space within reach
    STUBS_CHANGED,   // the code in memory is not the file's
    STUBS_PROTECTED, // the system does not let code be written
    STUBS_SANDBOXED, // the program has added a seccomp filter
    STUBS_THREADS,   // other threads may be running the code already
    // Only for a process that was attached to.
    STUBS_BUSY,      // its threads could not be held
    STUBS_NO_PTRACE, // nor may we try
    STUBS_FRAGILE,   // it has a shadow stack, or goroutines
    STUBS_OUTCOMES,
};

// A process asks first with no `area`, and learns its size. It then asks for the bytes from each
// `offset` in turn, and at last says how it went. Those bytes follow the question, as the object's
// path does the first one.
struct stubs_question {
    uint64_t bias, dynamic; // of the object; `dynamic` is 0 in a static executable
    uint64_t address;       // anywhere in it
    uint64_t area, offset;
    uint32_t outcome;
    // The answer. The area's bytes after `filled` are zero, and it must lie within reach of all
    // from `low` to `high`.
    uint32_t count; // of the bytes that follow
    uint64_t file;  // stands for the path in later questions
    uint64_t size, filled, low, high;
};

enum { STUBS_ERRANDS = 16 };
enum errands_state { ERRANDS_ASKED = 1, ERRANDS_RUNNING, ERRANDS_DONE, ERRANDS_DECLINED };

// Asks for an area with this header and nothing else in it yet.
struct stubs_errand {
    uint64_t bias, dynamic, low, high, size; // as in a question
    uint64_t area;                           // the answer; 0 if there was no room
    struct stubs_header header;
    char path[512];
};

// A process that was attached to asks no questions. The recorder fills this in, at control.errands,
// pushes a stopped thread's next instruction beneath its red zone, and sends the thread to `entry`.
// Sent to `transfer` instead, a thread completes a write that the stop has cut short.
struct stubs_errands {
    uint64_t entry, transfer;
    uint64_t areas; // a list whose rows start with the next row and an area, or 0
    _Atomic uint32_t state;
    uint32_t count;
    struct stubs_errand all[STUBS_ERRANDS];
};
