// A run of a segment's plain events, for a reader that takes them straight from their columns. That
// saves storing each event, and a second unpredictable branch on its kind.
//
// Plain events are entries, and exits of calls that ended. A JUMP among them is skipped.
#pragma once

#include "trace/native/input.h"

struct trace_run {
    const uint8_t *ops, *deltas;
    size_t at, count;
    struct cursor *operands;
    uint64_t ticks, end, multiplier;
    uint32_t op_limit;
    // The functions of the open frames, with room for `count - at` more. The reader brings these up
    // to date before it returns.
    uint32_t *stack;
    size_t depth;
};

// For an event that has operands: adds the rest of a long delta to `*ticks`, and takes them if it
// is an entry or an exit before `limit`, or a JUMP. Returns whether it did.
static __attribute__((noinline, unused)) bool run_take_operands(const struct trace_run *run,
                                                                size_t at, uint32_t op,
                                                                uint64_t limit, uint64_t *ticks)
{
    struct cursor rest = *run->operands;
    if (run->deltas[at] == DELTA_LONG)
        *ticks = MIN(*ticks + cursor_bounded(&rest, run->end), run->end);
    if (op == OP_DATA &&
        (cursor_varint(&rest) != DATA_JUMP || cursor_varint(&rest) || cursor_varint(&rest)))
        return false;
    if (rest.failed || ticks_scale(*ticks, run->multiplier) >= limit)
        return false;
    *run->operands = rest;
    return true;
}

// Moves `*ticks` on to the event, and sets its `*time`, unless the run ends before it.
__attribute__((always_inline)) static inline bool run_step(const struct trace_run *run, size_t at,
                                                           uint8_t delta, uint32_t op,
                                                           uint64_t multiplier, uint64_t limit,
                                                           uint64_t *ticks, uint64_t *time)
{
    uint64_t next = *ticks + delta;
    if (unlikely(delta == DELTA_LONG || op == OP_DATA)) {
        uint64_t later = next;
        if (!run_take_operands(run, at, op, limit, &later))
            return false;
        next = later;
    }
    *time = ticks_scale(next, multiplier);
    if (unlikely(*time >= limit))
        return false;
    *ticks = next;
    return true;
}

// Gives `enter` and `leave` the events that come before `until`, with their times in nanoseconds.
// The run ends at an exit for which `may_leave` is false.
__attribute__((always_inline)) static inline void
run_read(struct trace_run *run, uint64_t until, void *state,
         void (*enter)(void *state, uint32_t function, uint64_t time),
         bool (*may_leave)(void *state), void (*leave)(void *state, uint64_t time))
{
    const uint8_t *ops = run->ops, *deltas = run->deltas;
    const uint64_t multiplier = run->multiplier;
    // A time before this limit is within the segment, and needs no other check.
    const uint64_t limit = MIN(until, ticks_scale(run->end, multiplier));
    const uint32_t op_limit = run->op_limit;
    uint64_t ticks = run->ticks;
    size_t at = run->at;
    for (size_t count = run->count; at < count; at++) {
        uint16_t stored;
        memcpy(&stored, ops + at * OP_SIZE, sizeof stored);
        uint32_t op = le16toh(stored);
        uint64_t time;
        if (op >= OP_ENTER) {
            if (unlikely(op >= op_limit ||
                         !run_step(run, at, deltas[at], op, multiplier, limit, &ticks, &time)))
                break;
            enter(state, op - OP_ENTER, time);
        } else if (likely(!(op & ~(uint32_t)EXIT_BOUNDED))) {
            if (unlikely(!may_leave(state) ||
                         !run_step(run, at, deltas[at], op, multiplier, limit, &ticks, &time)))
                break;
            leave(state, time);
        } else if (op != OP_DATA ||
                   !run_step(run, at, deltas[at], op, multiplier, limit, &ticks, &time)) {
            break;
        }
    }
    run->at = at;
    run->ticks = ticks;
}
