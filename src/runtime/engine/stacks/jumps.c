#include "runtime/engine/stacks/jumps.h"

#include "runtime/engine/frames.h"
#include "runtime/engine/objects.h"
#include "runtime/engine/stack.h"
#include "runtime/engine/thread.h"

// Changes the trie's flags for the top frame and those that end with it. Returns how many of them
// are in the recording.
static uint32_t flag_nodes(struct tracer *tracer, uint8_t set, uint8_t clear)
{
    uint32_t count = 0;
    for (const struct frame *frame = tracer->top; frame > tracer->stack->frames; frame--) {
        bool recorded = !(frame_flags(frame) & FRAME_HIDDEN);
        count += recorded;
        if (recorded && tracer->session->config.mode == ARENA_PROFILE)
            frame->node->flags = (frame->node->flags | set) & ~clear;
        if (!(frame_flags(frame) & FRAME_LINKED))
            break;
    }
    return count;
}

void jump_publish(struct tracer *tracer, uint64_t now)
{
    uint32_t calls = flag_nodes(tracer, NODE_JUMPED_OUT, 0);
    struct arena_buffer *buffer = tracer->buffer;
    tracer->limit = NULL;
    if (!buffer || !calls || calls > JUMP_CALLS_MASK)
        return;
    buffer->jump_id = frame_id(tracer->top);
    buffer->jump_place = (uint64_t)tracer->top->sp << JUMP_CALLS_BITS | calls;
    buffer->jump_return = ARCH_RETURNS_BY_STACK ? (uint32_t)tracer->top->return_address : 0;
    // Release: pairs with the recorder's load, which therefore sees the other two.
    atomic_store_explicit(&buffer->jump_time, now, memory_order_release);
}

static uint64_t published_time(const struct tracer *tracer)
{
    return tracer->buffer ? atomic_load_explicit(&tracer->buffer->jump_time, memory_order_relaxed)
                          : 0;
}

static void write_jump(struct tracer *tracer, uint64_t time)
{
    if (!session_builds_trie(tracer->session) && !(frame_flags(tracer->top) & FRAME_HIDDEN))
        writer_jump(tracer, time);
}

// Two to a set: with one, `free` and `realloc` would evict each other in some runs.
static void remember_untraced(struct tracer *tracer, uintptr_t target)
{
    uintptr_t *set = tracer->untraced[(uint32_t)target * UNTRACED_HASH >> (32 - UNTRACED_BITS)];
    set[1] = set[0] == target ? set[1] : set[0];
    set[0] = target;
}

void jump_begin(struct tracer *tracer, const struct probe *probe)
{
    if (probe->slot && probe->tail == TAIL_UNTRACED && !objects_trace(*probe->slot))
        remember_untraced(tracer, *probe->slot);
    if (tracer->jumps_end_calls) {
        frames_end_call(tracer, WORD_TAIL, probe->time);
        return;
    }
    if (probe->tail == TAIL_UNBOUND) {
        tracer->unbound = probe->slot;
        tracer->unbound_time = probe->time;
    } else {
        write_jump(tracer, probe->time);
    }
    frame_mark(tracer->top, FRAME_JUMPED_OUT);
    jump_publish(tracer, probe->time);
}

// The jump went through the lazy binder, which has since filled in the slot.
static bool arrives_through_binder(struct tracer *tracer, const struct probe *next)
{
    const uintptr_t *slot = tracer->unbound;
    const struct frame *top = tracer->top;
    // The slot is in the object that jumped, which may have been unloaded since.
    const struct object *object = objects_find(frame_id(top));
    return next->kind == SLED_ENTRY && top->sp == next->sp &&
           top->return_address == next->return_address && object && object->shared.loaded &&
           arch_traced_function(*slot) == probe_id(next);
}

void jump_withdraw(struct tracer *tracer)
{
    if (tracer->buffer)
        atomic_store_explicit(&tracer->buffer->jump_time, 0, memory_order_relaxed);
    flag_nodes(tracer, 0, NODE_JUMPED_OUT);
    tracer->limit = tracer->usual_limit;
    if (tracer->unbound)
        write_jump(tracer, tracer->unbound_time);
    tracer->unbound = NULL;
}

void jump_end(struct tracer *tracer, uint64_t now)
{
    uint64_t found = published_time(tracer);
    flag_nodes(tracer, NODE_BOUNDED, 0);
    frames_end_call(tracer, WORD_BOUNDED, found & JUMP_OVER ? MIN(found & ~JUMP_OVER, now) : now);
}

// The frame's return address can outlive it on the stack: the caller's next call may put arguments
// there first, or the caller may return too. So an entry also has to come from code that the jump
// could have led to.
static bool could_be_callback(const struct tracer *tracer, const struct probe *probe)
{
    const struct frame *top = tracer->top, *caller = top - 1;
    if (!objects_trace(probe->return_address))
        return probe_id(probe) != frame_id(top) || objects_trace(top->return_address);
    if (!objects_trace(top->return_address))
        return true;
    while (caller > tracer->stack->frames && frame_flags(caller + 1) & FRAME_LINKED)
        caller--;
    return caller > tracer->stack->frames &&
           arch_function_around(top->return_address) == frame_id(caller) &&
           arch_function_around(probe->return_address) != frame_id(caller);
}

static bool is_still_out(const struct tracer *tracer, const struct probe *probe)
{
    const struct frame *top = tracer->top;
    if (published_time(tracer) & JUMP_OVER || probe->sp == top->sp)
        return false;
    bool is_entry = probe->kind == SLED_ENTRY && probe->registers;
    if (is_entry && arch_interrupted_sp(probe->registers) > top->sp)
        return false;
    if (probe->sp < top->sp && stack_can_read(tracer, probe->sp, top->sp))
        return arch_frame_intact(top->sp, top->return_address) &&
               probe->return_address != tracer->fiber_return &&
               (probe->kind != SLED_ENTRY || could_be_callback(tracer, probe));
    // The event is that of a caller, of another fiber, or of a handler on the signal stack.
    if (probe->kind != SLED_ENTRY || probe->sp - top->sp < STACK_REACH)
        return false;
    struct signal_stack signal = signal_stack();
    return signal_stack_holds(signal, probe->sp) && !signal_stack_holds(signal, top->sp) &&
           (!thread_on_native_stack(tracer->thread, top->sp) ||
            arch_frame_intact(top->sp, top->return_address));
}

void jumps_settle(struct tracer *tracer, const struct probe *probe)
{
    if (tracer->unbound && arrives_through_binder(tracer, probe)) {
        tracer->unbound = NULL;
        jump_withdraw(tracer);
        tracer->top->flags ^= FRAME_JUMPED_OUT | FRAME_TAIL;
    }
    while (jump_is_open(tracer) && !is_still_out(tracer, probe))
        jump_end(tracer, probe->time);
}
