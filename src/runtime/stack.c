#include "runtime/stack.h"

#include <signal.h>

#include "runtime/api/api.h"
#include "runtime/fibers.h"
#include "runtime/frames.h"
#include "runtime/objects.h"
#include "runtime/thread.h"

enum place { ON_STACK, ON_SIGNAL_STACK, ELSEWHERE };

struct signal_stack signal_stack(void)
{
    stack_t stack = {.ss_flags = SS_DISABLE};
    sys(SYS_sigaltstack, 0, &stack);
    uintptr_t low = (uintptr_t)stack.ss_sp;
    return stack.ss_flags & SS_DISABLE ? (struct signal_stack){0}
                                       : (struct signal_stack){low, low + stack.ss_size};
}

bool stack_reset(struct lane *lane, const struct session *session)
{
    if (lane->stack && lane->stack != &lane->native)
        fiber_free(lane->stack);
    lane->stack = NULL;
    if (!frames_prepare(&lane->native))
        return false;
    frames_select(lane, &lane->native, session);
    lane->reach = STACK_REACH;
    lane->fiber_return = arch_fiber_return();
    lane->embedded_low = UINTPTR_MAX;
    lane->embedded_high = 0;
    lane->unbound = NULL;
    lane->jumps_end_calls = session->traits->xray_conventions;
    return true;
}

// Whether the event is on the current stack beyond doubt, with no system call and no search.
static bool plainly_here(const struct lane *lane, const struct probe *probe)
{
    const struct frame *base = lane->stack->frames, *frame = lane->top;
    if (probe->kind == SLED_ENTRY && probe->return_address == lane->fiber_return)
        return false;
    while (frame > base && frame->sp < probe->sp)
        frame--;
    // After a longjmp or a throw, the next call mostly lands where the first abandoned one was.
    if (frame > base && frame->sp == probe->sp)
        return true;
    if (frame != lane->top)
        return false;
    if (lane->stack != &lane->native)
        return frame->sp - probe->sp <= lane->reach;
    uintptr_t above = frame > base ? frame->sp : UINTPTR_MAX;
    return thread_on_native_stack(lane->thread, probe->sp) &&
           (above < lane->embedded_low || probe->sp > lane->embedded_high);
}

// Makes the event's stack the current one. A handler on the alternate signal stack, which may lie
// anywhere, even inside main's frame, goes on top of the frames that it interrupted.
static enum place find_stack(struct lane *lane, const struct probe *probe)
{
    struct stack *stack = lane->stack;
    if (unlikely(stack->signal_depth)) {
        if (signal_stack_holds(stack->signal, probe->sp))
            return ON_SIGNAL_STACK;
        while (stack->signal_depth && frames_depth(lane))
            frames_pop(lane, WORD_UNWOUND, probe->time);
        stack->signal_depth = 0;
    }
    if (likely(plainly_here(lane, probe)))
        return ON_STACK;
    stack->signal = signal_stack();
    if (signal_stack_holds(stack->signal, probe->sp))
        return ON_SIGNAL_STACK;
    if (!fibers_follow(lane, probe))
        return ELSEWHERE;
    if (lane->stack != stack && control.mute_count)
        stack_end_muted(lane, probe->time);
    return ON_STACK;
}

// The frames up to this one are on another machine stack than the event, so it says nothing of
// them.
static const struct frame *floor_frame(const struct lane *lane, enum place place)
{
    const struct stack *stack = lane->stack;
    if (place == ON_STACK)
        return stack->frames;
    return stack->signal_depth ? stack->frames + stack->signal_depth - 1 : lane->top;
}

static bool abandoned(const struct lane *lane, const struct frame *frame, uintptr_t sp)
{
    if (frame->sp <= sp)
        return true;
    bool readable =
        frame->sp - sp <= STACK_REACH || (thread_on_native_stack(lane->thread, sp) &&
                                          thread_on_native_stack(lane->thread, frame->sp));
    return readable && frame->return_address &&
           !arch_frame_intact(frame->sp, frame->return_address);
}

static bool arrives_by_jump(const struct lane *lane, const struct probe *probe)
{
    const struct frame *top = lane->top;
    return frame_flags(top) & FRAME_TAIL && top->sp == probe->sp &&
           top->return_address == probe->return_address;
}

