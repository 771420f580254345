#include "runtime/engine/probe.h"

#include <sys/prctl.h>

#include "runtime/engine/deferred.h"
#include "runtime/engine/objects.h"
#include "runtime/engine/recording.h"
#include "runtime/engine/sites/counters.h"
#include "runtime/engine/sites/landing.h"
#include "runtime/engine/sites/tiers.h"
#include "runtime/engine/spans/frames.h"
#include "runtime/engine/stack.h"
#include "runtime/engine/stacks/copies.h"
#include "runtime/engine/stacks/jumps.h"
#include "runtime/engine/thread.h"
#include "runtime/engine/writer.h"
#include "runtime/os/clock.h"

direct_observer_t *_Atomic direct_observer;

// Where the sleds lead. Lock held.
static enum fast_path current_path = FAST_NONE;

static enum fast_path choose_fast_path(void)
{
    const struct session *session = process.sessions[0];
    if (ARCH_CAN_GO_DIRECT && direct_observer && !session && !process.sessions[1])
        return FAST_DIRECT;
    if (!session || process.sessions[1] || session->traits->wants & process.observed)
        return FAST_NONE;
    if (counter_avoided && session->config.mode != ARENA_COUNT)
        return FAST_NONE;
    // A recorder calibrates a minimum time as the slow path.
    if (session->config.min_ticks)
        return ARCH_CAN_ERASE && session->traits->xray_conventions &&
                       session->config.clock == ARENA_CLOCK_COUNTER
                   ? FAST_ERASING
                   : FAST_NONE;
    if (session->config.mode == ARENA_COUNT)
        return FAST_COUNT;
    if (session->config.clock != ARENA_CLOCK_COUNTER)
        return FAST_NONE;
    return session->config.mode == ARENA_PROFILE ? FAST_PROFILE
           : session->traits->notes_cpu          ? FAST_LOGGING
                                                 : FAST_EVENTS;
}

void probes_reconfigure(void)
{
    enum fast_path path = choose_fast_path();
    current_path = path == FAST_LOGGING || path == FAST_ERASING ? FAST_EVENTS
                   : path == FAST_DIRECT                        ? FAST_NONE
                                                                : path;
    landings_retarget(arch_trampolines(path));
    gate_advance();
}

void probes_observe(void (*observer)(struct probe *), uint16_t observed)
{
    process.observer = observer;
    process.observed = observed;
    probes_reconfigure();
}

static uint64_t tracer_now(const struct tracer *tracer)
{
    const struct arena_config *config = &tracer->session->config;
    return config->mode == ARENA_COUNT ? 0 : clock_read(config->clock);
}

// Lock held. Sets `inherited` for the tracers that keep their frames from before a fork.
static void bind_tracers(struct thread *thread, bool *inherited)
{
    sessions_notice_fork();
    thread_notice_fork(thread);
    // Read first: a recorder may raise the gate again at any moment.
    uint64_t gate;
    do
        gate = page.shared.gate;
    while (recording_take_request());
    for (size_t i = 0; i < MAX_SESSIONS; i++)
        inherited[i] = tracer_bind(&thread->tracers[i], thread, process.sessions[i]);
    thread_close_gates(thread);
    thread->fast_path = current_path;
    thread->gate = gate;
}

// Brings the thread's tracers up to date with the gate.
static COLD void catch_up(struct thread *thread)
{
    bool inherited[MAX_SESSIONS];
    {
        HOLD_LOCK();
        bind_tracers(thread, inherited);
    }
    for (size_t i = 0; i < MAX_SESSIONS; i++) {
        struct tracer *tracer = &thread->tracers[i];
        if (inherited[i])
            stack_inherit(tracer, tracer_now(tracer));
        if (tracer->session && control.counters_used)
            stack_end_untimed(tracer, tracer_now(tracer));
    }
}

// A stall belongs to the calls that are open, so no event may come between it and this. Writing its
// record may take a buffer, and so be a stall too.
static inline void discount_stalls(struct tracer *tracer)
{
    while (tracer->session && unlikely(tracer->stall))
        stack_discount_stall(tracer, tracer_now(tracer));
}

