// The files that XRay's runtime writes: basic logs, flight data recorder (FDR) logs and profiles.
//
// The structs are the bytes on disk, as a little-endian machine writes them. Writers zero the
// padding; readers ignore it, since XRay leaves junk there. FDR records and profile records are not
// aligned in a file, so copy them in and out with memcpy.
#pragma once

#include <stddef.h>
#include <stdint.h>

enum xray_log_type { XRAY_FILE_BASIC = 0, XRAY_FILE_FDR = 1 };

enum {
    XRAY_BASIC_VERSION = 3, // 2 added tail exits, 3 the pid
    XRAY_FDR_VERSION = 5,   // 2 added extents, 3 the pid, 4 an event's CPU, 5 an event's delta
};

enum xray_header_flags { XRAY_CONSTANT_TSC = 1, XRAY_NONSTOP_TSC = 2 };

// Opens a basic or FDR log.
struct xray_file_header {
    uint16_t version;
    uint16_t type;  // enum xray_log_type
    uint32_t flags; // enum xray_header_flags
    uint64_t ticks_per_second;
    uint64_t buffer_size; // FDR only
    uint64_t unused;
};

static inline struct xray_file_header xray_header(enum xray_log_type type,
                                                  uint64_t ticks_per_second, uint64_t buffer_size)
{
    return (struct xray_file_header){
        .version = type == XRAY_FILE_FDR ? XRAY_FDR_VERSION : XRAY_BASIC_VERSION,
        .type = type,
        .flags = XRAY_CONSTANT_TSC | XRAY_NONSTOP_TSC,
        .ticks_per_second = ticks_per_second,
        .buffer_size = buffer_size,
    };
}

// What a record says happened. The first four are stored in function records of both logs.
enum xray_kind {
    XRAY_ENTER,
    XRAY_EXIT,
    XRAY_TAIL_EXIT,
    XRAY_ENTER_ARG,
    XRAY_CUSTOM_EVENT,
    XRAY_TYPED_EVENT,
};

// A function id in a log is `object << XRAY_OBJECT_SHIFT | function`. The program is object 0.
enum { XRAY_OBJECT_SHIFT = 24, XRAY_FUNCTION_MASK = (1 << XRAY_OBJECT_SHIFT) - 1 };

// Basic logs: the header, then 32-byte records. Threads append whole buffers, so only each
// thread's own records are in time order.

enum xray_basic_type { XRAY_BASIC_FUNCTION = 0, XRAY_BASIC_ARGUMENT = 1 };

struct xray_basic_function {
    uint16_t type; // XRAY_BASIC_FUNCTION
    uint8_t cpu;
    uint8_t kind; // enum xray_kind, up to XRAY_ENTER_ARG
    int32_t function;
    uint64_t time;
    uint32_t tid, pid;
    uint8_t padding[8];
};

// Directly follows its XRAY_ENTER_ARG record, with the same function, tid and pid.
struct xray_basic_argument {
    uint16_t type; // XRAY_BASIC_ARGUMENT
    uint8_t gap[2];
    int32_t function;
    uint32_t tid, pid;
    uint64_t value;
    uint8_t padding[8];
};

// The record that gives `call` an argument.
static inline struct xray_basic_argument xray_argument_of(const struct xray_basic_function *call,
                                                          uint64_t value)
{
    return (struct xray_basic_argument){
        XRAY_BASIC_ARGUMENT, {0}, call->function, call->tid, call->pid, value, {0}};
}

// FDR logs: the header, then buffers in any order. A buffer opens with EXTENTS, NEW_BUFFER,
// WALL_TIME, PID and NEW_CPU. NEW_CPU and TSC_WRAP set the running time, and each delta adds to it.

// Bit 0 of a record's first byte is clear in a function record.
struct xray_fdr_function {
    uint32_t word; // see xray_fdr_function_word
    uint32_t delta;
};

enum {
    XRAY_FDR_ID_SHIFT = 4,
    XRAY_FDR_MAX_DELTA = INT32_MAX, // a longer step takes a TSC_WRAP
};

