// The arena: the memory in which traced processes leave their data for a recorder.
//
//   header | one row per process | one slot per buffer | the buffers, all of one size
//
// One arena serves every process of a recording, so a forked child needs to open nothing. Neither
// side trusts what it reads here: each keeps its own copy of the layout and the configuration, and
// the arena holds indexes and offsets, never pointers.
//
// Programs keep the runtime that they were linked with. Within a version, fields are only ever
// added, in reserved space, and zero must mean "as before".
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/mman.h>

#include "format/histogram.h"

// How both sides commit its pages. Older C libraries lack the name.
#ifndef MADV_POPULATE_WRITE
#define MADV_POPULATE_WRITE 23
#endif

#define ARENA_MAGIC 0x414f524f554c46U // "FLUOROA"
// Its value is NONCE:PATH, the nonce in decimal.
#define ARENA_VARIABLE "FLUORO_ARENA"
#define ARENA_MAX_SIZE (UINT64_C(16) << 30)

enum {
    ARENA_VERSION = 1,
    ARENA_HEADER_SIZE = 4096,
    ARENA_ALIGNMENT = 64 << 10, // of the first buffer: the largest page size
    ARENA_MIN_BUFFER = 4 << 10,
    ARENA_MAX_TRIGGERS = 255,
    ARENA_MAILBOX_SIZE = 24,
};

enum arena_mode { ARENA_PROFILE, ARENA_COUNT, ARENA_TRACE, ARENA_FLIGHT };
enum arena_clock { ARENA_CLOCK_COUNTER, ARENA_CLOCK_MONOTONIC };

struct arena_config {
    uint32_t mode;
    uint32_t clock;
    uint64_t ticks_per_second;
    uint64_t min_ticks; // shorter calls are left out
    uint32_t max_depth; // deeper calls are left out; 0 is no limit
    uint32_t quota;     // buffers that one process may hold
    uint32_t selective; // the recorder says which functions to trace
    uint32_t reserved[7];
    uint64_t trigger_ticks[ARENA_MAX_TRIGGERS];
};

struct arena_layout {
    uint64_t size;
    uint64_t processes_at, slots_at, buffers_at;
    uint32_t process_count, buffer_count;
    uint32_t buffer_size; // a multiple of 16
    uint32_t reserved;
};

struct arena {
    uint64_t magic;
    uint32_t version;
    // The recorder's thread id, as a robust futex: the kernel changes it when the recorder dies,
    // and the recorder clears it when it leaves.
    _Atomic uint32_t recorder;
    uint64_t nonce; // tells this arena from a later one at the same path
    struct arena_layout layout;
    struct arena_config config;

    _Alignas(64) _Atomic uint64_t free_list; // a change count, then the first free buffer plus one
    _Atomic uint32_t buffers_used;           // those from here on have never been taken
    _Atomic uint32_t processes_used;
    _Atomic uint32_t queued; // full buffers that the recorder has yet to free
    _Atomic uint32_t faults; // enum arena_fault
    _Atomic uint64_t serial; // numbers threads and objects, from 1

    _Alignas(64) _Atomic uint32_t doorbell; // futex: a program wants the recorder
    _Atomic uint32_t progress;              // futex: the recorder has finished a pass
    _Atomic uint32_t waiters;               // threads asleep on `progress`
    _Atomic uint32_t idle_passes;           // passes that found nothing to do
    _Atomic uint64_t trigger_floor;         // a shorter call would not be kept anyway
};

enum arena_fault {
    FAULT_MEMORY = 1,    // the system would not back a page
    FAULT_PROCESSES = 2, // a process found no free row
    FAULT_PATCHING = 4,  // code could not be made writable, or no landing block was in reach
    FAULT_SLEDS = 8,     // some sleds did not hold the expected bytes
};

// A call that outlasted its trigger.
struct arena_trigger {
    uint64_t thread, start, end;
    uint32_t id, tid;
};

