// What a recorder reads and writes in a process's own memory, through /proc/PID/mem, to attach,
// mute and leave. Addresses are the process's. Linked programs rely on these layouts.
#pragma once

#include <stdatomic.h>
#include <stdint.h>

#define CONTROL_SECTION "fluoro_control"
#define CONTROL_MAGIC 0x434f524f554c46U // "FLUOROC"

enum { CONTROL_VERSION = 1, CONTROL_EPOCHS = 256 };

// Sixteen bits for each function. Its sleds are on while someone wants it.
enum function_flags {
    FUNCTION_RECORDED = 1, // wanted by a recording
    FUNCTION_XRAY = 2,     // wanted through the XRay API
    FUNCTION_ARGUMENT = 4, // the recording keeps its first argument
    FUNCTION_TRIGGER = 8,  // the upper byte indexes arena_config.trigger_ticks
    FUNCTION_MUTED = 16,   // the upper byte indexes control.mute_times
    FUNCTION_INDEX_SHIFT = 8,
};

// An executable or library. Its functions' ids are `base` plus XRay's. Rows are never freed, and
// a library that is loaded again gets its old row back.
struct control_object {
    _Atomic uint64_t next;
    _Atomic uint32_t loaded;
    uint32_t base;
    uint64_t map, sled_count;
    uint64_t code, code_end;
    uint64_t landing; // the landing block within its reach, or 0
    uint64_t flags;   // uint16_t[sled_count + 1], by XRay id
    uint64_t token;   // its number in the arena, or 0 until it has been announced
};

// Lies in a page that fork leaves zeroed in the child.
struct control_page {
    // Probes take the fast path only while their thread has seen this value.
    _Atomic uint64_t gate;
    // The patching lock. Each side raises its own word, then goes on if the other's is clear. The
    // recorder's is a time on CLOCK_MONOTONIC, after which it no longer counts.
    _Atomic uint64_t recorder_lease;
    _Atomic uint64_t runtime_patching;
};

enum control_owner { OWNER_NONE, OWNER_RECORDER, OWNER_PROGRAM };

// Written under the patching lock alone.
struct control {
    uint64_t magic;
    uint32_t version;
    uint32_t owner;           // who is recording
    uint64_t page;            // struct control_page; 0 until the runtime has started
    _Atomic uint64_t objects; // the first control_object
    uint64_t generation;      // the last value given to the gate
    // Raised by a recorder that wants the process to leave its arena and, unless `path` is empty,
    // to join that one. The next probe does so.
    uint64_t request;
    uint64_t nonce;
    char path[256];
    int64_t join_error; // the errno of a request that failed
    uint64_t mute_count;
    uint64_t mute_times[CONTROL_EPOCHS];
};
