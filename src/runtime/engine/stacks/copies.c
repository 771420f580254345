#include "runtime/engine/stacks/copies.h"

#include "runtime/engine/fibers.h"
#include "runtime/engine/frames.h"
#include "runtime/engine/objects.h"
#include "runtime/engine/stack.h"
#include "runtime/os/heap.h"
#include "runtime/os/text.h"

enum {
    PATIENCE = 1024,
    // The oldest copies go beyond these numbers, since most will never be resumed.
    MOST_UNPROVEN = 256,
    MOST_PROVEN = 1 << 17,
    // A proof is given up once this many copies have been tried, with none put back.
    MOST_TRIES = 32 * MOST_PROVEN,
};

// The copies are a queue, linked by `right`, since coroutines mostly resume in turn.
static struct stack *unlink_copy(struct copies *copies, struct stack *before)
{
    struct stack **link = before ? &before->right : &copies->first, *copy = *link;
    *link = copy->right;
    copies->last = copies->last == copy ? before : copies->last;
    copies->count--;
    return copy;
}

void copies_reset(struct copies *copies)
{
    while (copies->first)
        fiber_free(unlink_copy(copies, NULL));
    *copies = (struct copies){.patience = PATIENCE};
}

void copies_keep(struct copies *copies, struct stack *stack)
{
    stack->right = NULL;
    *(copies->last ? &copies->last->right : &copies->first) = stack;
    copies->last = stack;
    if (++copies->count > (copies->proven ? MOST_PROVEN : MOST_UNPROVEN))
        fiber_free(unlink_copy(copies, NULL));
}

// Whether the frame is that of the event, or could be one of its callers.
static bool is_live(const struct tracer *tracer, const struct frame *frame,
                    const struct probe *probe)
{
    if (probe->kind != SLED_ENTRY && frame->sp == probe->sp)
        return frame->return_address == probe->return_address;
    return !stack_abandoned(tracer, frame, probe->sp);
}

static uint32_t live_depth(const struct tracer *tracer, const struct probe *probe)
{
    const struct frame *base = tracer->stack->frames, *frame = tracer->top;
    while (frame > base && !is_live(tracer, frame, probe))
        frame--;
    // Two coroutines may differ in their outer frames alone.
    for (const struct frame *outer = frame; tracer->copies.proven && outer > base; outer--)
        frame = is_live(tracer, outer, probe) ? frame : outer - 1;
    return (uint32_t)(frame - base);
}

// `function` is the one that the event is in: for an entry, its caller.
static bool fits(const struct tracer *tracer, const struct stack *copy, const struct probe *probe,
                 uint32_t function)
{
    const struct frame *frame = copy->frames + copy->depth;
    if (frame_id(frame) != function ||
        (probe->kind == SLED_ENTRY ? !stack_can_read(tracer, probe->sp, frame->sp)
                                   : frame->sp != probe->sp))
        return false;
    while (frame > copy->frames && is_live(tracer, frame, probe))
        frame--;
    return frame == copy->frames;
}

// A function that has been counted can be running with no frame. If it was reached along the same
// path before a longjmp, the return addresses of that time are on the stack again.
static bool may_lack_frame(uint32_t function)
{
    const struct object *object = objects_find(function);
    return !object || object_state(object, function)->counter;
}

static struct stack *take_fitting(struct tracer *tracer, const struct probe *probe,
                                  uint32_t function)
{
    struct copies *copies = &tracer->copies;
    if (!copies->first || (!copies->proven && may_lack_frame(function)))
        return NULL;
    for (struct stack *copy = copies->first, *before = NULL; copy;
         before = copy, copy = copy->right) {
        if (fits(tracer, copy, probe, function)) {
            HOLD_LOCK();
            copies->tries = 0;
            return unlink_copy(copies, before);
        }
    }
    copies->tries += copies->count;
    if (copies->tries > MOST_TRIES) {
        HOLD_LOCK();
        copies_reset(copies);
    }
    return NULL;
}

// Takes the frames beyond `depth` off the stack, and keeps them.
static void set_aside(struct tracer *tracer, uint32_t depth, uint64_t now)
{
    uint32_t count = frames_depth(tracer) - depth;
    if (tracer->copies.proven)
        frames_suspend(tracer, depth, now);
    while (frames_depth(tracer) > depth) {
        frames_pop(tracer, WORD_UNWOUND, now);
        // The call has been given an end, so what may follow is no whole call.
        frame_mark(tracer->top + 1, FRAME_RESUMED | FRAME_INHERITED);
        tracer->top[1].earlier = 0;
    }
    HOLD_LOCK();
    struct stack *copy = heap_take(sizeof *copy);
    struct frame *frames = copy ? heap_take((count + 1) * sizeof *frames) : NULL;
    if (!frames) {
        heap_give(copy, sizeof *copy);
        return;
    }
    memcpy(frames + 1, tracer->top + 1, count * sizeof *frames);
    *copy = (struct stack){.frames = frames, .capacity = count + 1, .depth = count};
    copies_keep(&tracer->copies, copy);
}

static void put_back(struct tracer *tracer, struct stack *copy, uint64_t now)
{
    uint32_t depth = frames_depth(tracer) + copy->depth;
    if (frames_reserve(tracer, depth)) {
        memcpy(tracer->top + 1, copy->frames + 1, copy->depth * sizeof *copy->frames);
        tracer->stack->depth = depth;
        frames_resume(tracer, now);
    }
    HOLD_LOCK();
    fiber_free(copy);
}

COLD void copies_follow(struct tracer *tracer, const struct probe *probe)
{
    struct copies *copies = &tracer->copies;
    uint32_t depth = live_depth(tracer, probe);
    const struct frame *frames = tracer->stack->frames;
    struct stack *copy = NULL;
    if (probe->kind != SLED_ENTRY) {
        bool has_frame =
            frames[depth].sp == probe->sp && frame_id(&frames[depth]) == probe_id(probe);
        copy = has_frame ? NULL : take_fitting(tracer, probe, probe_id(probe));
        // An exit with no frame is reason to look again.
        copies->patience = has_frame ? copies->patience : PATIENCE;
    } else if (copies_watched(copies)) {
        uint32_t caller = arch_function_around(probe->return_address);
        copy = !caller || caller == frame_id(&frames[depth]) ? NULL
                                                             : take_fitting(tracer, probe, caller);
    }
    copies->proven |= copy != NULL;
    if (!copies->proven && !copies->patience)
        return;
    copies->patience -= copies->patience && copies->first;
    while (copy && depth && frames[depth].sp <= copy->frames[1].sp)
        depth--;
    if (depth < frames_depth(tracer))
        set_aside(tracer, depth, probe->time);
    if (copy)
        put_back(tracer, copy, probe->time);
}
