#include "runtime/engine/stack.h"

#include <signal.h>

#include "runtime/engine/fibers.h"
#include "runtime/engine/frames.h"
#include "runtime/engine/objects.h"
#include "runtime/engine/sites/counters.h"
#include "runtime/engine/spans/frames.h"
#include "runtime/engine/stacks/copies.h"
#include "runtime/engine/stacks/jumps.h"
#include "runtime/engine/stacks/segments.h"
#include "runtime/engine/thread.h"

enum place { ON_STACK, ON_SIGNAL_STACK, ELSEWHERE };

struct signal_stack signal_stack(void)
{
    stack_t stack = {.ss_flags = SS_DISABLE};
    sys(SYS_sigaltstack, 0, &stack);
    uintptr_t low = (uintptr_t)stack.ss_sp;
    return stack.ss_flags & SS_DISABLE ? (struct signal_stack){0}
                                       : (struct signal_stack){low, low + stack.ss_size};
}

bool stack_reset(struct tracer *tracer, const struct session *session)
{
    if (tracer->stack && tracer->stack != &tracer->native)
        fiber_free(tracer->stack);
    tracer->stack = NULL;
    copies_reset(&tracer->copies);
    if (!frames_prepare(&tracer->native))
        return false;
    frames_select(tracer, &tracer->native, session);
    tracer->reach = STACK_REACH;
    tracer->fiber_return = arch_fiber_return();
    tracer->embedded_low = UINTPTR_MAX;
    tracer->embedded_high = 0;
    tracer->unbound = NULL;
    tracer->jumps_end_calls = session->traits->xray_conventions;
    return true;
}

// Whether the event is on the current stack beyond doubt, with no system call and no search.
static bool plainly_here(const struct tracer *tracer, const struct probe *probe)
{
    const struct frame *base = tracer->stack->frames, *frame = tracer->top;
    if (probe->kind == SLED_ENTRY && probe->return_address == tracer->fiber_return)
        return false;
    while (frame > base && frame->sp < probe->sp)
        frame--;
    // After a longjmp or a throw, the next call mostly lands where the first abandoned one was.
    if (frame > base && frame->sp == probe->sp)
        return true;
    if (frame != tracer->top)
        return false;
    if (tracer->stack != &tracer->native)
        return frame->sp - probe->sp <= tracer->reach;
    uintptr_t above = frame > base ? frame->sp : UINTPTR_MAX;
    return thread_on_native_stack(tracer->thread, probe->sp) &&
           (above < tracer->embedded_low || probe->sp > tracer->embedded_high);
}

// Makes the event's stack the current one. A handler on the alternate signal stack, which may lie
// anywhere, even inside main's frame, goes on top of the frames that it interrupted.
static enum place find_machine_stack(struct tracer *tracer, const struct probe *probe)
{
    struct stack *stack = tracer->stack;
    if (unlikely(stack->signal_depth)) {
        if (signal_stack_holds(stack->signal, probe->sp))
            return ON_SIGNAL_STACK;
        while (stack->signal_depth && frames_depth(tracer))
            frames_pop(tracer, WORD_UNWOUND, probe->time);
        stack->signal_depth = 0;
    }
    if (likely(plainly_here(tracer, probe)))
        return ON_STACK;
    stack->signal = signal_stack();
    if (signal_stack_holds(stack->signal, probe->sp))
        return ON_SIGNAL_STACK;
    if (!fibers_follow(tracer, probe))
        return ELSEWHERE;
    if (tracer->stack != stack && control.counters_used)
        stack_end_untimed(tracer, probe->time);
    return ON_STACK;
}

static enum place find_stack(struct tracer *tracer, const struct probe *probe)
{
    enum place place = find_machine_stack(tracer, probe);
    if (place == ON_STACK && !tracer->session->traits->xray_conventions && !probe_is_span(probe))
        copies_follow(tracer, probe);
    return place;
}

// The frames up to this one are on another machine stack than the event, so it says nothing of
// them.
static const struct frame *floor_frame(const struct tracer *tracer, enum place place)
{
    const struct stack *stack = tracer->stack;
    if (place == ON_STACK)
        return stack->frames;
    return stack->signal_depth ? stack->frames + stack->signal_depth - 1 : tracer->top;
}

bool stack_can_read(const struct tracer *tracer, uintptr_t sp, uintptr_t above)
{
    return above - sp <= STACK_REACH || (thread_on_native_stack(tracer->thread, sp) &&
                                         thread_on_native_stack(tracer->thread, above));
}

bool stack_abandoned(const struct tracer *tracer, const struct frame *frame, uintptr_t sp)
{
    return frame->sp <= sp || (frame->return_address && stack_can_read(tracer, sp, frame->sp) &&
                               !arch_frame_intact(frame->sp, frame->return_address));
}

