// The arena: the memory in which traced processes leave their data for a recorder.
//
//   header | one row per process | one slot per buffer | the buffers, all of one size | watches
//
// One arena serves every process of a recording, so a forked child needs to open nothing. It is a
// sparse file that the recorder maps whole. A process claims the buffers a segment at a time, and
// maps only those segments, with the header and the windows of the tables that it needs.
//
// Neither side trusts what it reads here: each keeps its own copy of the layout and the
// configuration, and the arena holds indexes and offsets, never pointers. Nothing here is a lock,
// since either side may be stopped or killed at any instruction.
//
// A runtime joins only an arena of its own ARENA_VERSION. Stored arena images (arena_image.h) hold
// buffers as they are, so the layout of those must not change.
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/mman.h>

#include "format/control.h"
#include "format/fetch.h"
#include "format/histogram.h"

// How both sides commit its pages. Older C libraries lack the name.
#ifndef MADV_POPULATE_WRITE
#define MADV_POPULATE_WRITE 23
#endif

#define ARENA_MAGIC 0x414f524f554c46U // "FLUOROA"
// Its value is NONCE:FILTERS:PATH, the numbers in decimal. FILTERS always has two digits, and says
// how many seccomp filters are known to let a runtime live (runtime/os/sandbox.h).
#define ARENA_VARIABLE "FLUORO_ARENA"
#define MOST_KNOWN_FILTERS 99
#define ARENA_MAX_SIZE (UINT64_C(16) << 30)

enum {
    ARENA_VERSION = 2,
    ARENA_HEADER_SIZE = 4096,
    ARENA_ALIGNMENT = 64 << 10, // of the segments and the windows: the largest page size
    ARENA_MIN_BUFFER = 4 << 10,
    ARENA_SEGMENT_SIZE = 1 << 20, // the usual one
    ARENA_MAX_SEGMENTS = 8192,
    ARENA_MAX_PROCESSES = 4096,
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
    uint32_t quota;     // one process's memory, in buffers of the full size
    uint32_t selective; // the recorder says which functions to trace
    uint32_t lossless;  // a thread waits for a buffer, rather than drop events
    uint32_t launched;  // an object that loads waits for the recorder's answer
    uint32_t watching;  // watches (fetch.h) follow the buffers
    // A process that joins with no more seccomp filters than this may call process_vm_readv.
    uint32_t tried_filters;
    uint32_t safe_filters; // a launched process with so many seccomp filters may patch itself
    uint32_t reserved[2];
    uint64_t trigger_ticks[ARENA_MAX_TRIGGERS];
};

struct arena_layout {
    uint64_t size;
    uint64_t processes_at, slots_at, buffers_at;
    uint32_t process_count, buffer_count;
    uint32_t buffer_size; // a multiple of 16
    uint32_t segment_buffers;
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

    _Alignas(64) _Atomic uint64_t charged; // the sum of the rows' `charged`
    _Atomic uint32_t buffers_used;         // those from here on have never been taken
    _Atomic uint32_t processes_used;
    _Atomic uint32_t posts;  // see arena_post()
    _Atomic uint32_t faults; // enum arena_fault
    _Atomic uint64_t serial; // numbers threads and objects, from 1

    _Alignas(64) _Atomic uint32_t doorbell; // futex: a program wants the recorder
    _Atomic uint32_t progress;              // futex: the recorder has finished a pass
    _Atomic uint32_t waiters;               // threads asleep on `progress`
    _Atomic uint32_t idle_passes;           // passes that found nothing to do
    _Atomic uint64_t trigger_floor;         // a shorter call would not be kept anyway

    // See arena_claim().
    _Alignas(64) _Atomic uint64_t rows_claimed[ARENA_MAX_PROCESSES / 64];
    _Atomic uint64_t segments_claimed[ARENA_MAX_SEGMENTS / 64];
};

enum arena_fault {
    FAULT_MEMORY = 1,      // the system would not back a page
    FAULT_PROCESSES = 2,   // a process found no free row
    FAULT_PATCHING = 4,    // code could not be made writable, or no landing block was in reach
    FAULT_SLEDS = 8,       // some sleds did not hold the expected bytes
    FAULT_FILTERED = 16,   // a value was not read, as a seccomp filter might have killed for it
    FAULT_SANDBOXED = 32,  // no loss in itself: a filter has limited a process to the memory it had
    FAULT_NO_COUNTER = 64, // a process forbade itself the counter while its calls were timed
};

// A call that outlasted its trigger.
struct arena_trigger {
    uint64_t thread, start, end;
    uint32_t id;
};

