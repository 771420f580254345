#include "runtime/engine/spans/frames.h"

#include "runtime/engine/frames.h"
#include "runtime/engine/thread.h"

void span_anchor(const struct tracer *tracer, struct frame *frame, uint16_t flags)
{
    if (frames_depth(tracer) && !(flags & FRAME_SIGNAL)) {
        frame->sp = tracer->top->sp;
        frame->return_address = tracer->top->return_address;
        return;
    }
    // With nothing to borrow from, it stands above all that the stack can hold; or, where the
    // stack's top is unknown, above all that its function calls. It has no return address to check.
    bool native = tracer->stack == &tracer->native && !(flags & FRAME_SIGNAL) &&
                  thread_on_native_stack(tracer->thread, frame->sp);
    frame->sp = native ? (tracer->thread->stack_high - 16) & -(uintptr_t)16 : frame->sp + 8;
    frame->return_address = 0;
}

// Its end has been put off until that of the frame above.
static bool is_closing(const struct tracer *tracer, const struct frame *span)
{
    return span < tracer->top && frame_flags(span + 1) & FRAME_LINKED;
}

void span_close(struct tracer *tracer, const struct frame *floor, const struct probe *probe)
{
    struct frame *span = tracer->top;
    while (span > floor && (frame_id(span) != probe_id(probe) || is_closing(tracer, span)))
        span--;
    if (span == floor)
        return;
    struct frame *call = span + 1;
    while (call <= tracer->top && frame_id(call) >= SPAN_FIRST_ID)
        call++;
    if (call <= tracer->top) {
        // A function that was called inside the span is ending it. Frames nest, so the span lasts
        // until that call is over.
        for (; call > span; call--)
            frame_mark(call, FRAME_LINKED);
        return;
    }
    while (tracer->top > span)
        frames_pop(tracer, WORD_UNWOUND, probe->time);
    frames_end_call(tracer, WORD_EXIT, probe->time);
}
