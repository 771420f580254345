// The constants of Fluoro's file format, which docs/file-format.md specifies.
#pragma once

#include "format/signature.h"

#define CHUNK_MARKER "\361LCK"

enum {
    NATIVE_VERSION = 1,
    NATIVE_SIGNATURE_SIZE = 12, // the magic, then the version
    CHUNK_MARKER_SIZE = 4,
    CHUNK_HEADER_SIZE = 36,
};

enum chunk_kind {
    CHUNK_STATE,
    CHUNK_TABLES,
    CHUNK_EVENTS,
    CHUNK_TREES,
    CHUNK_WAITS,
    CHUNK_END,
    CHUNK_SAMPLES,
    CHUNK_BLOCKING,
    CHUNK_WAITED_TREES, // whose nodes have their waiting too
    CHUNK_KINDS,
};

enum row_kind {
    ROW_HEADER,
    ROW_OBJECT,
    ROW_FUNCTION,
    ROW_PROCESS,
    ROW_THREAD,
    ROW_MUTE,
    ROW_TRIGGER,
    ROW_NOTE,
    ROW_DEMOTION,
    ROW_COUNT,
    ROW_BOUNDED,
    ROW_LOOKS,
};

// An event's 16-bit operation. Those below OP_SUSPEND are exits, and equal their exit flags.
enum op {
    OP_SUSPEND = 8,
    OP_ENTER_WIDE, // for a function whose number is too large for OP_ENTER
    OP_RESUME,
    OP_ARGUMENT,
    OP_DATA, // a mark, a custom event or a typed event
    OP_STALL,
    OP_GAP,
    OP_EXTENSION, // for later releases; skipped
    OP_ENTER,     // plus the function's number
};

enum data_kind { DATA_MARK, DATA_CUSTOM, DATA_TYPED, DATA_VALUES, DATA_JUMP };

enum {
    OP_SIZE = 2,
    NARROW_FUNCTIONS = 0x10000 - OP_ENTER,
    DELTA_LONG = 255, // the rest of the delta is among the operands
};

enum frame_flags { FRAME_RESUMED = 1, FRAME_ARGUMENT = 2, FRAME_STALLED = 4, FRAME_FLAG_BITS = 3 };

enum { STATE_HAS_WAITS = 1, STATE_HAS_BLOCKING = 2 };

enum { SAMPLING_KERNEL = 1, SAMPLING_WAITS = 2, SAMPLING_ATTACHED = 4, STACK_KIND_BITS = 3 };

// Limits. The writer stays within them, and the reader takes whatever exceeds them for damage.
enum {
    MAX_ROWS = 1 << 26, // in each table
    MAX_DEPTH = 1 << 24,
    MAX_TREE_NODES = 1 << 30,
    WAITS_PER_RUN = 512,
    MAX_TEXT_SIZE = 1 << 20,
    MAX_BLOCK_SIZE = 1 << 30,
    // A block grows at most this many times when it is unpacked, so a small file needs little
    // memory. The writer pads a block that compresses better.
    MAX_EXPANSION = 32,
    // A block of events may always reach this size, since a reader holds one at a time.
    EVENT_BLOCK_ALLOWANCE = 512 << 10,
    MIN_TICKS_PER_SECOND = 1000,
};
