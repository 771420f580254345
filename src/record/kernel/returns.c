#include "record/kernel/returns.h"

#include <stdlib.h>
#include <sys/uio.h>

enum {
    // The pause after a look, in ns, is some twenty times what the look costs.
    PAUSE_PER_BUFFER = 500,
    PAUSE_PER_JUMP = 20000,
    QUIET_PAUSES = 50, // while the kernel tells of no thread that has run
    // A stack pointer further above the frame than this may be on another stack.
    SAME_STACK = 4096,
};

static bool is_overwritten(pid_t pid, uint64_t address, uint32_t expected)
{
    uint32_t found;
    struct iovec ours = {&found, sizeof found}, theirs = {(void *)(uintptr_t)address, sizeof found};
    return expected && process_vm_readv(pid, &ours, 1, &theirs, 1, 0) == sizeof found &&
           found != expected;
}

static void look_at(struct returns *returns, uint32_t row, struct arena_buffer *buffer)
{
    // Acquire: pairs with jump_publish().
    uint64_t time = atomic_load_explicit(&buffer->jump_time, memory_order_acquire);
    struct tracee *tracee = collector_tracee(returns->collector, row);
    if (!time || time & JUMP_OVER || !tracee || !tracee->pid || buffer->closed ||
        (buffer->kind != BUFFER_EVENTS && buffer->kind != BUFFER_TRIE))
        return;
    struct open_jump jump = {buffer, time, buffer->jump_place >> JUMP_CALLS_BITS,
                             .tid = tracee_tid(tracee, buffer->tid)};
    if (is_overwritten(tracee->pid, jump.sp, buffer->jump_return))
        jump.over = timebase_now(returns->timebase);
    // The place says nothing of a call that has ended meanwhile.
    uint32_t id = buffer->jump_id;
    if (atomic_load(&buffer->jump_time) != time)
        return;
    jump.function = buffer->jump_return && tracee_placement(tracee, id)
                        ? tracee_function(returns->collector, tracee, id)
                        : TRACE_NONE;
    index_put(&returns->jump_of, jump.tid, returns->jumps.count);
    vector_push(&returns->jumps, jump);
}

void returns_look(struct returns *returns)
{
    uint64_t now = monotonic_ns();
    if (!returns->collector || !returns->collector->view.header ||
        now < (returns->has_run ? returns->next_look : returns->next_quiet_look))
        return;
    returns->has_run = false;
    returns->looked = now;
    const struct arena_view *view = &returns->collector->view;
    uint32_t used = arena_buffers_used(view);
    for (uint32_t index = 0; index < used; index++) {
        uint32_t owner = atomic_load(&arena_slot(view, index)->owner);
        if ((owner & 0xff) == SLOT_HELD)
            look_at(returns, owner >> 8, arena_buffer(view, index));
    }
    returns->next_look =
        now + (uint64_t)used * PAUSE_PER_BUFFER + returns->jumps.count * PAUSE_PER_JUMP;
    returns->next_quiet_look = now + (returns->next_look - now) * QUIET_PAUSES;
}

static void take_sample(struct returns *returns, const struct kernel_record *record)
{
    uint32_t at = index_get(&returns->jump_of, record->tid);
    if (at == NO_INDEX || !record->sample.state)
        return;
    struct open_jump *jump = &returns->jumps.items[at];
    uint64_t time = timebase_tick_at(returns->timebase, record->time);
    uint64_t sp = record->sample.state->registers[REGISTER_SP];
    if (time > jump->time && sp > jump->sp && sp - jump->sp < SAME_STACK)
        jump->over = MIN(jump->over ?: time, time);
}

void returns_take(void *context, const struct kernel_record *record)
{
    struct returns *returns = context;
    returns->has_run |= record->kind != KERNEL_DRAINED;
    if (record->kind == KERNEL_SAMPLE)
        take_sample(returns, record);
    else if (record->kind == KERNEL_SWITCH_OUT)
        map_put(&returns->left_at, record->tid, record->time);
    else if (record->kind == KERNEL_SWITCH_IN || record->kind == KERNEL_EXIT)
        map_put(&returns->left_at, record->tid, 0);
    else if (record->kind == KERNEL_LOST)
        map_free(&returns->left_at);
}

bool returns_tell(struct returns *returns)
{
    bool any = false;
    for (size_t i = 0; i < returns->jumps.count; i++) {
        struct open_jump *jump = &returns->jumps.items[i];
        uint64_t left = map_get(&returns->left_at, jump->tid);
        left = left ? timebase_tick_at(returns->timebase, left) : 0;
        uint64_t over = left > jump->time ? MIN(jump->over, left) : jump->over;
        if (jump->function != TRACE_NONE)
            trace_writer_looks(returns->collector->writer, jump->function, 1, jump->over != 0);
        // This fails if the thread has had an event since the look.
        any |= over && atomic_compare_exchange_strong(&jump->buffer->jump_time, &jump->time,
                                                      over | JUMP_OVER);
    }
    returns->jumps.count = 0;
    index_free(&returns->jump_of);
    return any;
}

void returns_free(struct returns *returns)
{
    free(returns->jumps.items);
    index_free(&returns->jump_of);
    map_free(&returns->left_at);
}
