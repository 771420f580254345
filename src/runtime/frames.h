// Pushes and pops shadow frames, and tells the lane's trie or writer about each.
#pragma once

#include "runtime/probe.h"
#include "runtime/trie.h"
#include "runtime/writer.h"

static inline uint32_t frames_depth(const struct lane *lane)
{
    return (uint32_t)(lane->top - lane->stack->frames);
}

// Lock held. Gives a stack its first frames, or a smaller array if it has grown large.
bool frames_prepare(struct stack *stack);
void frames_free(struct stack *stack);
// Makes `stack` the lane's, with no frame open.
void frames_select(struct lane *lane, struct stack *stack, const struct session *session);

void frames_push(struct lane *lane, const struct probe *probe, uint16_t flags);
// Ends the top frame alone.
void frames_pop(struct lane *lane, enum word_kind kind, uint64_t now);
// Ends the top frame and those that are linked to it.
void frames_end_call(struct lane *lane, enum word_kind kind, uint64_t now);
// Stops the clock of every frame and leaves them in the stack, with its `depth` set.
void frames_suspend(struct lane *lane, uint64_t now);
// Opens a suspended stack's frames again, in this lane, counting no call.
void frames_resume(struct lane *lane, uint64_t now);
