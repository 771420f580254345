// No hook tells us of a switch, so the stack of an event is inferred: it is the one with a frame at
// that very place; else the nearest above whose function made this call; else the nearest above,
// if it is near enough.
#include "runtime/engine/fibers.h"

#include "runtime/engine/frames.h"
#include "runtime/engine/stack.h"
#include "runtime/engine/stacks/copies.h"
#include "runtime/engine/thread.h"
#include "runtime/os/heap.h"

#define NO_MATCH UINT64_MAX
#define UNCONFIRMED (UINT64_C(1) << 56)

enum {
    // How far below a fiber's frame its callee may be. makecontext announces each new fiber, so
    // among those, distance proves nothing.
    NEAR = 8 << 10,
    FAR = 16 << 20,
};

// The suspended fibers are a treap, ordered by the address of their root.

static uintptr_t anchor(const struct stack *stack)
{
    return stack->frames[1].sp;
}

static uint64_t priority(const struct stack *stack)
{
    uint64_t mixed = (uintptr_t)stack * TRIE_KEY_MULTIPLIER;
    return (mixed ^ mixed >> 32) * TRIE_KEY_MULTIPLIER;
}

static bool before(const struct stack *a, const struct stack *b)
{
    return anchor(a) != anchor(b) ? anchor(a) < anchor(b) : a < b;
}

static struct stack *treap_insert(struct stack *root, struct stack *stack)
{
    struct stack **link = &root;
    while (*link && priority(*link) > priority(stack))
        link = before(stack, *link) ? &(*link)->left : &(*link)->right;
    struct stack *rest = *link, **left = &stack->left, **right = &stack->right;
    *link = stack;
    while (rest) {
        if (before(rest, stack)) {
            *left = rest;
            left = &rest->right;
            rest = *left;
        } else {
            *right = rest;
            right = &rest->left;
            rest = *right;
        }
    }
    *left = *right = NULL;
    return root;
}

static struct stack *treap_remove(struct stack *root, struct stack *stack)
{
    struct stack **link = &root;
    while (*link != stack)
        link = before(stack, *link) ? &(*link)->left : &(*link)->right;
    struct stack *left = stack->left, *right = stack->right;
    while (left && right) {
        if (priority(left) > priority(right)) {
            *link = left;
            link = &left->right;
            left = *link;
        } else {
            *link = right;
            link = &right->left;
            right = *link;
        }
    }
    *link = left ? left : right;
    return root;
}

// A forked child that finds `fibers_changing` set gives the whole treap up.
static void change(struct session *session, struct stack *(*how)(struct stack *, struct stack *),
                   struct stack *stack)
{
    session->fibers_changing = true;
    atomic_thread_fence(memory_order_release);
    session->fibers = how(session->fibers, stack);
    session->fibers_changing = false;
}

static struct stack *first_at_or_above(const struct session *session, uintptr_t sp)
{
    struct stack *found = NULL;
    for (struct stack *stack = session->fibers; stack;) {
        found = anchor(stack) >= sp ? stack : found;
        stack = anchor(stack) >= sp ? stack->left : stack->right;
    }
    return found;
}

void fiber_free(struct stack *stack)
{
    frames_free(stack);
    heap_give(stack, sizeof *stack);
}

void fibers_free(struct session *session)
{
    for (struct stack *stack; (stack = session->fibers);) {
        change(session, treap_remove, stack);
        fiber_free(stack);
    }
}

struct search {
    struct tracer *tracer;
    const struct probe *probe;
    uint32_t caller;
    bool native; // the event is within the thread's own stack, which may hold fibers too
};

// How well a stack fits the event; lower is better.
static uint64_t misfit(const struct search *search, const struct stack *stack)
{
    const struct tracer *tracer = search->tracer;
    uintptr_t sp = search->probe->sp;
    const struct frame *frame = stack == tracer->stack ? tracer->top : stack->frames + stack->depth;
    while (frame > stack->frames && frame->sp < sp)
        frame--;
    if (frame == stack->frames)
        return NO_MATCH;
    uint64_t distance = frame->sp - sp;
    bool called = frame_id(frame) == search->caller;
    if (stack == &tracer->native
            ? !search->native && distance > NEAR
            : distance > (called || stack->announced ? FAR : NEAR) ||
                  search->native != thread_on_native_stack(tracer->thread, frame->sp))
        return NO_MATCH;
    return !distance || called ? distance : distance + UNCONFIRMED;
}