// Raises the guard, and returns whether the thread had catching up to do.
static inline bool begin(struct thread *thread, uintptr_t sp)
{
    atomic_store_explicit(&thread->guard, sp, memory_order_relaxed);
    signal_fence();
    bool behind = atomic_load_explicit(&thread->gate, memory_order_relaxed) !=
                  atomic_load_explicit(&page.shared.gate, memory_order_relaxed);
    if (unlikely(behind))
        catch_up(thread);
    if (unlikely(deferred_pending(thread)))
        deferred_replay(thread);
    for (size_t i = 0; i < MAX_SESSIONS; i++)
        discount_stalls(&thread->tracers[i]);
    return behind;
}

static COLD void note_name(struct thread *thread)
{
    for (size_t i = 0; i < MAX_SESSIONS; i++)
        if (thread->tracers[i].buffer)
            sys(SYS_prctl, PR_GET_NAME, thread->tracers[i].buffer->name);
}

static inline void finish(struct thread *thread)
{
    // Threads name themselves as they start, and a crash would leave no later chance to ask.
    // The first event has asked already, as it took a buffer.
    if (unlikely(thread->name_checks) && thread->name_checks-- < THREAD_NAME_CHECKS)
        note_name(thread);
    for (size_t i = 0; i < MAX_SESSIONS; i++) {
        struct tracer *tracer = &thread->tracers[i];
        if (tracer->session && unlikely(tiers_asked(tracer->session)))
            tiers_answer(tracer);
        discount_stalls(tracer);
        if (tracer->session && unlikely(session_orphaned(tracer->session)))
            session_abandon(tracer->session);
    }
    const struct tracer *tracer = &thread->tracers[0];
    if (thread->fast_path != FAST_NONE) {
        bool open = tracer->session && !tracer->unbound && !copies_watched(&tracer->copies) &&
                    !tracer->gap && !tracer->unsure && !thread->name_checks;
        uint64_t gate = atomic_load_explicit(&thread->gate, memory_order_relaxed);
        atomic_store_explicit(&thread->gates[thread->fast_path], open ? gate : GATE_CLOSED,
                              memory_order_relaxed);
    }
    // A handler that lands from here on closes the gates itself.
    signal_fence();
    if (unlikely(deferred_pending(thread)))
        thread_close_gates(thread);
    atomic_store_explicit(&thread->guard, 0, memory_order_release);
    if (unlikely(page.retired))
        sessions_tidy();
}

// A sled can be on for another's sake, or have been passed just before it was switched.
static bool wanted(const struct tracer *tracer, struct probe *probe)
{
    if (probe->kind != SLED_ENTRY || probe_is_span(probe))
        return true;
    uint16_t flags = objects_flags(probe_id(probe));
    probe->id_word |= flags & FUNCTION_COUNTED ? SLED_COUNTED : 0;
    return flags & tracer->session->traits->wants;
}

static inline void deliver(struct tracer *tracer, struct probe *probe)
{
    if (unlikely(probe->withheld & tracer->session->traits->wants))
        return;
    if (unlikely(probe_is_counted(probe, tracer))) {
        counters_add(tracer, probe_id(probe));
        return;
    }
    probe->time = tracer_now(tracer);
    tracer->returning = probe->kind == SLED_EXIT ? probe->registers : NULL;
    if (probe->kind == SLED_ENTRY)
        stack_enter(tracer, probe);
    else if (probe->kind < SLED_CUSTOM_EVENT)
        stack_leave(tracer, probe);
    else if (probe->record == RECORD_WAIT && !probe->size && jump_is_open(tracer))
        jumps_settle(tracer, probe);
    else if (!session_builds_trie(tracer->session))
        writer_payload(tracer, probe);
    tracer->returning = NULL;
}

static COLD void count_lost(void)
{
    for (size_t i = 0; i < MAX_SESSIONS; i++) {
        const struct session *session = process.sessions[i];
        if (session)
            atomic_fetch_add(&session->row->lost_events, 1);
    }
}

static COLD void count_threadless(void)
{
    HOLD_LOCK();
    count_lost();
}

// Most of a new thread's cost is system calls, so it blocks signals once for all that it needs.
static COLD struct thread *start_thread(struct probe *probe)
{
    HOLD_SIGNALS();
    if (current_thread) // a signal handler got here first
        return current_thread;
    struct thread *thread = thread_create();
    if (!thread)
        return NULL;
    bool inherited[MAX_SESSIONS];
    HOLD_LOCK_ALONE();
    bind_tracers(thread, inherited);
    for (size_t i = 0; i < MAX_SESSIONS; i++) {
        struct tracer *tracer = &thread->tracers[i];
        if (tracer->session && probe->kind == SLED_ENTRY && wanted(tracer, probe) &&
            !probe_is_counted(probe, tracer))
            tracer_take_first_buffer(tracer);
    }
    return thread;
}

