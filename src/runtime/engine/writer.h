// Writes a thread's events as format/event.h lays them out. Each is written before its frame moves,
// so the shadow stack is always the one that the next event starts from. Guard held.
#pragma once

#include "runtime/engine/probe.h"
#include "runtime/engine/tracer.h"

// For the frame above the top one.
void writer_enter(struct tracer *tracer, struct frame *frame, const struct probe *probe,
                  bool argument);
void writer_jump(struct tracer *tracer, uint64_t now);
void writer_resume(struct tracer *tracer, struct frame *frame, uint64_t now);
// For the top frame. A call under the minimum time is erased, if nothing was kept since its entry.
void writer_exit(struct tracer *tracer, const struct frame *frame, enum word_kind kind,
                 uint64_t now);
void writer_word(struct tracer *tracer, enum word_kind kind, uint32_t id, uint64_t now);
// A mark, or a custom or typed event. One too large for a buffer is lost.
void writer_payload(struct tracer *tracer, const struct probe *probe);
// A RECORD_VALUES, for the call that was just entered or is about to end.
void writer_values(struct tracer *tracer, const uint64_t *payload, uint32_t words, uint64_t now);
// Starts another buffer now, if the next `words` would need one.
void writer_make_room(struct tracer *tracer, uint32_t words, uint64_t now);
// Returns false if the stall was not worth a record.
bool writer_stall(struct tracer *tracer, uint64_t ticks, uint64_t now);