void stack_settle_unbound(struct lane *lane, const struct probe *next)
{
    const uintptr_t *slot = lane->unbound;
    if (!slot)
        return;
    lane->unbound = NULL;
    // The slot is in the object that jumped, which may have been unloaded since.
    const struct object *object = objects_find(frame_id(lane->top));
    bool arrived = next && next->kind == SLED_ENTRY && arrives_by_jump(lane, next) && object &&
                   object->shared.loaded && arch_traced_function(*slot) == probe_id(next);
    if (!arrived && frames_depth(lane))
        frames_end_call(lane, WORD_TAIL, lane->unbound_time);
}

void stack_enter(struct lane *lane, const struct probe *probe)
{
    if (unlikely(lane->unbound))
        stack_settle_unbound(lane, probe);
    if (arrives_by_jump(lane, probe)) {
        frames_push(lane, probe, FRAME_LINKED);
        return;
    }
    enum place place = find_stack(lane, probe);
    if (place == ELSEWHERE) {
        lane_lose(lane, 2);
        return;
    }
    const struct frame *floor = floor_frame(lane, place);
    while (lane->top > floor && abandoned(lane, lane->top, probe->sp))
        frames_pop(lane, WORD_UNWOUND, probe->time);
    bool first_of_handler = place == ON_SIGNAL_STACK && !lane->stack->signal_depth;
    frames_push(lane, probe, first_of_handler ? FRAME_SIGNAL : 0);
}

static bool is_leaving(const struct frame *frame, const struct probe *probe)
{
    return frame->sp == probe->sp && frame_id(frame) == probe_id(probe);
}

// Ends the frames that the event shows to be gone, and returns whether its own is then on top. It
// has none if it was entered before the session began, or while its sled was off.
static bool unwind_to(struct lane *lane, const struct frame *floor, const struct probe *probe)
{
    while (lane->top > floor && lane->top->sp <= probe->sp && !is_leaving(lane->top, probe))
        frames_pop(lane, WORD_UNWOUND, probe->time);
    return lane->top > floor && is_leaving(lane->top, probe);
}

static void leave_top(struct lane *lane, const struct probe *probe)
{
    struct frame *top = lane->top;
    if (probe->kind == SLED_EXIT) {
        frames_end_call(lane, WORD_EXIT, probe->time);
    } else if (probe->tail == TAIL_UNTRACED || lane->jumps_end_calls) {
        frames_end_call(lane, WORD_TAIL, probe->time);
    } else if (frame_flags(top) && top->links >= MAX_TAIL_LINKS) {
        // The chain folds: the next link takes this one's place.
        frames_pop(lane, WORD_EXIT, probe->time);
    } else {
        frame_mark(top, FRAME_TAIL);
    }
}

// A span ends by a call, which shows what is left of the stack as an entry does.
static void leave_span(struct lane *lane, const struct probe *probe)
{
    enum place place = find_stack(lane, probe);
    if (place == ELSEWHERE)
        return;
    const struct frame *floor = floor_frame(lane, place);
    while (lane->top > floor && abandoned(lane, lane->top, probe->sp))
        frames_pop(lane, WORD_UNWOUND, probe->time);
    span_close(lane, floor, probe);
}

static void note_jump_slot(struct lane *lane, const struct probe *probe)
{
    uintptr_t target = *probe->slot;
    if (probe->tail == TAIL_UNBOUND && frame_flags(lane->top) & FRAME_TAIL) {
        lane->unbound = probe->slot;
        lane->unbound_time = probe->time;
    } else if (probe->tail == TAIL_UNTRACED && !objects_hold(target, 1)) {
        // Two to a set: with one, `free` and `realloc` would evict each other in some runs.
        uintptr_t *set = lane->untraced[(uint32_t)target * UNTRACED_HASH >> (32 - UNTRACED_BITS)];
        set[1] = set[0] == target ? set[1] : set[0];
        set[0] = target;
    }
}

