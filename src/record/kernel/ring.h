// One perf ring buffer, and the decoding of its records. Only rings.c uses it.
#pragma once

#include <linux/perf_event.h>

#include "base/index.h"
#include "record/kernel/rings.h"

// How much of its stack a sample brings along. The unwinder reads the rest from the live process.
enum { SAMPLE_STACK_SIZE = 8192 };

struct ring {
    int cpu;
    int fd;            // the event that owns the memory
    bool samples;      // it holds samples; otherwise everything else
    uint32_t woken_at; // see struct wake_event
    struct perf_event_mmap_page *control;
    const uint8_t *data;
    size_t size;
    uint64_t head, tail;
    uint64_t next_time; // of the record at `tail`
    uint64_t lost;
    bool overflowing; // it was found full, and the kernel has not yet said what that cost
    // After the record that ends at `full_at`, none had room until that time. 0 once it has been
    // told.
    uint64_t full_at, full_until;
};

// Memory for one decoded record.
struct ring_scratch {
    struct machine_state state;
    _Alignas(8) uint8_t bytes[UINT16_MAX];
};

// The attributes that give the layouts which ring_take decodes.
struct perf_event_attr ring_attributes(bool samples);

// The kernel's tracepoint for wake-ups, whose records go into the rings that hold no samples.
struct wake_event {
    uint64_t id;       // 0 if tracefs is not mounted, or is closed to us
    uint32_t woken_at; // the offset of the thread's id in its data
};
struct wake_event ring_find_wake_event(void);
struct perf_event_attr ring_wake_attributes(const struct wake_event *event);

bool ring_map(struct ring *ring, size_t size);
void ring_unmap(struct ring *ring);

// Looks for new records.
void ring_refresh(struct ring *ring);
// Whether the ring has a record from `horizon` or before. Sets `next_time`.
bool ring_peek(struct ring *ring, uint64_t horizon);
// Passes the record that ring_peek found. Returns false if it is of no interest. `origins` maps an
// event's id to the thread on which it was opened.
bool ring_take(struct ring *ring, const struct index *origins, struct ring_scratch *scratch,
               struct kernel_record *record);
// Lets the kernel overwrite the records that have been taken.
void ring_release(struct ring *ring);
// Whether the record that was taken last is followed by a loss, which then fills `record`. The
// kernel tells of a loss only afterwards, when other rings' records from that time would have been
// trusted.
bool ring_take_loss(struct ring *ring, struct kernel_record *record);
