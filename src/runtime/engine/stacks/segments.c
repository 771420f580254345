#include "runtime/engine/stacks/segments.h"

#include "runtime/engine/frames.h"

// A longer run of abandoned frames stays until one of their callers returns.
enum { ENTRY_SEARCH = 256 };

static void unwind_beyond(struct tracer *tracer, const struct frame *frame, uint64_t now)
{
    while (tracer->top > frame)
        frames_pop(tracer, WORD_UNWOUND, now);
}

// A body that was moved returns to __morestack, and not to its caller.
static bool leaves_moved_body(const struct frame *top, const struct probe *probe)
{
    return frame_id(top) == probe_id(probe) && top->return_address != probe->return_address &&
           arch_function_around(probe->return_address) != probe_id(probe);
}

bool segments_unwind(struct tracer *tracer, const struct probe *probe)
{
    struct frame *top = tracer->top, *base = tracer->stack->frames;
    if (probe->kind == SLED_ENTRY) {
        for (struct frame *frame = top; frame > base && top - frame < ENTRY_SEARCH; frame--)
            if (frame->sp == probe->sp)
                unwind_beyond(tracer, frame - 1, probe->time);
        return false;
    }
    if (top > base && top->sp != probe->sp && leaves_moved_body(top, probe)) {
        top->sp = probe->sp;
        top->return_address = probe->return_address;
    }
    while (top > base && (top->sp != probe->sp || frame_id(top) != probe_id(probe)))
        top--;
    if (top > base)
        unwind_beyond(tracer, top, probe->time);
    return top > base;
}
