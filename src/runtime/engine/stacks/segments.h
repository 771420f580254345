// Split stacks (-fsplit-stack). A function that needs more room has its body run on a new segment,
// which may lie anywhere, so addresses say nothing of which frame is the outer one. A frame is
// then gone only if an event is at its very place, or at that of one of its callers. Guard held.
#pragma once

#include "runtime/engine/probe.h"
#include "runtime/engine/tracer.h"

// Fibers are told apart by their addresses, so a program that has both is followed as fibers.
static inline bool segments_in_use(const struct tracer *tracer, const struct probe *probe)
{
    // Only glibc has makecontext, and only glibc has split stacks.
    return arch_stack_is_split() && tracer->fiber_return &&
           probe->return_address != tracer->fiber_return && tracer->stack == &tracer->native &&
           !tracer->session->fibers;
}

// Ends the frames that the event shows to be gone. For an exit, returns whether its own frame is
// then on top.
bool segments_unwind(struct tracer *tracer, const struct probe *probe);