enum process_state { PROCESS_FREE, PROCESS_CLAIMED, PROCESS_LIVE };

// One program image. The process claims the row; the recorder zeroes it once the image has gone.
struct arena_process {
    _Atomic uint32_t state;
    uint32_t runtime_version;
    uint32_t pid, parent_pid;
    uint64_t pid_namespace;
    uint64_t control; // the address of its struct control
    uint64_t started;
    _Atomic uint64_t exited; // when its last destructor ran, or 0
    char name[16];

    _Atomic uint32_t held;     // buffers counted against the quota
    _Atomic uint32_t queued;   // of those, the ones that the recorder has yet to free
    _Atomic uint64_t deferred; // events of signal handlers that have yet to be written
    _Atomic uint64_t lost_events, overwritten_events, filtered_calls;
    uint64_t reserved[18];

    // While these differ, nothing is overwritten.
    _Atomic uint32_t triggers_posted;
    _Atomic uint32_t triggers_taken;
    struct arena_trigger triggers[ARENA_MAILBOX_SIZE];
};

enum slot_state {
    SLOT_FREE,
    SLOT_HELD,     // a process is filling it, or keeps it in its ring
    SLOT_FULL,     // the recorder's to read and free
    SLOT_ASKED,    // holds an arena_question
    SLOT_ANSWERED, // back with the process
};

struct arena_slot {
    _Atomic uint32_t owner; // the process's row << 8 | enum slot_state
    _Atomic uint32_t next;  // in the free list, plus one
};

static inline uint32_t slot_owner(uint32_t process, enum slot_state state)
{
    return process << 8 | state;
}

enum buffer_kind {
    BUFFER_NONE,
    BUFFER_EVENTS,
    BUFFER_TRIE,
    BUFFER_OBJECTS,
    BUFFER_QUESTION,
    BUFFER_NOTES /* see notes.h */
};

// The start of every buffer. `thread` is cleared before a buffer is reused and set last, so a copy
// is whole if `thread` and `sequence` were the same before and after it.
struct arena_buffer {
    _Alignas(16) _Atomic uint32_t filled; // bytes committed, with this header
    uint32_t kind;
    _Atomic uint64_t thread;
    uint32_t sequence; // among the thread's buffers, from 0
    uint32_t tid;
    uint64_t started;        // when it was taken
    uint64_t ended;          // when the thread ended, or 0
    uint64_t filtered_calls; // while this was the thread's buffer
    uint32_t record_words;   // words that are no entry or exit
    uint32_t last;           // the thread is dead and this is its last buffer
    char name[16];
    _Atomic uint32_t closed; // the thread has moved on, so `filled` is final
    uint8_t reserved[20];
};

// BUFFER_OBJECTS holds a run of these: ids base + 1 to base + id_count belong to object `token`.
struct arena_object {
    uint64_t token;
    uint32_t base, id_count;
};

// A process announces an object, and waits while the recorder opens its file. A selective recorder
// answers with the flags (format/control.h) of `flag_count` functions after the first `flags_from`.
struct arena_question {
    struct arena_object object;
    uint64_t address; // in its code
    uint32_t flags_from, flag_count;
    char path[2048];
    uint16_t flags[];
};

// BUFFER_TRIE holds a run of these three, each of which starts with its tag. A node comes after
// its parent. A thread hands in all of its buffers together, when it is dead.
enum trie_tag { TRIE_NODE = 1, TRIE_SAMPLE, TRIE_HISTOGRAM };

struct trie_node {
    uint16_t tag;
    // The bucket of its latest call plus one, if that is not yet in the histogram; otherwise 0. A
    // store whose address depends on the clock would hold up the next reading of the clock.
    uint16_t pending;
    uint32_t id;
    uint32_t parent;    // its offset in the arena / 16, or 0 for a root
    uint32_t histogram; // the offset of its function's counts / 8, or UINT32_MAX
    uint64_t calls, total, max;
    uint64_t start; // of the call that is running, or 0
};

