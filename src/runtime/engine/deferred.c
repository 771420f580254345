#include "runtime/engine/deferred.h"

#include "runtime/engine/stack.h"
#include "runtime/os/clock.h"

enum {
    CAPACITY = 1 << 16, // committed as it is used
    SAME_FIBER = 64 << 10,
};

void deferred_take_over(struct thread *thread)
{
    for (size_t i = 0; i < MAX_SESSIONS; i++) {
        thread->tracers[i].unsure = true;
        thread->tracers[i].returning = NULL;
    }
    thread_close_gates(thread);
    thread->guard = 0;
}

// A handler runs well below the probe that it interrupted, or on the alternate stack. On some
// third stack it may have switched away for a while, so the probe has to be presumed alive.
bool deferred_recover(struct thread *thread, uintptr_t sp)
{
    uintptr_t guard = thread->guard;
    struct signal_stack alternate = signal_stack();
    bool here_alternate = signal_stack_holds(alternate, sp);
    bool abandoned;
    if (here_alternate != signal_stack_holds(alternate, guard))
        abandoned = !here_alternate;
    else if (thread_on_native_stack(thread, sp) && thread_on_native_stack(thread, guard))
        abandoned = sp + ARCH_SIGNAL_FRAME > guard;
    else
        abandoned = sp + ARCH_SIGNAL_FRAME > guard && sp < guard + SAME_FIBER;
    if (abandoned)
        deferred_take_over(thread);
    return abandoned;
}

static struct probe *log_of(struct thread *thread)
{
    if (!thread->deferred) {
        HOLD_SIGNALS();
        struct probe *none = NULL;
        struct probe *log = thread->deferred ? NULL : sys_map(CAPACITY * sizeof *log);
        // Under a seccomp filter, another handler may have got in first.
        if (log && !atomic_compare_exchange_strong(&thread->deferred, &none, log))
            sys(SYS_munmap, log, CAPACITY * sizeof *log);
    }
    return thread->deferred;
}

COLD bool deferred_add(struct thread *thread, struct probe *probe)
{
    if (deferred_recover(thread, probe->sp))
        return false;
    thread_close_gates(thread);
    // The interrupted probe's guard keeps these sessions mapped.
    for (size_t i = 0; thread->gate == page.shared.gate && i < MAX_SESSIONS; i++) {
        struct tracer *tracer = &thread->tracers[i];
        if (tracer->session) {
            atomic_fetch_add(&tracer->session->row->deferred, 1);
            atomic_fetch_add(&tracer->deferred, 1);
        }
    }
    struct probe *log = log_of(thread);
    uint32_t at = atomic_fetch_add(&thread->deferred_count, 1);
    if (log && at < CAPACITY) {
        probe->time = clock_read(process.clock);
        probe->registers = NULL;
        log[at] = *probe;
    }
    return true;
}

static void replay_into(struct tracer *tracer, const struct probe *log, uint32_t from, uint32_t to)
{
    uint32_t kept = log && from < CAPACITY ? MIN(to, (uint32_t)CAPACITY) - from : 0;
    tracer_lose(tracer, to - from - kept);
    stack_replay(tracer, kept ? log + from : log, kept);
    atomic_fetch_sub(&tracer->session->row->deferred, atomic_exchange(&tracer->deferred, 0));
}

COLD void deferred_replay(struct thread *thread)
{
    // Blocked, so that handlers faster than the replay cannot keep it from ending.
    HOLD_SIGNALS();
    // Where a seccomp filter forbids that, they add to the log meanwhile.
    uint32_t done = 0, count = thread->deferred_count;
    do {
        for (size_t i = 0; i < MAX_SESSIONS; i++)
            if (thread->tracers[i].session)
                replay_into(&thread->tracers[i], thread->deferred, done, count);
        done = count;
    } while (!atomic_compare_exchange_strong(&thread->deferred_count, &count, 0));
}