void probe_submit(struct probe *probe)
{
    struct thread *thread = current_thread;
    if (unlikely(signals_exposed()) && !(thread && thread->guard)) {
        count_lost();
        return;
    }
    if (unlikely(process.left_at))
        recording_check_left();
    bool first = !thread;
    if (unlikely(first)) {
        if (probes_idle())
            return;
        thread = start_thread(probe);
        if (!thread) {
            count_threadless();
            return;
        }
    }
    if (unlikely(thread->guard) && deferred_add(thread, probe))
        return;
    bool doubtful =
        begin(thread, probe->sp - sizeof(void *)) || first || thread->fast_path == FAST_NONE;
    for (size_t i = 0; i < MAX_SESSIONS; i++) {
        struct tracer *tracer = &thread->tracers[i];
        if (tracer->session && (likely(!doubtful) || wanted(tracer, probe)))
            deliver(tracer, probe);
    }
    finish(thread);
}

void probe_offer(struct probe *probe)
{
    void (*observer)(struct probe *) =
        atomic_load_explicit(&process.observer, memory_order_acquire);
    if (unlikely(observer))
        observer(probe);
    probe_submit(probe);
}

void probe_dispatch(const struct registers *registers, enum sled_kind kind)
{
    struct probe probe = {.kind = kind,
                          .sp = arch_sp(registers),
                          .return_address = arch_return_address(registers),
                          .value = arch_argument(registers, 0),
                          .registers = registers};
    if (kind < SLED_CUSTOM_EVENT) {
        probe.id_word = arch_id_word(registers);
    } else {
        bool typed = kind == SLED_TYPED_EVENT;
        probe.return_address = arch_sled_address(registers);
        probe.record = typed ? RECORD_TYPED : RECORD_CUSTOM;
        probe.value = typed ? probe.value : 0;
        probe.data = (const void *)arch_argument(registers, typed);
        probe.size = (uint32_t)arch_argument(registers, typed + 1); // clang 14 sets 32 bits
    }
    if (kind == SLED_TAIL)
        probe.tail = arch_tail_target(registers, &probe.slot);
    probe_offer(&probe);
}

bool probe_interrupted(void)
{
    struct thread *thread = current_thread;
    return thread && thread->guard &&
           !deferred_recover(thread, (uintptr_t)__builtin_frame_address(0));
}

void probe_settle(void)
{
    struct thread *thread = current_thread;
    if (!thread || thread->guard)
        return;
    begin(thread, (uintptr_t)__builtin_frame_address(0));
    finish(thread);
}

// Whatever probe the thread may be inside will never go on, so its guard is ours.
static void begin_last(struct thread *thread)
{
    if (thread->guard)
        deferred_take_over(thread);
    begin(thread, (uintptr_t)__builtin_frame_address(0));
}

void probe_thread_ends(void *argument)
{
    struct thread *thread = argument;
    HOLD_SIGNALS(); // no later probe would replay a handler that landed here
    begin_last(thread);
    for (size_t i = 0; i < MAX_SESSIONS; i++) {
        struct tracer *tracer = &thread->tracers[i];
        if (!tracer->session)
            continue;
        stack_end_all(tracer, tracer_now(tracer));
        counters_thread_ends(tracer);
        if (tracer->buffer)
            tracer->buffer->ended = clock_read(tracer->session->config.clock);
    }
    note_name(thread);
    thread->name_checks = 0;
    for (size_t i = 0; i < MAX_SESSIONS; i++)
        if (thread->tracers[i].session &&
            thread->tracers[i].session->traits->hands_in_at_thread_end)
            tracer_hand_in_early(&thread->tracers[i]);
    {
        HOLD_LOCK_ALONE();
        thread_mark_dying(thread);
    }
    finish(thread);
}

void probe_process_ends(void)
{
    struct thread *thread = current_thread;
    if (!thread || probes_idle())
        return;
    HOLD_SIGNALS();
    begin_last(thread);
    struct probe here = {.kind = SLED_EXIT, .sp = (uintptr_t)__builtin_frame_address(0)};
    for (size_t i = 0; i < MAX_SESSIONS; i++) {
        if (!thread->tracers[i].session)
            continue;
        here.time = tracer_now(&thread->tracers[i]);
        jumps_settle(&thread->tracers[i], &here);
    }
    finish(thread);
}
