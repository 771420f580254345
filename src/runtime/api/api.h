// Where the engine calls the code behind fluoro.h.
#pragma once

#include "format/notes.h"
#include "runtime/engine/objects.h"
#include "runtime/engine/probe.h"
#include "runtime/engine/tracer.h"

// An object with sleds has been loaded. Returns whether the process is recording itself, and has
// therefore dealt with it.
bool api_add_object(struct object *object);
void api_process_ends(void);
// Lock held. Gives the names of spans to a session that has just claimed its row.
void spans_publish(struct session *session);

static inline bool probe_is_span(const struct probe *probe)
{
    return probe_id(probe) >= SPAN_FIRST_ID;
}

// Guard held. Sets the place of a span's frame, which is about to go on top.
void span_anchor(const struct tracer *tracer, struct frame *frame, uint16_t flags);
// Guard held, abandoned frames gone. Ends the innermost such span above `floor`, if there is one.
void span_close(struct tracer *tracer, const struct frame *floor, const struct probe *probe);