static bool arrives_by_jump(const struct tracer *tracer, const struct probe *probe)
{
    const struct frame *top = tracer->top;
    return frame_flags(top) & FRAME_TAIL && top->sp == probe->sp &&
           top->return_address == probe->return_address;
}

void stack_enter(struct tracer *tracer, const struct probe *probe)
{
    if (unlikely(jump_is_open(tracer)))
        jumps_settle(tracer, probe);
    if (arrives_by_jump(tracer, probe)) {
        frames_push(tracer, probe, FRAME_LINKED);
        return;
    }
    if (unlikely(segments_in_use(tracer, probe))) {
        segments_unwind(tracer, probe);
        frames_push(tracer, probe, 0);
        return;
    }
    enum place place = find_stack(tracer, probe);
    if (place == ELSEWHERE) {
        tracer_lose(tracer, 2);
        return;
    }
    const struct frame *floor = floor_frame(tracer, place);
    while (tracer->top > floor && stack_abandoned(tracer, tracer->top, probe->sp))
        frames_pop(tracer, WORD_UNWOUND, probe->time);
    bool first_of_handler = place == ON_SIGNAL_STACK && !tracer->stack->signal_depth;
    frames_push(tracer, probe, first_of_handler ? FRAME_SIGNAL : 0);
}

static bool is_leaving(const struct frame *frame, const struct probe *probe)
{
    return frame->sp == probe->sp && frame_id(frame) == probe_id(probe);
}

// Ends the frames that the event shows to be gone, and returns whether its own is then on top. It
// has none if it was entered before the session began, or while its sled was off.
static bool unwind_to(struct tracer *tracer, const struct frame *floor, const struct probe *probe)
{
    while (tracer->top > floor && tracer->top->sp <= probe->sp && !is_leaving(tracer->top, probe))
        frames_pop(tracer, WORD_UNWOUND, probe->time);
    return tracer->top > floor && is_leaving(tracer->top, probe);
}

static void leave_top(struct tracer *tracer, const struct probe *probe)
{
    struct frame *top = tracer->top;
    if (probe->kind == SLED_EXIT) {
        frames_end_call(tracer, WORD_EXIT, probe->time);
    } else if (probe->tail != TAIL_TRACED || tracer->jumps_end_calls) {
        jump_begin(tracer, probe);
    } else if (frame_flags(top) && top->links >= MAX_TAIL_LINKS) {
        // The chain folds: the next link takes this one's place.
        frames_pop(tracer, WORD_EXIT, probe->time);
    } else {
        frame_mark(top, FRAME_TAIL);
    }
}

// A span ends by a call, which shows what is left of the stack as an entry does.
static void leave_span(struct tracer *tracer, const struct probe *probe)
{
    enum place place = find_stack(tracer, probe);
    if (place == ELSEWHERE)
        return;
    const struct frame *floor = floor_frame(tracer, place);
    while (tracer->top > floor && stack_abandoned(tracer, tracer->top, probe->sp))
        frames_pop(tracer, WORD_UNWOUND, probe->time);
    span_close(tracer, floor, probe);
}

void stack_leave(struct tracer *tracer, const struct probe *probe)
{
    if (unlikely(jump_is_open(tracer)))
        jumps_settle(tracer, probe);
    if (unlikely(probe_is_span(probe))) {
        leave_span(tracer, probe);
        return;
    }
    if (unlikely(segments_in_use(tracer, probe))) {
        if (!segments_unwind(tracer, probe))
            return;
    } else if (!is_leaving(tracer->top, probe) || unlikely(tracer->copies.proven)) {
        enum place place = find_stack(tracer, probe);
        if (place == ELSEWHERE || !unwind_to(tracer, floor_frame(tracer, place), probe)) {
            if (tracer->session->traits->xray_conventions && !session_builds_trie(tracer->session))
                writer_word(tracer, probe->kind == SLED_EXIT ? WORD_EXIT : WORD_TAIL,
                            probe_id(probe), probe->time);
            return;
        }
    }
    leave_top(tracer, probe);
}

