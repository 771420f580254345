// Spans on the shadow stack. A span has no machine frame, so it borrows the place of the frame
// beneath it: whatever shows that one to be alive or gone does the same for the span.
#include "runtime/api/api.h"
#include "runtime/frames.h"
#include "runtime/thread.h"

void span_anchor(const struct lane *lane, struct frame *frame, uint16_t flags)
{
    if (frames_depth(lane) && !(flags & FRAME_SIGNAL)) {
        frame->sp = lane->top->sp;
        frame->return_address = lane->top->return_address;
        return;
    }
    // With nothing to borrow from, it stands above all that the stack can hold; or, where the
    // stack's top is unknown, above all that its function calls. It has no return address to check.
    bool native = lane->stack == &lane->native && !(flags & FRAME_SIGNAL) &&
                  thread_on_native_stack(lane->thread, frame->sp);
    frame->sp = native ? (lane->thread->stack_high - 16) & -(uintptr_t)16 : frame->sp + 8;
    frame->return_address = 0;
}

// Its end has been put off until that of the frame above.
static bool is_closing(const struct lane *lane, const struct frame *span)
{
    return span < lane->top && frame_flags(span + 1) & FRAME_LINKED;
}

void span_close(struct lane *lane, const struct frame *floor, const struct probe *probe)
{
    struct frame *span = lane->top;
    while (span > floor && (frame_id(span) != probe_id(probe) || is_closing(lane, span)))
        span--;
    if (span == floor)
        return;
    struct frame *call = span + 1;
    while (call <= lane->top && frame_id(call) >= SPAN_FIRST_ID)
        call++;
    if (call <= lane->top) {
        // A function that was called inside the span is ending it. Frames nest, so the span lasts
        // until that call is over.
        for (; call > span; call--)
            frame_mark(call, FRAME_LINKED);
        return;
    }
    while (lane->top > span)
        frames_pop(lane, WORD_UNWOUND, probe->time);
    frames_end_call(lane, WORD_EXIT, probe->time);
}
