#include "runtime/engine/frames.h"

#include "runtime/engine/objects.h"
#include "runtime/engine/spans/frames.h"
#include "runtime/engine/stacks/jumps.h"
#include "runtime/engine/trigger.h"
#include "runtime/engine/values.h"
#include "runtime/os/heap.h"
#include "runtime/os/text.h"

enum { FIRST_CAPACITY = 24, KEPT_CAPACITY = 1024, MAX_CAPACITY = 1 << 28 };

void frames_free(struct stack *stack)
{
    heap_give(stack->frames, stack->capacity * sizeof(struct frame));
    stack->frames = NULL;
    stack->capacity = 0;
}

bool frames_prepare(struct stack *stack)
{
    if (stack->capacity > KEPT_CAPACITY)
        frames_free(stack);
    if (!stack->frames) {
        stack->frames = heap_take(FIRST_CAPACITY * sizeof(struct frame));
        stack->capacity = stack->frames ? FIRST_CAPACITY : 0;
    }
    if (stack->frames)
        stack->frames[0] = (struct frame){0};
    stack->depth = stack->signal_depth = 0;
    return stack->frames;
}

void frames_select(struct tracer *tracer, struct stack *stack, const struct session *session)
{
    uint32_t max_depth = session->config.max_depth;
    uint32_t last = stack->capacity - 1;
    stack->frames[0].node = trie_root(session);
    tracer->stack = stack;
    tracer->top = stack->frames;
    tracer->limit = tracer->usual_limit =
        stack->frames + (max_depth && max_depth < last ? max_depth : last);
}

static COLD bool grow(struct tracer *tracer)
{
    HOLD_LOCK();
    struct stack *stack = tracer->stack;
    uint32_t depth = frames_depth(tracer), capacity = stack->capacity * 2;
    struct frame *frames = capacity < MAX_CAPACITY ? heap_take(capacity * sizeof *frames) : NULL;
    if (!frames)
        return false;
    memcpy(frames, stack->frames, stack->capacity * sizeof *frames);
    frames_free(stack);
    stack->frames = frames;
    stack->capacity = capacity;
    frames_select(tracer, stack, tracer->session);
    tracer->top += depth;
    return true;
}

bool frames_reserve(struct tracer *tracer, uint32_t depth)
{
    while (unlikely(depth >= tracer->stack->capacity))
        if (!grow(tracer))
            return false;
    return true;
}

// What the sled and the function's flags ask of this call.
static uint16_t requests(const struct tracer *tracer, const struct probe *probe)
{
    uint16_t flags = probe->id_word & SLED_LOG_ARGS ? FRAME_ARGUMENT : 0;
    if (probe->id_word & SLED_WATCHED && tracer->session->traits->wants == FUNCTION_RECORDED) {
        uint16_t function = objects_flags(probe_id(probe));
        flags |= function & FUNCTION_ARGUMENT ? FRAME_ARGUMENT : 0;
        flags |= function & FUNCTION_TRIGGER ? FRAME_TRIGGER : 0;
        flags |= function & FUNCTION_VALUES ? FRAME_VALUES : 0;
    }
    return flags;
}

// The first root's place stands in for a caller, so that later roots can take the fast path.
static void remember_root(struct frame *base, uintptr_t sp)
{
    bool room_above = sp % 4096 && sp % 4096 < 4096 - 16;
    base->sp = room_above ? sp + 2 : sp;
    if (room_above)
        memcpy(&base->return_address, (const void *)base->sp, sizeof base->return_address);
}