// Lock held. The suspended fiber that the event may be on.
static struct stack *suspended_candidate(const struct search *search, bool starting)
{
    struct session *session = search->tracer->session;
    uintptr_t sp = search->probe->sp;
    struct stack *stack;
    while ((stack = first_at_or_above(session, sp))) {
        // One that never finished is dead once its memory has another use, unless it was copied.
        bool replaced = starting && anchor(stack) == sp;
        bool overwritten = search->native &&
                           thread_on_native_stack(search->tracer->thread, anchor(stack)) &&
                           !arch_frame_intact(anchor(stack), stack->frames[1].return_address);
        if (!replaced && !overwritten)
            break;
        change(session, treap_remove, stack);
        copies_keep(&search->tracer->copies, stack);
    }
    return stack;
}

static struct stack *new_fiber(bool announced)
{
    struct stack *stack = heap_take(sizeof *stack);
    if (!stack || !frames_prepare(stack)) {
        heap_give(stack, sizeof *stack);
        return NULL;
    }
    stack->announced = announced;
    return stack;
}

// Lock held. A suspended fiber that is chosen leaves the treap.
static struct stack *choose(const struct search *search)
{
    struct tracer *tracer = search->tracer;
    const struct probe *probe = search->probe;
    bool entry = probe->kind == SLED_ENTRY;
    bool starting = entry && probe->return_address == tracer->fiber_return;
    bool on_fiber = tracer->stack != &tracer->native;
    uintptr_t root = tracer->stack->frames[0].sp;
    struct stack *suspended = suspended_candidate(search, starting);
    if (starting)
        return on_fiber && frames_depth(tracer) && anchor(tracer->stack) == probe->sp
                   ? tracer->stack
                   : new_fiber(true);
    struct stack *candidates[] = {tracer->stack, &tracer->native, suspended}, *best = NULL;
    uint64_t least = NO_MATCH;
    for (size_t i = 0; i < COUNT_OF(candidates) && candidates[i]; i++) {
        uint64_t fit = misfit(search, candidates[i]);
        best = fit < least ? candidates[i] : best;
        least = MIN(fit, least);
    }
    if (best && best == suspended)
        change(tracer->session, treap_remove, suspended);
    if (best)
        return best;
    if (search->native)
        return &tracer->native;
    // Above every frame, yet close: the fiber's own root is not traced.
    if (on_fiber && probe->sp + NEAR > root && probe->sp < root + NEAR)
        return tracer->stack;
    return entry || tracer->copies.first ? new_fiber(false) : NULL;
}

// A fiber inside one of the thread's own frames can resume so near to that frame as to pass for
// its callee, so the fast path has to be more careful from now on.
static void note_embedded(struct tracer *tracer, uintptr_t sp)
{
    const struct frame *host = tracer->native.frames + tracer->native.depth;
    while (host > tracer->native.frames && host->sp <= sp)
        host--;
    if (host->sp > sp)
        tracer->reach = MIN(tracer->reach, host->sp - sp - 1);
    tracer->embedded_low = MIN(tracer->embedded_low, sp);
    tracer->embedded_high = MAX(tracer->embedded_high, sp);
}

static void put_away(struct tracer *tracer, struct stack *stack)
{
    if (!stack->depth) {
        fiber_free(stack);
        return;
    }
    if (thread_on_native_stack(tracer->thread, anchor(stack)))
        note_embedded(tracer, anchor(stack));
    change(tracer->session, treap_insert, stack);
}

COLD bool fibers_follow(struct tracer *tracer, const struct probe *probe)
{
    struct search search = {tracer, probe, 0, thread_on_native_stack(tracer->thread, probe->sp)};
    bool no_fibers = tracer->stack == &tracer->native && !tracer->session->fibers;
    if (no_fibers && search.native && probe->return_address != tracer->fiber_return)
        return true;
    if (probe->kind == SLED_ENTRY)
        search.caller = arch_function_around(probe->return_address);

    struct stack *old = tracer->stack, *next;
    {
        HOLD_LOCK();
        next = choose(&search);
    }
    if (!next || next == old)
        return next;
    frames_suspend(tracer, 0, probe->time);
    {
        HOLD_LOCK();
        frames_select(tracer, next, tracer->session);
        if (old != &tracer->native)
            put_away(tracer, old);
    }
    frames_resume(tracer, probe->time);
    return true;
}
