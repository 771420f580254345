#include "record/control/running/pause.h"

#include <errno.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/map.h"
#include "collect/proc.h"
#include "collect/timebase.h"
#include "record/control/running/stopped.h"
#include "record/control/signals.h"

enum {
    MS = 1000000,
    LONGEST_GATHERING = 3 * MS, // which leaves time for the writes
    RETRY_US = 2000,
    JUMP_TO_ITSELF = 0xfeeb,
};

#define PATIENCE_NS (10 * NS_PER_SECOND)
#define PATIENCE_FOR_BETTER_NS NS_PER_SECOND

struct trap {
    uint64_t address;
    uint8_t was[2];
};

struct pause {
    const struct pause_target *target;
    VECTOR(struct held_thread) threads;
    struct map seized;
    VECTOR(struct trap) traps;
    uint64_t deadline;
};

static bool seize_new_threads(struct pause *pause)
{
    SCOPED(vector_free) struct proc_ids all = proc_threads(pause->target->pid);
    for (size_t i = 0; i < all.count; i++) {
        struct held_thread thread = {.tid = all.items[i]};
        if (map_get(&pause->seized, (uint64_t)thread.tid))
            continue;
        map_put(&pause->seized, (uint64_t)thread.tid, 1);
        if (!thread_seize(&thread))
            return false;
        vector_push(&pause->threads, thread);
    }
    return true;
}

static bool has_trap(const struct pause *pause, uint64_t address)
{
    for (size_t i = 0; i < pause->traps.count; i++)
        if (pause->traps.items[i].address == address)
            return true;
    return false;
}

static void set_trap(struct pause *pause, uint64_t address)
{
    struct trap trap = {.address = address};
    int memory = pause->target->memory;
    if (!has_trap(pause, address) && pread(memory, trap.was, 2, (off_t)address) == 2 &&
        pwrite(memory, &(uint16_t){JUMP_TO_ITSELF}, 2, (off_t)address) == 2)
        vector_push(&pause->traps, trap);
}

static void clear_traps(const struct pause *pause, int memory)
{
    for (const struct trap *trap = pause->traps.items;
         trap < pause->traps.items + pause->traps.count; trap++)
        if (pwrite(memory, trap->was, 2, (off_t)trap->address) != 2)
            return;
}

// Returns whether it has stopped or gone.
static bool collect(const struct pause *pause, struct held_thread *thread, bool block)
{
    if (thread->state == THREAD_STOPPED || thread->state == THREAD_GONE)
        return true;
    bool stopped = thread_collect(thread, block);
    // A child that was forked just now has copies of the traps.
    SCOPED(close_fd) int memory = stopped ? thread_open_child(thread) : -1;
    if (memory >= 0)
        clear_traps(pause, memory);
    return stopped;
}

// Asks those that are awake to stop, and returns whether there were any.
static bool stop_those_awake(struct pause *pause)
{
    bool any = false;
    for (size_t i = 0; i < pause->threads.count; i++) {
        struct held_thread *thread = &pause->threads.items[i];
        if (thread->state == THREAD_FREE && !thread_look(thread))
            thread_interrupt(thread);
        any |= thread->state == THREAD_STOPPING;
    }
    return any;
}

static bool await_stops(struct pause *pause)
{
    for (size_t i = 0; i < pause->threads.count; i++)
        while (pause->threads.items[i].state == THREAD_STOPPING &&
               !collect(pause, &pause->threads.items[i], false)) {
            if (monotonic_ns() > pause->deadline)
                return false;
            // Sleeping, unlike yielding, gets the processor back soon.
            usleep(1);
        }
    return true;
}

// Goes on until one look finds every thread stopped, or asleep before a trap.
static enum pause_outcome hold_all(struct pause *pause)
{
    if (!seize_new_threads(pause))
        return PAUSE_FORBIDDEN;
    pause->deadline = monotonic_ns() + LONGEST_GATHERING;
    while (monotonic_ns() < pause->deadline) {
        size_t threads = pause->threads.count, traps = pause->traps.count;
        bool awake = stop_those_awake(pause);
        if (!await_stops(pause))
            break;
        if (!seize_new_threads(pause))
            return PAUSE_FORBIDDEN;
        if (awake || threads != pause->threads.count)
            continue;
        for (size_t i = 0; i < threads; i++)
            if (pause->threads.items[i].state == THREAD_FREE)
                set_trap(pause, pause->threads.items[i].pc);
        if (traps == pause->traps.count)
            return PAUSE_DONE;
    }
    return PAUSE_BUSY;
}

// Threads that are slow to stop come last, so that they hold up no others. Those that stayed asleep
// are let go when this process ends.
static void release_all(struct pause *pause)
{
    // One that has woken may be running a trap, whose two bytes do not change at once.
    pause->deadline = monotonic_ns() + MS;
    if (pause->traps.count && stop_those_awake(pause))
        await_stops(pause);
    clear_traps(pause, pause->target->memory);
    for (int late = 0; late < 2; late++) {
        for (size_t i = 0; i < pause->threads.count; i++) {
            struct held_thread *thread = &pause->threads.items[i];
            if (collect(pause, thread, late && thread->state == THREAD_STOPPING))
                thread_release(thread, pause->target);
        }
    }
}

// The byte that a trap covers at `address`, or NULL.
static uint8_t *beneath_trap(const struct pause *pause, uint64_t address)
{
    for (size_t i = 0; i < pause->traps.count; i++)
        if (address - pause->traps.items[i].address < 2)
            return &pause->traps.items[i].was[address - pause->traps.items[i].address];
    return NULL;
}