// A place for one of those in a process's mailbox.
struct arena_mail {
    _Atomic uint64_t thread, start, end;
    _Atomic uint32_t id;
    _Atomic uint32_t stamp; // differs for each call; 0 while the place is empty or being written
};

// The times that threads waited for the recorder.
struct arena_stalls {
    _Atomic uint64_t count, ticks, longest;
};

enum process_state { PROCESS_FREE, PROCESS_LIVE };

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

    _Atomic uint32_t held;     // buffers of calls
    _Atomic uint32_t queued;   // buffers that are handed in and have yet to be given back
    _Atomic uint64_t deferred; // events of signal handlers that have yet to be written
    _Atomic uint64_t lost_events, overwritten_events, filtered_calls;
    _Atomic uint64_t charged;  // bytes in its buffers of calls
    _Atomic uint32_t returned; // the first of the buffers that were given back, plus one
    _Atomic uint64_t triggers_fired;
    struct arena_stalls stalls;
    // See runtime/engine/sites/tiers.h. The buffer is its index plus one.
    _Atomic uint32_t tiers_asked, tiers_answered, tiers_buffer;
    uint64_t reserved[10];

    // While these differ, the history of the posted calls is pinned.
    _Atomic uint32_t triggers_posted;
    _Atomic uint32_t triggers_taken;
    struct arena_mail triggers[ARENA_MAILBOX_SIZE];
};

enum slot_state {
    SLOT_FREE,     // never used since its segment was claimed, if it is
    SLOT_HELD,     // a process is filling it, or keeps it in its ring
    SLOT_FULL,     // the recorder's to read and give back
    SLOT_ASKED,    // holds an arena_question
    SLOT_ANSWERED, // back with the process
    SLOT_SPARE,    // the process's, and empty
};

struct arena_slot {
    _Atomic uint32_t owner; // the process's row << 8 | enum slot_state
    _Atomic uint32_t next;  // among those that were given back, plus one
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
    BUFFER_NOTES,  // see notes.h
    BUFFER_LOADED, // an arena_question for which the process does not wait
    BUFFER_COUNTS,
    BUFFER_TIERS,
    BUFFER_STUBS, // a question: see stubs.h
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
    uint32_t last : 1;       // the thread is dead and this is its last buffer
    uint32_t jump_id : 31;   // the function of the jump that is described below
    char name[16];
    _Atomic uint32_t closed; // the thread has moved on, so `filled` is final
    // While the thread's innermost call has jumped to untraced code (engine/stacks/jumps.h):
    uint32_t jump_return; // the lower half of its return address, if that lies at its stack pointer
    uint64_t jump_place;  // its stack pointer << JUMP_CALLS_BITS | how many calls end with it
    // Some time during the call, or 0 if there is none. A recorder that finds the call over
    // replaces this with JUMP_OVER | the time by which it was.
    _Atomic uint64_t jump_time;
};

#define JUMP_OVER (UINT64_C(1) << 63)
enum { JUMP_CALLS_BITS = 8, JUMP_CALLS_MASK = (1 << JUMP_CALLS_BITS) - 1 };

// BUFFER_OBJECTS holds a run of these: ids base + 1 to base + id_count belong to object `token`.
struct arena_object {
    uint64_t token;
    uint32_t base, id_count;
};

// A process announces an object, and waits while the recorder opens its file. A selective recorder
// answers with the flags (format/control.h) of `flag_count` functions after the first `flags_from`.
// In a BUFFER_LOADED, a `flag_count` that is not 0 asks the recorder to patch the object itself.
struct arena_question {
    struct arena_object object;
    uint64_t address; // in its code
    uint64_t inode;   // of its file, or 0
    uint32_t flags_from, flag_count;
    char path[2048];
    uint16_t flags[];
};

// BUFFER_COUNTS holds a run of these: the calls that one thread made while a function was counted.
// The thread hands the buffers in when it is dead, before its others. They have no sequence.
struct arena_counter {
    uint32_t id, reserved;
    uint64_t calls; // a recorder sets COUNTER_ALERT here to send the next call down the slow path
};

#define COUNTER_ALERT (UINT64_C(1) << 63)
#define MAX_TIER_CHANGES 480U

enum tiers_refusal {
    TIERS_UNWRITABLE = 1, // the system would not make the code writable
    TIERS_FILTERED,       // a seccomp filter might kill the process for trying
};

// BUFFER_TIERS holds this.
struct arena_tiers {
    uint32_t count, refusal;
    struct tier_change changes[MAX_TIER_CHANGES];
};

