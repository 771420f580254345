#include "runtime/engine/sites/counters.h"

#include <sys/mman.h>
#include <sys/prctl.h>

#include "runtime/engine/arena/pool.h"
#include "runtime/engine/objects.h"
#include "runtime/engine/thread.h"
#include "runtime/os/clock.h"
#include "runtime/os/text.h"

enum {
    CELLS_SIZE = MAX_COUNTERS * sizeof(intptr_t), // committed as it is used
    THREADS_PER_MAPPING = 16,
    COUNTS_SIZE = ARENA_MIN_BUFFER,
};

static intptr_t no_cells[MAX_COUNTERS];
static __thread struct thread_counters own = {no_cells, INT64_MIN};

_Static_assert(offsetof(struct thread_counters, spare) == 8, "the stubs rely on it");

void counters_start(void)
{
    control.counter_tls = (int32_t)((char *)&own - (char *)__builtin_thread_pointer());
}

static intptr_t *take_cells(void)
{
    if (!page.cells_left) {
        page.cells = sys_map(THREADS_PER_MAPPING * CELLS_SIZE);
        if (!page.cells)
            return NULL;
        sys(SYS_madvise, page.cells, THREADS_PER_MAPPING * CELLS_SIZE, MADV_WIPEONFORK);
        page.cells_left = THREADS_PER_MAPPING;
    }
    return page.cells + (size_t)--page.cells_left * MAX_COUNTERS;
}

static bool belongs_to(const struct thread_counts *counts, const struct session *session)
{
    return session && counts->session_serial == session->serial && counts->pid == session->pid;
}

static COLD bool take_buffer(struct tracer *tracer)
{
    struct session *session = tracer->session;
    struct thread_counts *counts = &tracer->thread->counts;
    HOLD_LOCK();
    if (!counts->cells)
        counts->cells = take_cells();
    uint32_t index =
        counts->cells && !session->stopped ? pool_take(session, COUNTS_SIZE) : NO_BUFFER;
    if (index == NO_BUFFER)
        return false;
    mapping_keep_address(&session->view, index);
    pool_entry(session, index)->next = belongs_to(counts, session) ? counts->newest : NO_BUFFER;
    struct arena_buffer *buffer = arena_buffer(&session->view, index);
    *counts =
        (struct thread_counts){counts->cells, session->serial, session->pid, index, sizeof *buffer};
    memset(buffer, 0, sizeof *buffer);
    buffer->filled = counts->filled;
    buffer->kind = BUFFER_COUNTS;
    buffer->tid = tracer->thread->tid;
    buffer->started = clock_read(session->config.clock);
    sys(SYS_prctl, PR_GET_NAME, buffer->name);
    // Release: a reader that sees the thread sees the rest of the header.
    atomic_store_explicit(&buffer->thread, tracer->serial, memory_order_release);
    return true;
}

static COLD uint64_t *open_counter(struct tracer *tracer, uint32_t id, uint32_t cell)
{
    struct session *session = tracer->session;
    struct thread_counts *counts = &tracer->thread->counts;
    if ((!belongs_to(counts, session) || counts->filled == COUNTS_SIZE) && !take_buffer(tracer))
        return NULL;
    struct arena_buffer *buffer = arena_buffer(&session->view, counts->newest);
    struct arena_counter *counter = (struct arena_counter *)((char *)buffer + counts->filled);
    *counter = (struct arena_counter){.id = id};
    counts->filled += sizeof *counter;
    atomic_store_explicit(&buffer->filled, counts->filled, memory_order_release);
    own.cells = counts->cells;
    // Either counters_forget() sees this store, or we see that the session has stopped.
    __atomic_store_n(&counts->cells[cell], (intptr_t)&counter->calls - (intptr_t)&own.spare,
                     __ATOMIC_SEQ_CST);
    if (atomic_load(&session->stopped))
        counts->cells[cell] = 0;
    return &counter->calls;
}

void counters_add(struct tracer *tracer, uint32_t id)
{
    const struct object *object = objects_find(id);
    uint32_t cell = object ? object_state(object, id)->counter % MAX_COUNTERS : 0;
    intptr_t distance = __atomic_load_n(&own.cells[cell], __ATOMIC_RELAXED);
    uint64_t *calls = distance ? (uint64_t *)((intptr_t)&own.spare + distance)
                      : cell   ? open_counter(tracer, id, cell)
                               : NULL;
    // A signal handler's stub may add to the same counter.
    if (calls)
        __atomic_fetch_add(calls, 1, __ATOMIC_RELAXED);
    else
        tracer_lose(tracer, 1);
}

void counters_thread_ends(struct tracer *tracer)
{
    const struct thread_counts *counts = &tracer->thread->counts;
    if (belongs_to(counts, tracer->session))
        arena_buffer(&tracer->session->view, counts->newest)->ended =
            clock_read(tracer->session->config.clock);
}

static void clear_cells(const struct thread *thread)
{
    for (uint32_t i = 0; thread->counts.cells && i <= control.counters_used % MAX_COUNTERS; i++)
        if (thread->counts.cells[i])
            __atomic_store_n(&thread->counts.cells[i], 0, __ATOMIC_RELAXED);
}

void counters_hand_in(struct thread *thread)
{
    struct thread_counts *counts = &thread->counts;
    struct session *session = session_find(FUNCTION_RECORDED);
    for (uint32_t index = counts->newest, next; belongs_to(counts, session) && index != NO_BUFFER;
         index = next) {
        next = pool_entry(session, index)->next;
        pool_hand_in(session, index);
    }
    counts->session_serial = 0;
    clear_cells(thread);
}

void counters_forget(void)
{
    atomic_thread_fence(memory_order_seq_cst);
    for (struct thread *thread = page.threads; thread;) {
        clear_cells(thread);
        thread = thread->next == page.threads ? NULL : thread->next;
    }
}

void counters_forget_own(void)
{
    if (current_thread)
        clear_cells(current_thread);
}
