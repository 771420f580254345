// Notes: what a process says about itself, so that its buffers can be understood without it.
//
// They are one stream of bytes, cut into buffers of kind BUFFER_NOTES. The process keeps those for
// as long as it has its row. `sequence` numbers them from 0, each is full before the next begins,
// and `thread` is 0. A note is committed before any event that needs it.
//
// Each note is a struct note and `size` bytes, with no alignment. Strings end with a NUL. Readers
// skip unknown types.
#pragma once

#include <stdint.h>

#include "format/event.h"

enum note_type {
    NOTE_SPAN = 1, // u32 id, name
    // The rest come from processes that record themselves.
    NOTE_RUN,    // struct note_run, architecture, clock, host, options, command
    NOTE_OUTPUT, // struct note_output, path: where the buffers go that leave the arena
    // struct note_object, build id, path; then to the end of the note, each a struct note_symbol
    // and a name
    NOTE_OBJECT,
};

struct note {
    uint32_t type, size;
};

struct note_run {
    uint64_t ticks, monotonic_ns, unix_ns; // one instant: the start
};

struct note_output {
    uint64_t device, inode;
};

struct note_object {
    uint32_t base, id_count; // as in struct arena_object
    uint32_t build_id_size;
};

struct __attribute__((packed)) note_symbol {
    uint32_t id; // XRay's; or 0 for the source file of the local symbols that follow
    uint8_t binding;
    uint64_t address; // at link time
};

// Named spans are calls of functions with the highest ids. The first has no note: it stands for
// every name that found no room.
enum { SPAN_IDS = 4096, SPAN_FIRST_ID = WORD_ID_MASK + 1 - SPAN_IDS, SPAN_LONGEST_NAME = 255 };