void frames_push(struct tracer *tracer, const struct probe *probe, uint16_t flags)
{
    const struct session *session = tracer->session;
    uint32_t depth = frames_depth(tracer);
    if (!frames_reserve(tracer, depth + 1)) {
        tracer_lose(tracer, 2);
        return;
    }
    if (unlikely(jump_is_open(tracer))) {
        jump_withdraw(tracer);
        flags |= FRAME_CALLBACK;
    }
    if (!depth && !(flags & (FRAME_SIGNAL | FRAME_REPLAYED)))
        remember_root(tracer->top, probe->sp);
    struct frame *frame = tracer->top + 1;
    frame->sp = probe->sp;
    frame->return_address = probe->return_address;
    frame->id = probe_id(probe);
    if (unlikely(probe_is_span(probe)))
        span_anchor(tracer, frame, flags);
    if (unlikely(session->config.max_depth && depth >= session->config.max_depth)) {
        flags |= FRAME_FILTERED;
        frame->node = NULL;
        tracer_count_filtered(tracer);
    } else if (session_builds_trie(session)) {
        flags |= trie_enter(tracer, frame, probe->time) ? 0 : FRAME_LOST;
    } else {
        flags |= unlikely(probe->id_word > WORD_ID_MASK) ? requests(tracer, probe) : 0;
        writer_enter(tracer, frame, probe, flags & FRAME_ARGUMENT);
        if (unlikely(flags & FRAME_ARGUMENT))
            values_keep_argument(tracer, frame, probe->value);
    }
    if (flags) {
        frame_mark(frame, flags);
        frame->links = flags & FRAME_LINKED ? tracer->top->links + 1 : 0;
    }
    if (flags & FRAME_SIGNAL)
        tracer->stack->signal_depth = depth + 1;
    signal_fence();
    tracer->top = frame;
    // Only now: these may start a buffer, whose stack must hold the frame.
    if (unlikely(flags & FRAME_VALUES) && values_enter(tracer, frame, probe))
        frame_mark(frame, FRAME_FIRED);
}

void frames_pop(struct tracer *tracer, enum word_kind kind, uint64_t now)
{
    struct frame *frame = tracer->top;
    uint16_t flags = frame_flags(frame);
    bool trie = session_builds_trie(tracer->session);
    if (unlikely(flags & FRAME_JUMPED_OUT))
        jump_withdraw(tracer);
    bool fired = unlikely(flags & FRAME_VALUES) && values_leave(tracer, frame, kind, now);
    if (!trie && !(flags & FRAME_HIDDEN))
        writer_exit(tracer, frame, kind, now);
    if (unlikely(flags & FRAME_ARGUMENT))
        values_drop_argument(tracer, frame);
    if (flags & FRAME_SIGNAL)
        tracer->stack->signal_depth = 0;
    signal_fence();
    tracer->top = frame - 1;
    signal_fence();
    if (trie && !(flags & FRAME_HIDDEN))
        trie_exit(tracer, frame, now);
    if (unlikely(flags & FRAME_TRIGGER))
        trigger_check(tracer, frame, now, fired);
    if (unlikely(flags & FRAME_CALLBACK) && jump_is_open(tracer))
        jump_publish(tracer, now);
}

void frames_end_call(struct tracer *tracer, enum word_kind kind, uint64_t now)
{
    bool linked;
    do {
        linked = frame_flags(tracer->top) & FRAME_LINKED;
        frames_pop(tracer, kind, now);
        kind = kind == WORD_TAIL ? WORD_EXIT : kind;
    } while (linked && frames_depth(tracer));
}

void frames_suspend(struct tracer *tracer, uint32_t depth, uint64_t now)
{
    if (jump_is_open(tracer))
        jump_withdraw(tracer);
    tracer->stack->depth = frames_depth(tracer);
    for (; frames_depth(tracer) > depth; tracer->top--) {
        struct frame *frame = tracer->top;
        uint16_t flags = frame_flags(frame);
        if (flags & FRAME_HIDDEN)
            continue;
        if (session_builds_trie(tracer->session)) {
            frame->earlier =
                (flags & FRAME_RESUMED ? frame->earlier : 0) + trie_suspend(tracer, frame, now);
        } else {
            writer_word(tracer, WORD_SUSPEND, frame_id(frame), now);
            frame->earlier = now - frame->start;
        }
        frame_mark(frame, FRAME_RESUMED);
    }
}

void frames_resume(struct tracer *tracer, uint64_t now)
{
    for (; frames_depth(tracer) < tracer->stack->depth; tracer->top++) {
        struct frame *frame = tracer->top + 1;
        if (frame_flags(frame) & FRAME_HIDDEN)
            continue;
        if (!session_builds_trie(tracer->session))
            writer_resume(tracer, frame, now);
        else if (!trie_resume(tracer, frame, now))
            frame_mark(frame, FRAME_LOST);
    }
}