// A function's first calls are kept one by one, since most functions never earn a histogram.
struct trie_sample {
    uint16_t tag, reserved;
    uint32_t id;
    uint64_t bucket;
};

struct trie_histogram {
    uint16_t tag, reserved;
    uint32_t id;
    uint64_t scratch; // stands where bucket -1 would
    uint64_t counts[HISTOGRAM_BUCKETS];
};

_Static_assert(sizeof(struct arena) <= ARENA_HEADER_SIZE, "the header fits its page");
_Static_assert(offsetof(struct arena, config) == 72 && offsetof(struct arena, free_list) == 2176 &&
                   offsetof(struct arena, doorbell) == 2240,
               "linked programs rely on the header");
_Static_assert(sizeof(struct arena_process) == 1024 && offsetof(struct arena_process, held) == 64,
               "linked programs rely on the rows");
_Static_assert(sizeof(struct arena_buffer) == 96 && sizeof(struct trie_node) == 48 &&
                   sizeof(struct trie_sample) == 16 && sizeof(struct trie_histogram) % 16 == 0,
               "linked programs rely on the buffers");

static inline struct arena_layout arena_plan(uint32_t processes, uint32_t buffers,
                                             uint32_t buffer_size)
{
    struct arena_layout layout = {.processes_at = ARENA_HEADER_SIZE,
                                  .process_count = processes,
                                  .buffer_count = buffers,
                                  .buffer_size = buffer_size};
    layout.slots_at = layout.processes_at + (uint64_t)processes * sizeof(struct arena_process);
    layout.buffers_at = layout.slots_at + (uint64_t)buffers * sizeof(struct arena_slot);
    layout.buffers_at = (layout.buffers_at + ARENA_ALIGNMENT - 1) & -(uint64_t)ARENA_ALIGNMENT;
    layout.size = layout.buffers_at + (uint64_t)buffers * buffer_size;
    return layout;
}

// The size of buffer that lets a thousand threads share `memory`, within what is efficient.
static inline uint32_t arena_buffer_size(uint64_t memory)
{
    uint32_t size = ARENA_MIN_BUFFER;
    while (size < ARENA_ALIGNMENT && memory / size >= 2048)
        size *= 2;
    return size;
}

// One side's view of an arena.
struct arena_view {
    struct arena *header;
    struct arena_layout layout;
};

static inline struct arena_process *arena_process(const struct arena_view *view, uint32_t row)
{
    return (struct arena_process *)((char *)view->header + view->layout.processes_at) + row;
}

static inline struct arena_slot *arena_slot(const struct arena_view *view, uint32_t index)
{
    return (struct arena_slot *)((char *)view->header + view->layout.slots_at) + index;
}

static inline struct arena_buffer *arena_buffer(const struct arena_view *view, uint32_t index)
{
    uint64_t offset = view->layout.buffers_at + (uint64_t)index * view->layout.buffer_size;
    return (struct arena_buffer *)((char *)view->header + offset);
}

// Puts a buffer on the free list. Takes no lock, since a process may die at any instruction.
static inline void arena_free(const struct arena_view *view, uint32_t index)
{
    struct arena_slot *slot = arena_slot(view, index);
    atomic_store(&arena_buffer(view, index)->thread, 0);
    atomic_store(&slot->owner, slot_owner(0, SLOT_FREE));
    uint64_t head = atomic_load(&view->header->free_list);
    do
        atomic_store(&slot->next, (uint32_t)head);
    while (!atomic_compare_exchange_weak(&view->header->free_list, &head,
                                         ((head >> 32) + 1) << 32 | (index + 1)));
}

// The entries and exits in an event buffer of `filled` bytes.
static inline uint64_t arena_event_count(const struct arena_buffer *buffer, uint32_t filled)
{
    uint64_t words = filled > sizeof *buffer ? (filled - sizeof *buffer) / 8 : 0;
    return words > buffer->record_words ? words - buffer->record_words : 0;
}