_Static_assert(sizeof(struct arena_buffer) + sizeof(struct arena_tiers) <= ARENA_MIN_BUFFER,
               "fits");

// BUFFER_TRIE holds a run of these three, each of which starts with its tag. A node comes after
// its parent. A thread hands in all of its buffers together, when it is dead.
enum trie_tag { TRIE_NODE = 1, TRIE_SAMPLE, TRIE_HISTOGRAM };

enum trie_node_flags {
    NODE_BOUNDED = 1,    // the end of some call could only be bounded
    NODE_JUMPED_OUT = 2, // the running call is one of those that `jump_place` counts
};

struct trie_node {
    uint8_t tag, flags;
    // The bucket of its latest call plus one, if that is not yet in the histogram; otherwise 0. A
    // store whose address depends on the clock would hold up the next reading of the clock.
    uint16_t pending;
    uint32_t id;
    uint32_t parent;    // its offset in the arena / 16, or 0 for a root
    uint32_t histogram; // which of its thread's histograms is its function's, from 1; or 0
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
_Static_assert(sizeof(struct arena_process) == 1024 && sizeof(struct arena_slot) == 8,
               "no row or slot straddles two windows, and image_buffer_offset() holds");
_Static_assert(sizeof(struct arena_buffer) == 96 && sizeof(struct trie_node) == 48 &&
                   sizeof(struct trie_sample) == 16 && sizeof(struct trie_histogram) % 16 == 0,
               "stored arena images rely on the buffers");

// Segments are smaller where there would not be one for each process, and larger where there would
// be too many.
static inline uint32_t arena_plan_segment(uint32_t processes, uint32_t buffers,
                                          uint32_t buffer_size)
{
    uint32_t each = buffer_size < ARENA_SEGMENT_SIZE ? ARENA_SEGMENT_SIZE / buffer_size : 1;
    while (each > 1 && (uint64_t)each * buffer_size > ARENA_ALIGNMENT && buffers / each < processes)
        each /= 2;
    while ((uint64_t)each * ARENA_MAX_SEGMENTS < buffers)
        each *= 2;
    return each;
}

static inline struct arena_layout arena_plan(uint32_t processes, uint32_t buffers,
                                             uint32_t buffer_size)
{
    struct arena_layout layout = {.processes_at = ARENA_HEADER_SIZE,
                                  .process_count = processes,
                                  .buffer_count = buffers,
                                  .buffer_size = buffer_size};
    layout.segment_buffers = arena_plan_segment(processes, buffers, buffer_size);
    layout.slots_at = layout.processes_at + (uint64_t)processes * sizeof(struct arena_process);
    layout.buffers_at = layout.slots_at + (uint64_t)buffers * sizeof(struct arena_slot);
    layout.buffers_at = (layout.buffers_at + ARENA_ALIGNMENT - 1) & -(uint64_t)ARENA_ALIGNMENT;
    layout.size = layout.buffers_at + (uint64_t)buffers * buffer_size;
    return layout;
}

static inline uint64_t arena_watches_at(const struct arena_layout *layout)
{
    return (layout->size + ARENA_ALIGNMENT - 1) & -(uint64_t)ARENA_ALIGNMENT;
}

static inline uint32_t arena_segment_count(const struct arena_layout *layout)
{
    return (layout->buffer_count + layout->segment_buffers - 1) / layout->segment_buffers;
}

// The last segment may have fewer buffers than the others.
static inline uint32_t arena_segment_buffers(const struct arena_layout *layout, uint32_t segment)
{
    uint32_t left = layout->buffer_count - segment * layout->segment_buffers;
    return left < layout->segment_buffers ? left : layout->segment_buffers;
}

// The size of buffer that lets a thousand threads share `memory`, within what is efficient.
static inline uint32_t arena_buffer_size(uint64_t memory)
{
    uint32_t size = ARENA_MIN_BUFFER;
    while (size < ARENA_ALIGNMENT && memory / size >= 2048)
        size *= 2;
    return size;
}

struct arena_segment {
    char *start;
};

// One side's view of an arena. A reader maps all of it after `header`, and has neither table.
struct arena_view {
    struct arena *header;
    struct arena_layout layout;
    char **windows; // for each ARENA_ALIGNMENT bytes before the first buffer: their address
    struct arena_segment **segments;
};

static inline void *arena_table_at(const struct arena_view *view, uint64_t offset)
{
    return view->windows ? view->windows[offset / ARENA_ALIGNMENT] + offset % ARENA_ALIGNMENT
                         : (char *)view->header + offset;
}

static inline struct arena_process *arena_process(const struct arena_view *view, uint32_t row)
{
    return arena_table_at(view, view->layout.processes_at + row * sizeof(struct arena_process));
}

static inline struct arena_slot *arena_slot(const struct arena_view *view, uint32_t index)
{
    return arena_table_at(view, view->layout.slots_at + index * sizeof(struct arena_slot));
}

static inline uint64_t arena_buffer_offset(const struct arena_layout *layout, uint32_t index)
{
    return layout->buffers_at + (uint64_t)index * layout->buffer_size;
}

// Its memory may exist only as far as it is filled, and only while its slot says that it is in use.
static inline struct arena_buffer *arena_buffer(const struct arena_view *view, uint32_t index)
{
    const struct arena_layout *layout = &view->layout;
    if (!view->segments)
        return (struct arena_buffer *)((char *)view->header + arena_buffer_offset(layout, index));
    return (struct arena_buffer *)(view->segments[index / layout->segment_buffers]->start +
                                   (size_t)(index % layout->segment_buffers) * layout->buffer_size);
}

// Sets the lowest clear bit among `count`, and returns its number, or `count` if there is none. A
// process claims a row or a segment this way, and the recorder clears the bit once it has gone.
static inline uint32_t arena_claim(_Atomic uint64_t *bits, uint32_t count)
{
    for (uint32_t first = 0; first < count; first += 64) {
        for (uint64_t word = atomic_load(&bits[first / 64]); ~word;) {
            uint32_t bit = (uint32_t)__builtin_ctzll(~word);
            if (first + bit >= count)
                return count;
            if (atomic_compare_exchange_weak(&bits[first / 64], &word, word | UINT64_C(1) << bit))
                return first + bit;
        }
    }
    return count;
}

static inline void arena_unclaim(_Atomic uint64_t *bits, uint32_t number)
{
    atomic_fetch_and(&bits[number / 64], ~(UINT64_C(1) << number % 64));
}

static inline void arena_raise(_Atomic uint32_t *mark, uint32_t value)
{
    for (uint32_t seen = atomic_load(mark); seen < value;)
        if (atomic_compare_exchange_weak(mark, &seen, value))
            break;
}

// Follows anything that a process leaves for the recorder, which otherwise looks at no row or slot.
static inline void arena_post(struct arena *header)
{
    atomic_fetch_add(&header->posts, 1);
}

// Returns a buffer that was handed in to the process whose it is.
static inline void arena_give_back(const struct arena_view *view, uint32_t row, uint32_t index)
{
    struct arena_process *process = arena_process(view, row);
    struct arena_slot *slot = arena_slot(view, index);
    atomic_store(&arena_buffer(view, index)->thread, 0);
    atomic_store(&slot->owner, slot_owner(row, SLOT_SPARE));
    uint32_t first = atomic_load(&process->returned);
    do
        atomic_store(&slot->next, first);
    while (!atomic_compare_exchange_weak(&process->returned, &first, index + 1));
    atomic_fetch_sub(&process->queued, 1);
}

// A trigger's history runs from as long before the call as the call took.
static inline uint64_t arena_history_start(uint64_t start, uint64_t end)
{
    return start > end - start ? start - (end - start) : 0;
}

// The process never waits for a place, so it may write over a call that the recorder is reading.
static inline void arena_put_trigger(struct arena_mail *mail, const struct arena_trigger *call,
                                     uint32_t number)
{
    mail->stamp = 0;
    mail->thread = call->thread;
    mail->start = call->start;
    mail->end = call->end;
    mail->id = call->id;
    mail->stamp = number << 1 | 1;
}

// Empties the place. Returns false if it held no call, or got another meanwhile.
static inline bool arena_take_trigger(struct arena_mail *mail, struct arena_trigger *call)
{
    uint32_t stamp = mail->stamp;
    *call = (struct arena_trigger){mail->thread, mail->start, mail->end, mail->id};
    return stamp && atomic_compare_exchange_strong(&mail->stamp, &stamp, 0);
}

// The entries and exits in an event buffer of `filled` bytes.
static inline uint64_t arena_event_count(const struct arena_buffer *buffer, uint32_t filled)
{
    uint64_t words = filled > sizeof *buffer ? (filled - sizeof *buffer) / 8 : 0;
    return words > buffer->record_words ? words - buffer->record_words : 0;
}

// For a flight buffer that leaves the arena.
static inline void arena_count_overwritten(struct arena_process *row,
                                           const struct arena_buffer *buffer)
{
    atomic_fetch_add(&row->overwritten_events, arena_event_count(buffer, buffer->filled));
    atomic_fetch_add(&row->filtered_calls, buffer->filtered_calls);
}
