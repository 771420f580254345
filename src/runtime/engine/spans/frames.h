// Spans on the shadow stack. A span has no machine frame, so it borrows the place of the frame
// beneath it: whatever shows that one to be alive or gone does the same for the span.
#pragma once

#include "format/notes.h"
#include "runtime/engine/probe.h"
#include "runtime/engine/tracer.h"

static inline bool probe_is_span(const struct probe *probe)
{
    return probe_id(probe) >= SPAN_FIRST_ID;
}

// Guard held. Sets the place of a span's frame, which is about to go on top.
void span_anchor(const struct tracer *tracer, struct frame *frame, uint16_t flags);
// Guard held, abandoned frames gone. Ends the innermost such span above `floor`, if there is one.
void span_close(struct tracer *tracer, const struct frame *floor, const struct probe *probe);
