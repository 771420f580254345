// What a recorder reads and writes in a process's own memory, through /proc/PID/mem, to attach,
// change tiers and leave. Addresses are the process's.
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#define CONTROL_SECTION "fluoro_control"
#define CONTROL_MAGIC 0x434f524f554c46U // "FLUOROC"

enum {
    CONTROL_VERSION = 2,
    MAX_COUNTERS = 8192, // functions of one process that can be counted
    // A recorder writes for at most this long after it has seen the patching lock free, and the
    // runtime waits twice as long for it.
    PATCHING_LEASE_NS = 1000000,
};

// Sixteen bits for each function. Its sites are on while someone wants it.
enum function_flags {
    FUNCTION_RECORDED = 1, // wanted by a recording
    FUNCTION_XRAY = 2,     // wanted through the XRay API
    FUNCTION_ARGUMENT = 4, // the recording keeps its first argument
    FUNCTION_TRIGGER = 8,  // the upper byte indexes arena_config.trigger_ticks
    FUNCTION_COUNTED = 16, // the recording counts its entries, and does not time it
    // In flags[0], which is no function's: the object has loaded, and the recorder is to patch it.
    OBJECT_AWAITS_RECORDER = 128,
    FUNCTION_VALUES = 32, // with FUNCTION_TRIGGER: the upper byte indexes the watches (fetch.h)
    FUNCTION_INDEX_SHIFT = 8,
};

// The rest of what is known of a function. Most stay zero, so their pages are never touched.
struct function_state {
    uint64_t untimed_at; // when its exit probes last went off, in ticks
    uint32_t counter;    // from 1, once it has been counted; it never changes after that
};

enum site_source { SITES_FROM_MAP, SITES_FROM_ROWS };

// An executable or library. Its functions' ids are `base` plus those of its site table. Rows are
// never freed, and a library that is loaded again gets its old row back.
struct control_object {
    _Atomic uint64_t next;
    _Atomic uint32_t loaded;
    uint32_t base;
    uint64_t table, site_count; // see format/site.h
    uint64_t source;            // enum site_source
    uint64_t code, code_end;    // from its first executable segment to its last
    uint64_t landing;           // the landing block within its reach, or 0
    uint64_t flags;             // uint16_t[site_count + 1], by function
    uint64_t states;            // struct function_state[site_count + 1]
    // If the sites are in stubs: their header (format/stubs.h), and the code that they stand for.
    uint64_t stubs, text, text_end;
    uint64_t token; // its number in the arena, or 0 until it has been announced
    uint64_t turns; // how often the runtime has patched or unloaded it
};

// Lies in a page that fork leaves zeroed in the child.
struct control_page {
    // Probes take the fast path only while their thread has seen this value. The runtime raises the
    // upper half and a recorder the lower, so neither needs a lock.
    _Atomic uint64_t gate;
    // The patching lock. Each side raises its own word and then reads the other's. The recorder
    // gives way; the runtime waits out one lease at most, and then clears the recorder's word.
    _Atomic uint64_t recorder_patching;
    _Atomic uint64_t runtime_patching;
    _Atomic uint64_t runtime_turns; // how often the runtime has taken the lock
};

enum control_owner { OWNER_NONE, OWNER_RECORDER, OWNER_PROGRAM };

// Written under the patching lock alone.
struct control {
    uint64_t magic;
    uint32_t version;
    uint32_t owner;           // who is recording
    uint64_t page;            // struct control_page; 0 until the runtime has started
    _Atomic uint64_t objects; // the first control_object
    int32_t counter_tls;      // from the thread pointer to its struct thread_counters
    uint32_t counters_used;
    uint64_t takes_barriers; // it has registered for MEMBARRIER_CMD_GLOBAL_EXPEDITED
    uint64_t errands;        // struct stubs_errands
    // Raised by a recorder that wants the process to leave its arena and, unless `path` is empty,
    // to join that one. The next probe does so.
    uint64_t request;
    uint64_t nonce;
    char path[256];
    int64_t join_error; // the errno of a request that failed
};

// An address at which the object's file is mapped.
static inline uint64_t control_object_origin(const struct control_object *object)
{
    return object->stubs ? object->text : object->code;
}

// One function's move to the other tier.
struct tier_change {
    uint32_t id;
    uint16_t counted;
    uint16_t done; // set once its sites are known to match
};

// Sets a function's flags for a tier. Fails if it is not recorded, or the counters are used up.
static inline bool function_set_tier(uint16_t *flags, struct function_state *state,
                                     uint32_t *counters_used, bool counted)
{
    if (counted && !state->counter && *counters_used < MAX_COUNTERS - 1)
        state->counter = ++*counters_used;
    if (!(*flags & FUNCTION_RECORDED) || (counted && !state->counter))
        return false;
    __atomic_store_n(flags, counted ? *flags | FUNCTION_COUNTED : *flags & ~FUNCTION_COUNTED,
                     __ATOMIC_RELEASE);
    return true;
}
