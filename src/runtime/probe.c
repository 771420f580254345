#include "runtime/probe.h"

#include <sys/prctl.h>

#include "runtime/api/api.h"
#include "runtime/clock.h"
#include "runtime/deferred.h"
#include "runtime/landing.h"
#include "runtime/objects.h"
#include "runtime/recording.h"
#include "runtime/stack.h"
#include "runtime/thread.h"
#include "runtime/writer.h"

static enum fast_path choose_fast_path(void)
{
    const struct session *session = process.sessions[0];
    if (!session || process.sessions[1] || session->traits->wants & process.observed)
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
    return session->config.mode == ARENA_PROFILE ? FAST_PROFILE : FAST_EVENTS;
}

void probes_reconfigure(void)
{
    enum fast_path path = choose_fast_path();
    process.fast_path = path == FAST_ERASING ? FAST_EVENTS : path;
    landings_retarget(arch_trampolines(path));
    gate_advance();
}

void probes_observe(void (*observer)(struct probe *), uint16_t observed)
{
    process.observer = observer;
    process.observed = observed;
    probes_reconfigure();
}

static uint64_t lane_now(const struct lane *lane)
{
    const struct arena_config *config = &lane->session->config;
    return config->mode == ARENA_COUNT ? 0 : clock_read(config->clock);
}

// Brings the thread's lanes up to date with the gate.
static COLD void catch_up(struct thread *thread)
{
    bool inherited[MAX_SESSIONS];
    {
        HOLD_LOCK();
        sessions_notice_fork();
        thread_notice_fork(thread);
        // Read first: a recorder may raise the gate again at any moment.
        uint64_t gate;
        do
            gate = page.shared.gate;
        while (recording_take_request());
        for (size_t i = 0; i < MAX_SESSIONS; i++)
            inherited[i] = lane_bind(&thread->lanes[i], thread, process.sessions[i]);
        thread_close_gates(thread);
        thread->fast_path = process.fast_path;
        thread->gate = gate;
    }
    for (size_t i = 0; i < MAX_SESSIONS; i++) {
        struct lane *lane = &thread->lanes[i];
        if (inherited[i])
            stack_inherit(lane, lane_now(lane));
        if (lane->session && control.mute_count)
            stack_end_muted(lane, lane_now(lane));
    }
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
    return behind;
}

static COLD void note_name(struct thread *thread)
{
    for (size_t i = 0; i < MAX_SESSIONS; i++)
        if (thread->lanes[i].buffer)
            sys(SYS_prctl, PR_GET_NAME, thread->lanes[i].buffer->name);
}

static inline void finish(struct thread *thread)
{
    // Threads name themselves as they start, and a crash would leave no later chance to ask.
    // The first event has asked already, as it took a buffer.
    if (unlikely(thread->youth) && thread->youth-- < THREAD_YOUTH)
        note_name(thread);
    for (size_t i = 0; i < MAX_SESSIONS; i++) {
        struct lane *lane = &thread->lanes[i];
        if (lane->session && unlikely(lane->stall))
            stack_discount_stall(lane, lane_now(lane));
        if (lane->session && unlikely(session_orphaned(lane->session)))
            session_abandon(lane->session);
    }
    const struct lane *lane = &thread->lanes[0];
    if (thread->fast_path != FAST_NONE) {
        bool open =
            lane->session && !lane->unbound && !lane->gap && !lane->unsure && !thread->youth;
        uint64_t gate = atomic_load_explicit(&thread->gate, memory_order_relaxed);
        atomic_store_explicit(&thread->gates[thread->fast_path], open ? gate : GATE_CLOSED,
                              memory_order_relaxed);
    }
    // A handler that lands from here on closes the gates itself.
    signal_fence();
    if (unlikely(deferred_pending(thread)))
        thread_close_gates(thread);
    atomic_store_explicit(&thread->guard, 0, memory_order_release);
}

// A sled can be on for another's sake, or have been passed just before it was switched off.
static bool wanted(const struct lane *lane, const struct probe *probe)
{
    return probe->kind != SLED_ENTRY || probe_is_span(probe) ||
           objects_flags(probe_id(probe)) & lane->session->traits->wants;
}

static inline void deliver(struct lane *lane, struct probe *probe)
{
    if (unlikely(probe->withheld & lane->session->traits->wants))
        return;
    probe->time = lane_now(lane);
    if (probe->kind == SLED_ENTRY)
        stack_enter(lane, probe);
    else if (probe->kind < SLED_CUSTOM_EVENT)
        stack_leave(lane, probe);
    else if (!session_builds_trie(lane->session))
        writer_payload(lane, probe);
}

// With nothing running, a thread needs no state, unless there is a fork or a request to act on.
static bool idle(void)
{
    return !process.sessions[0] && !process.sessions[1] && control.request == process.request_taken;
}

static COLD void count_threadless(void)
{
    HOLD_LOCK();
    for (size_t i = 0; i < MAX_SESSIONS; i++)
        if (process.sessions[i])
            atomic_fetch_add(&process.sessions[i]->row->lost_events, 1);
}

void probe_submit(struct probe *probe)
{
    struct thread *thread = current_thread;
    if (unlikely(!thread)) {
        if (idle())
            return;
        thread = thread_create();
        if (!thread) {
            count_threadless();
            return;
        }
    }
    if (unlikely(thread->guard) && deferred_add(thread, probe))
        return;
    bool doubtful = begin(thread, probe->sp - sizeof(void *)) || thread->fast_path == FAST_NONE;
    for (size_t i = 0; i < MAX_SESSIONS; i++) {
        struct lane *lane = &thread->lanes[i];
        if (lane->session && (likely(!doubtful) || wanted(lane, probe)))
            deliver(lane, probe);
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
                          .value = arch_argument(registers, 0)};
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
    if (kind == SLED_TAIL) {
        probe.tail = arch_tail_target(registers, &probe.slot);
        if (probe.tail == TAIL_NOT_TAKEN)
            return;
    }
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
        struct lane *lane = &thread->lanes[i];
        if (!lane->session)
            continue;
        stack_end_all(lane, lane_now(lane));
        if (lane->buffer)
            lane->buffer->ended = clock_read(lane->session->config.clock);
    }
    note_name(thread);
    thread->youth = 0;
    for (size_t i = 0; i < MAX_SESSIONS; i++)
        if (thread->lanes[i].session && thread->lanes[i].session->traits->hands_in_at_thread_end)
            lane_hand_in_early(&thread->lanes[i]);
    {
        HOLD_LOCK_ALONE();
        thread_mark_dying(thread);
    }
    finish(thread);
}

void probe_process_ends(void)
{
    struct thread *thread = current_thread;
    if (!thread || idle())
        return;
    HOLD_SIGNALS();
    begin_last(thread);
    for (size_t i = 0; i < MAX_SESSIONS; i++)
        if (thread->lanes[i].session)
            stack_settle_unbound(&thread->lanes[i], NULL);
    finish(thread);
}
