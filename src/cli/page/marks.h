// What the timeline shows beside calls: events, and time off the processor. Where there are too
// many, the short ones within a slot of time become one that counts them.
#pragma once

#include "cli/page/data.h"
#include "trace/reader.h"

enum mark_kind { MARK_NAMED, MARK_CUSTOM, MARK_TYPED, MARK_STALL, MARK_GAP, MARK_KINDS };

struct mark {
    enum mark_kind kind;
    uint64_t end, length, count;
};

struct marks {
    VECTOR(struct mark) events;
    struct page_json texts;
    size_t latest[MARK_KINDS]; // the thread's last event of each kind, plus one; or 0
    uint64_t event_slot;
    struct page_column waits[5];
    uint64_t wait_count;
    uint64_t merged_events, merged_waits;
};

// `marks` must not move until it is finished.
void marks_init(struct marks *marks);
// A slot of 0 merges nothing.
void marks_begin_thread(struct marks *marks, uint64_t event_slot);
// `since` is when the thread was last heard of, which is where a gap starts.
void marks_add_event(struct marks *marks, const struct trace_event *event, uint64_t since);
// Adds a thread's waits, cut to [start, end].
bool marks_add_waits(struct marks *marks, struct trace *trace, uint32_t thread, uint64_t start,
                     uint64_t end, uint64_t slot, struct error *err);
// Writes the parts and frees everything.
void marks_finish(struct marks *marks, FILE *out);