void stack_leave(struct lane *lane, const struct probe *probe)
{
    if (unlikely(lane->unbound))
        stack_settle_unbound(lane, probe);
    if (unlikely(probe_is_span(probe))) {
        leave_span(lane, probe);
        return;
    }
    if (!is_leaving(lane->top, probe)) {
        enum place place = find_stack(lane, probe);
        if (place == ELSEWHERE || !unwind_to(lane, floor_frame(lane, place), probe)) {
            if (lane->session->traits->xray_conventions && !session_builds_trie(lane->session))
                writer_word(lane, probe->kind == SLED_EXIT ? WORD_EXIT : WORD_TAIL, probe_id(probe),
                            probe->time);
            return;
        }
    }
    leave_top(lane, probe);
    if (probe->kind == SLED_TAIL && probe->slot)
        note_jump_slot(lane, probe);
}

void stack_replay(struct lane *lane, const struct probe *probes, size_t count)
{
    uint32_t depth = frames_depth(lane);
    struct probe probe = {0};
    for (size_t i = 0; i < count; i++) {
        probe = probes[i];
        if (probe.withheld & lane->session->traits->wants)
            continue;
        probe.tail = probe.tail == TAIL_UNBOUND ? TAIL_UNTRACED : probe.tail;
        if (probe.kind == SLED_ENTRY) {
            bool linked = frames_depth(lane) > depth && arrives_by_jump(lane, &probe);
            while (!linked && frames_depth(lane) > depth && lane->top->sp == probe.sp)
                frames_pop(lane, WORD_UNWOUND, probe.time);
            frames_push(lane, &probe, FRAME_REPLAYED | (linked ? FRAME_LINKED : 0));
        } else if (probe.kind >= SLED_CUSTOM_EVENT) {
            lane_lose(lane, 1); // its payload is gone
        } else if (probe_is_span(&probe)) {
            span_close(lane, lane->stack->frames + depth, &probe);
        } else if (unwind_to(lane, lane->stack->frames + depth, &probe)) {
            leave_top(lane, &probe);
        }
    }
    while (frames_depth(lane) > depth)
        frames_pop(lane, WORD_UNWOUND, probe.time);
}

void stack_inherit(struct lane *lane, uint64_t now)
{
    struct stack *stacks[] = {lane->stack, &lane->native};
    lane->stack->depth = frames_depth(lane);
    for (size_t i = 0; i < COUNT_OF(stacks); i++) {
        for (struct frame *frame = stacks[i]->frames + stacks[i]->depth; frame > stacks[i]->frames;
             frame--) {
            frame_mark(frame, FRAME_RESUMED | FRAME_INHERITED);
            frame->earlier = 0;
        }
    }
    frames_select(lane, lane->stack, lane->session);
    frames_resume(lane, now);
    lane->unbound_time = now;
}

void stack_end_muted(struct lane *lane, uint64_t now)
{
    if (!frames_depth(lane) || lane->session->traits->wants != FUNCTION_RECORDED)
        return;
    for (struct frame *frame = lane->stack->frames + 1; frame < lane->top; frame++)
        if (objects_flags(frame_id(frame)) & FUNCTION_MUTED)
            frame_mark(frame + 1, FRAME_LINKED);
    uint16_t flags = objects_flags(frame_id(lane->top));
    if (flags & FUNCTION_MUTED) {
        lane->unbound = NULL;
        frames_end_call(lane, WORD_UNWOUND,
                        MIN(now, control.mute_times[flags >> FUNCTION_INDEX_SHIFT]));
    }
}

void stack_end_all(struct lane *lane, uint64_t now)
{
    stack_settle_unbound(lane, NULL);
    while (frames_depth(lane))
        frames_pop(lane, WORD_UNWOUND, now);
}

COLD void stack_discount_stall(struct lane *lane, uint64_t now)
{
    uint64_t stall = lane->stall;
    bool trie = session_builds_trie(lane->session);
    lane->stall = 0;
    if (lane->session->config.mode == ARENA_COUNT)
        return;
    if (!trie && !writer_stall(lane, stall, now))
        return;
    for (struct frame *frame = lane->top; frame > lane->stack->frames; frame--) {
        if (frame_flags(frame) & FRAME_HIDDEN)
            continue;
        uint64_t *start = trie ? &frame->node->start : &frame->start;
        trie_store(start, MIN(*start + stall, now));
    }
}