void stack_replay(struct tracer *tracer, const struct probe *probes, size_t count)
{
    uint32_t depth = frames_depth(tracer);
    struct probe probe = {0};
    for (size_t i = 0; i < count; i++) {
        probe = probes[i];
        if (probe.withheld & tracer->session->traits->wants)
            continue;
        probe.tail = probe.tail == TAIL_UNBOUND ? TAIL_UNTRACED : probe.tail;
        probe.slot = NULL;
        if (frames_depth(tracer) > depth && jump_is_open(tracer))
            jump_end(tracer, probe.time);
        if (probe_is_counted(&probe, tracer)) {
            counters_add(tracer, probe_id(&probe));
        } else if (probe.kind == SLED_ENTRY) {
            bool linked = frames_depth(tracer) > depth && arrives_by_jump(tracer, &probe);
            while (!linked && frames_depth(tracer) > depth && tracer->top->sp == probe.sp)
                frames_pop(tracer, WORD_UNWOUND, probe.time);
            frames_push(tracer, &probe, FRAME_REPLAYED | (linked ? FRAME_LINKED : 0));
        } else if (probe.kind >= SLED_CUSTOM_EVENT) {
            tracer_lose(tracer, 1); // its payload is gone
        } else if (probe_is_span(&probe)) {
            span_close(tracer, tracer->stack->frames + depth, &probe);
        } else if (unwind_to(tracer, tracer->stack->frames + depth, &probe)) {
            leave_top(tracer, &probe);
        }
    }
    if (frames_depth(tracer) > depth && jump_is_open(tracer))
        jump_end(tracer, probe.time);
    while (frames_depth(tracer) > depth)
        frames_pop(tracer, WORD_UNWOUND, probe.time);
}

void stack_inherit(struct tracer *tracer, uint64_t now)
{
    // The child's time up to its first event belongs to these frames too.
    if (now && page.forked_at && tracer->session->config.clock == process.clock)
        now = tracer->forked_at = MIN(page.forked_at, now);
    struct stack *stacks[] = {tracer->stack, &tracer->native};
    tracer->stack->depth = frames_depth(tracer);
    for (size_t i = 0; i < COUNT_OF(stacks); i++) {
        for (struct frame *frame = stacks[i]->frames + stacks[i]->depth; frame > stacks[i]->frames;
             frame--) {
            frame_mark(frame, FRAME_RESUMED | FRAME_INHERITED);
            frame->earlier = 0;
        }
    }
    frames_select(tracer, tracer->stack, tracer->session);
    frames_resume(tracer, now);
    tracer->unbound_time = now;
}

// Whether the frame's exit probe has been off since it began. If so, sets when it was last timed.
static bool lost_its_exit(const struct tracer *tracer, const struct frame *frame, uint64_t *end)
{
    const struct object *object = objects_find(frame_id(frame));
    if (!object || !object_state(object, frame_id(frame))->counter ||
        frame_flags(frame) & FRAME_JUMPED_OUT)
        return false;
    uint64_t untimed_at = object_state(object, frame_id(frame))->untimed_at;
    uint64_t start = frame_flags(frame) & FRAME_HIDDEN      ? *end
                     : session_builds_trie(tracer->session) ? frame->node->start
                                                            : frame->start;
    bool since = start && start <= untimed_at && untimed_at <= *end;
    *end = since ? untimed_at : MIN(start, *end);
    return since || object_read_flags(object, frame_id(frame)) & FUNCTION_COUNTED;
}

void stack_end_untimed(struct tracer *tracer, uint64_t now)
{
    if (tracer->session->traits->wants != FUNCTION_RECORDED)
        return;
    // From the top, until a frame is found that will end by itself.
    uint64_t latest = 0;
    for (uint64_t end = now; frames_depth(tracer) && lost_its_exit(tracer, tracer->top, &end);
         end = now) {
        frame_mark(tracer->top, FRAME_CUT);
        latest = MAX(latest, end);
        frames_end_call(tracer, WORD_UNWOUND, latest);
    }
    for (struct frame *frame = tracer->stack->frames + 1; frame < tracer->top; frame++) {
        if (lost_its_exit(tracer, frame, &(uint64_t){now})) {
            frame_mark(frame, FRAME_CUT);
            frame_mark(frame + 1, FRAME_LINKED);
        }
    }
}

void stack_end_all(struct tracer *tracer, uint64_t now)
{
    if (jump_is_open(tracer))
        jump_end(tracer, now);
    while (frames_depth(tracer))
        frames_pop(tracer, WORD_UNWOUND, now);
}

COLD void stack_discount_stall(struct tracer *tracer, uint64_t now)
{
    uint64_t stall = tracer->stall;
    bool trie = session_builds_trie(tracer->session);
    tracer->stall = 0;
    if (tracer->session->config.mode == ARENA_COUNT)
        return;
    if (!trie && !writer_stall(tracer, stall, now))
        return;
    for (struct frame *frame = tracer->top; frame > tracer->stack->frames; frame--) {
        if (frame_flags(frame) & FRAME_HIDDEN)
            continue;
        uint64_t *start = trie ? &frame->node->start : &frame->start;
        trie_store(start, MIN(*start + stall, now));
    }
}