static bool is_as_before(const struct pause *pause, const struct code_write *write)
{
    uint8_t now[16];
    if (write->size > sizeof now || pread(pause->target->memory, now, write->size,
                                          (off_t)write->address) != (ssize_t)write->size)
        return false;
    for (size_t i = 0; i < write->size; i++) {
        const uint8_t *covered = beneath_trap(pause, write->address + i);
        if ((covered ? *covered : now[i]) != write->before[i])
            return false;
    }
    return true;
}

static bool put(const struct pause *pause, const struct code_write *write)
{
    uint8_t bytes[16];
    for (size_t i = 0; i < write->size; i++) {
        uint8_t *covered = beneath_trap(pause, write->address + i);
        bytes[i] = !covered                              ? write->after[i]
                   : has_trap(pause, write->address + i) ? JUMP_TO_ITSELF & 0xff
                                                         : JUMP_TO_ITSELF >> 8;
        if (covered)
            *covered = write->after[i];
    }
    return pwrite(pause->target->memory, bytes, write->size, (off_t)write->address) ==
           (ssize_t)write->size;
}

static enum pause_outcome write_once(struct pause *pause, const void *argument)
{
    const struct code_change *change = argument;
    // Writing a byte as it is copies its page now, and not during the pause.
    for (const struct code_write *at = change->writes; at < change->writes + change->count; at++)
        if (!is_as_before(pause, at) ||
            pwrite(pause->target->memory, at->before, 1, (off_t)at->address) != 1)
            return PAUSE_CHANGED;
    enum pause_outcome outcome = hold_all(pause);
    // The library may have been unloaded meanwhile.
    if (outcome || !is_as_before(pause, change->writes))
        return outcome ? outcome : PAUSE_CHANGED;
    for (size_t i = 0; i < pause->threads.count; i++)
        thread_relocate(&pause->threads.items[i], pause->target, change);
    for (size_t i = 0; i < change->count; i++)
        if (!put(pause, &change->writes[i]))
            return PAUSE_CHANGED;
    return PAUSE_DONE;
}

static bool divert_best(struct pause *pause, uint64_t function, enum borrow_cost most)
{
    SCOPED(vector_free) struct proc_ids all = proc_threads(pause->target->pid);
    struct held_thread best = {0};
    for (size_t i = 0; i < all.count; i++) {
        struct held_thread thread = {.tid = all.items[i]};
        thread_look(&thread);
        enum borrow_cost cost = thread_borrow_cost(&thread);
        // A wait that has only just begun loses nothing by beginning again.
        uint64_t sleeps = 1 + (uint64_t)proc_status(thread.tid, "voluntary_ctxt_switches");
        uint64_t before = map_get(&pause->seized, (uint64_t)thread.tid);
        map_put(&pause->seized, (uint64_t)thread.tid, sleeps);
        if (cost == BORROW_RESTARTS_TIMEOUT && before && before != sleeps)
            cost = BORROW_RUNNING;
        if (cost < most || (cost == most && !best.tid)) {
            best = thread;
            most = cost;
        }
    }
    if (best.tid && thread_seize(&best)) {
        thread_interrupt(&best);
        bool diverted =
            thread_collect(&best, true) && thread_divert(&best, pause->target, function);
        thread_release(&best, pause->target);
        return diverted;
    }
    pause->deadline = best.tid ? 0 : pause->deadline;
    return false;
}

static enum pause_outcome divert_once(struct pause *pause, const void *function)
{
    pause->deadline = monotonic_ns() + PATIENCE_FOR_BETTER_NS;
    for (; monotonic_ns() < pause->deadline; usleep(RETRY_US))
        if (divert_best(pause, *(const uint64_t *)function, BORROW_RUNNING))
            return PAUSE_DONE;
    if (divert_best(pause, *(const uint64_t *)function, BORROW_RESTARTS_TIMEOUT))
        return PAUSE_DONE;
    return pause->deadline ? PAUSE_BUSY : PAUSE_FORBIDDEN;
}

static enum pause_outcome in_child(const struct pause_target *target,
                                   enum pause_outcome (*work)(struct pause *, const void *),
                                   const void *argument)
{
    enum pause_outcome outcome = PAUSE_BUSY;
    for (uint64_t began = monotonic_ns(), tries = 0;
         outcome == PAUSE_BUSY && monotonic_ns() - began < PATIENCE_NS; tries++) {
        // Each try holds the program up, so they come ever more seldom.
        usleep((useconds_t)MIN(tries, UINT64_C(25)) * RETRY_US);
        pid_t child = fork();
        if (child == 0) {
            signals_stand_apart();
            struct pause pause = {.target = target};
            outcome = work(&pause, argument);
            release_all(&pause);
            _exit((int)outcome);
        }
        int status = -1;
        while (child > 0 && waitpid(child, &status, 0) < 0 && errno == EINTR)
            continue;
        outcome = WIFEXITED(status) ? (enum pause_outcome)WEXITSTATUS(status) : PAUSE_FORBIDDEN;
    }
    return outcome;
}

enum pause_outcome pause_and_write(const struct pause_target *target,
                                   const struct code_change *change)
{
    return change->count ? in_child(target, write_once, change) : PAUSE_DONE;
}

enum pause_outcome pause_and_divert(const struct pause_target *target, uint64_t function)
{
    return in_child(target, divert_once, &function);
}