// Keeps 28 bits of the id.
static inline uint32_t xray_fdr_function_word(uint32_t id, enum xray_kind kind)
{
    return id << XRAY_FDR_ID_SHIFT | (uint32_t)kind << 1;
}

// The first byte of a metadata record.
enum xray_fdr_tag {
    XRAY_FDR_NEW_BUFFER = 0x01,
    XRAY_FDR_END_OF_BUFFER = 0x03, // version 1 only
    XRAY_FDR_NEW_CPU = 0x05,
    XRAY_FDR_TSC_WRAP = 0x07,
    XRAY_FDR_WALL_TIME = 0x09,
    XRAY_FDR_CUSTOM_EVENT = 0x0b,
    XRAY_FDR_ARGUMENT = 0x0d, // follows an XRAY_ENTER_ARG function record
    XRAY_FDR_EXTENTS = 0x0f,
    XRAY_FDR_TYPED_EVENT = 0x11,
    XRAY_FDR_PID = 0x13,
};

struct __attribute__((packed)) xray_fdr_metadata {
    uint8_t tag; // enum xray_fdr_tag
    union __attribute__((packed)) {
        uint8_t bytes[15];
        int32_t tid;       // NEW_BUFFER
        int32_t pid;       // PID
        uint64_t time;     // TSC_WRAP
        uint64_t argument; // ARGUMENT
        uint64_t extents;  // EXTENTS: the bytes of the buffer after this record
        struct __attribute__((packed)) {
            uint16_t number;
            uint64_t time;
        } cpu; // NEW_CPU
        struct __attribute__((packed)) {
            int64_t seconds; // of CLOCK_MONOTONIC
            int32_t microseconds;
        } wall; // WALL_TIME
        // CUSTOM_EVENT and TYPED_EVENT. The payload follows the record, unpadded. llvm-xray rejects
        // a file that holds an event of size 0.
        struct __attribute__((packed)) {
            int32_t size;
            int32_t delta;
            uint16_t type; // TYPED_EVENT only
        } event;
        struct __attribute__((packed)) {
            int32_t size;
            uint64_t time;
            uint16_t cpu; // padding before version 4
        } old_event;      // CUSTOM_EVENT before version 5
    };
};

// Profiles: the header, then a block for each thread. A block's records follow its header: int32_t
// function ids from the leaf to the root, an int32_t 0, then a struct xray_profile_totals.

#define XRAY_PROFILE_MAGIC UINT64_C(0x7872617970726f66)
#define XRAY_PROFILE_VERSION UINT64_C(0x20180424)

struct xray_profile_header {
    uint64_t magic, version;
    uint64_t unix_ns;
    uint64_t pid;
};

struct xray_profile_block {
    uint32_t size;   // this header included
    uint32_t number; // from 0
    uint64_t tid;
};

struct xray_profile_totals {
    uint64_t calls;
    uint64_t ticks; // callees included
};

_Static_assert(sizeof(struct xray_file_header) == 32, "log header");
_Static_assert(sizeof(struct xray_basic_function) == 32, "basic record");
_Static_assert(offsetof(struct xray_basic_function, tid) == 16, "basic record");
_Static_assert(sizeof(struct xray_basic_argument) == 32, "basic argument");
_Static_assert(offsetof(struct xray_basic_argument, value) == 16, "basic argument");
_Static_assert(sizeof(struct xray_fdr_function) == 8, "FDR function record");
_Static_assert(sizeof(struct xray_fdr_metadata) == 16, "FDR metadata record");
_Static_assert(offsetof(struct xray_fdr_metadata, cpu.time) == 3, "FDR CPU record");
_Static_assert(offsetof(struct xray_fdr_metadata, event.type) == 9, "FDR typed event");
_Static_assert(sizeof(struct xray_profile_header) == 32, "profile header");
_Static_assert(sizeof(struct xray_profile_block) == 16, "profile block");
_Static_assert(sizeof(struct xray_profile_totals) == 16, "profile record");
