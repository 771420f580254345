// Pushes and pops shadow frames, and tells the tracer's trie or writer about each.
#pragma once

#include "runtime/engine/probe.h"
#include "runtime/engine/trie.h"
#include "runtime/engine/writer.h"

static inline uint32_t frames_depth(const struct tracer *tracer)
{
    return (uint32_t)(tracer->top - tracer->stack->frames);
}

// Lock held. Gives a stack its first frames, or a smaller array if it has grown large.
bool frames_prepare(struct stack *stack);
void frames_free(struct stack *stack);
// Makes `stack` the tracer's, with no frame open.
void frames_select(struct tracer *tracer, struct stack *stack, const struct session *session);
// Makes room for frames up to `depth`.
bool frames_reserve(struct tracer *tracer, uint32_t depth);

void frames_push(struct tracer *tracer, const struct probe *probe, uint16_t flags);
// Ends the top frame alone.
void frames_pop(struct tracer *tracer, enum word_kind kind, uint64_t now);
// Ends the top frame and those that are linked to it.
void frames_end_call(struct tracer *tracer, enum word_kind kind, uint64_t now);
// Stops the clock of the frames beyond `depth`, and leaves them in the stack, with its `depth` set.
void frames_suspend(struct tracer *tracer, uint32_t depth, uint64_t now);
// Opens a suspended stack's frames again, in this tracer, counting no call.
void frames_resume(struct tracer *tracer, uint64_t now);
