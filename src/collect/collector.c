#include "collect/collector.h"

#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#include "base/units.h"
#include "collect/read_events.h"
#include "collect/read_notes.h"
#include "collect/read_trie.h"
#include "format/counter.h"
#include "format/system_calls.h"

void collector_free(struct collector *collector)
{
    EACH_TRACEE (tracee, collector)
        collector_forget(collector, tracee);
    free(collector->tracees.items);
    catalog_free(&collector->catalog);
    pointer_map_free(&collector->threads_by_tid);
    map_free(&collector->thread_exits);
    index_free(&collector->named_functions);
    bytes_free(&collector->packed_values);
}

struct tracee *collector_next_tracee(const struct collector *collector, uint32_t row)
{
    while (row < collector->tracees.count && !collector->tracees.items[row])
        row++;
    return collector_tracee(collector, row);
}

static struct trace_process describe(const struct tracee *tracee)
{
    return (struct trace_process){.pid = tracee->pid ? (uint32_t)tracee->pid : tracee->facts.pid,
                                  .parent_pid = tracee->parent_pid ? (uint32_t)tracee->parent_pid
                                                                   : tracee->facts.parent_pid,
                                  .name = tracee->facts.name,
                                  .wait_status = tracee->wait_status,
                                  .crashed_tid = tracee->crashed_tid,
                                  .vanished = tracee->vanished};
}

struct tracee *collector_add(struct collector *collector, uint32_t row,
                             const struct arena_process *facts)
{
    struct tracee *tracee = xcalloc(1, sizeof *tracee);
    memcpy(&tracee->facts, facts, sizeof *facts);
    tracee->facts.name[sizeof facts->name - 1] = '\0';
    tracee->row = row;
    tracee->wait_status = tracee->pidfd = -1;
    struct trace_process process = describe(tracee);
    tracee->process = trace_writer_add_process(collector->writer, &process);
    vector_reserve(&collector->tracees, row + 1);
    collector->tracees.count = MAX(collector->tracees.count, (size_t)row + 1);
    collector->tracees.items[row] = tracee;
    collector->live_tracees++;
    collector->total_tracees++;
    return tracee;
}

struct tracee *collector_admit(struct collector *collector, uint32_t row)
{
    const struct arena_process *facts = arena_process(&collector->view, row);
    bool live = atomic_load_explicit(&facts->state, memory_order_acquire) == PROCESS_LIVE;
    return live && !collector_tracee(collector, row) ? collector_add(collector, row, facts) : NULL;
}

void collector_refresh(const struct collector *collector, struct tracee *tracee)
{
    const struct arena_process *row = arena_process(&collector->view, tracee->row);
    tracee->facts.exited = row->exited;
    tracee->facts.deferred = row->deferred;
    tracee->facts.triggers_fired = row->triggers_fired;
    tracee->facts.stalls = row->stalls;
    tracee->facts.lost_events = row->lost_events;
    tracee->facts.overwritten_events = row->overwritten_events;
    tracee->facts.filtered_calls = row->filtered_calls;
}

static void add_losses(const struct collector *collector, struct trace_losses *losses,
                       const struct tracee *tracee)
{
    const struct arena_stalls *stalls = &tracee->facts.stalls;
    uint64_t frequency = MAX(collector->config.ticks_per_second, UINT64_C(1));
    losses->triggers_fired += tracee->facts.triggers_fired;
    losses->stalls += stalls->count;
    losses->stall_ns += scale(stalls->ticks, NS_PER_SECOND, frequency);
    losses->longest_stall_ns =
        MAX(losses->longest_stall_ns, scale(stalls->longest, NS_PER_SECOND, frequency));
    uint64_t overwritten = tracee->facts.overwritten_events;
    losses->lost_events += tracee->facts.lost_events + tracee->facts.deferred;
    losses->overwritten_events += overwritten - MIN(overwritten, tracee->rescued_events);
    losses->filtered_calls += tracee->facts.filtered_calls + tracee->filtered_calls;
}

// The losses of all epochs. A count that has been reported is never taken back.
static struct trace_losses all_losses(const struct collector *collector)
{
    const struct trace_losses *earlier = &collector->earlier_losses;
    struct trace_losses losses = collector->losses;
    EACH_TRACEE (tracee, collector)
        add_losses(collector, &losses, tracee);
    losses.lost_events = MAX(losses.lost_events, earlier->lost_events);
    losses.overwritten_events = MAX(losses.overwritten_events, earlier->overwritten_events);
    losses.filtered_calls = MAX(losses.filtered_calls, earlier->filtered_calls);
    return losses;
}

void collector_write_losses(const struct collector *collector)
{
    struct trace_losses losses = all_losses(collector);
    losses.lost_events -= collector->earlier_losses.lost_events;
    losses.overwritten_events -= collector->earlier_losses.overwritten_events;
    losses.filtered_calls -= collector->earlier_losses.filtered_calls;
    losses.triggers_fired -= collector->earlier_losses.triggers_fired;
    losses.stalls -= collector->earlier_losses.stalls;
    losses.stall_ns -= collector->earlier_losses.stall_ns;
    losses.longest_stall_ns = MIN(losses.longest_stall_ns, losses.stall_ns);
    trace_writer_losses(collector->writer, &losses);
}

const struct trace_omission *collector_write_faults(const struct collector *collector,
                                                    uint32_t faults)
{
    static const struct {
        enum arena_fault fault;
        bool fails;
        struct trace_omission omission;
    } kinds[] = {
        {FAULT_MEMORY,
         true,
         {"calls", "shared memory ran out; free some, or record with a smaller --memory"}},
        {FAULT_PROCESSES, true, {"some processes", "too many traced processes ran at once"}},
        {FAULT_PATCHING,
         true,
         {"calls", "the system would not let a program patch its code; allow writable code for it "
                   "(SELinux execmod, MemoryDenyWriteExecute)"}},
        {FAULT_FILTERED,
         false,
         {"captured values that lie in memory",
          "the program installed a seccomp filter, which might kill it for calling "
          "process_vm_readv; attach with -p, which tries the filter first"}},
        {FAULT_SANDBOXED, false, {"calls", SANDBOX_CAUSE}},
        {FAULT_NO_COUNTER,
         false,
         {"exact times",
          "the program forbade itself the processor's counter (PR_SET_TSC, or seccomp's strict "
          "mode); later times include slower probes, and stand still where clock_gettime is "
          "forbidden too"}},
        {FAULT_SLEDS,
         false,
         {"the calls of some functions",
          "their sleds were not as the compiler leaves them, and stayed off"}},
    };
    if (faults & FAULT_SANDBOXED) {
        bool lost = faults & FAULT_MEMORY || all_losses(collector).lost_events;
        faults &= ~(uint32_t)(lost ? FAULT_MEMORY : FAULT_SANDBOXED);
    }
    const struct trace_omission *failure = NULL;
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        if (!(faults & kinds[i].fault))
            continue;
        trace_writer_missing(collector->writer, kinds[i].omission.what, "%s",
                             kinds[i].omission.why);
        if (kinds[i].fails && !failure)
            failure = &kinds[i].omission;
    }
    if (collector->buffers_missing)
        trace_writer_missing(collector->writer, "calls", "%s buffer%s could not be found",
                             format_count(collector->buffers_missing).text,
                             plural(collector->buffers_missing));
    return failure;
}

void tracee_place(struct collector *collector, struct tracee *tracee,
                  const struct arena_object *object)
{
    struct catalog_file *file = catalog_find(&collector->catalog, object->token);
    if (!file || object->base > WORD_ID_MASK - file->id_count ||
        tracee_placement(tracee, object->base + 1))
        return;
    vector_push(&tracee->objects,
                (struct placement){file, object->base, MIN(object->id_count, file->id_count)});
    uint32_t limit = object->base + file->id_count + 1;
    if (limit <= tracee->id_limit)
        return;
    // Only a cache, so it starts afresh, and calloc leaves the unused part untouched.
    free(tracee->functions);
    tracee->functions = xcalloc(limit, sizeof *tracee->functions);
    tracee->id_limit = limit;
}

void tracee_place_all(struct collector *collector, struct tracee *tracee,
                      const struct arena_buffer *buffer)
{
    uint32_t filled = buffer_filled(buffer, collector->view.layout.buffer_size);
    struct arena_object object;
    for (size_t at = sizeof *buffer; at + sizeof object <= filled; at += sizeof object)
        tracee_place(collector, tracee, memcpy(&object, (const char *)buffer + at, sizeof object));
}

const struct placement *tracee_placement(const struct tracee *tracee, uint32_t id)
{
    for (size_t i = 0; i < tracee->objects.count; i++)
        if (id - tracee->objects.items[i].base - 1 < tracee->objects.items[i].id_count)
            return &tracee->objects.items[i];
    return NULL;
}

uint32_t collector_named_function(struct collector *collector, const char *name, const char *symbol)
{
    uint64_t key = XXH3_64bits(name, strlen(name));
    struct trace_function function = {.name = name, .symbol = symbol, .object = TRACE_NONE};
    if (index_get(&collector->named_functions, key) == NO_INDEX)
        index_put(&collector->named_functions, key,
                  trace_writer_add_function(collector->writer, &function));
    return index_get(&collector->named_functions, key);
}

uint32_t tracee_function(struct collector *collector, struct tracee *tracee, uint32_t id)
{
    if (id < tracee->id_limit && tracee->functions[id])
        return tracee->functions[id] - 1;
    if (id - SPAN_FIRST_ID < SPAN_IDS)
        return notes_span(collector, tracee, id);
    const struct placement *place = tracee_placement(tracee, id);
    if (!place)
        return collector_named_function(collector, "(unknown)", "");
    catalog_note_run(place->file, id - place->base, SEEN_BY_PROBE);
    tracee->functions[id] = catalog_function(place->file, id - place->base, collector->writer) + 1;
    return tracee->functions[id] - 1;
}

static void take_name(struct tracee_thread *thread, const struct buffer *buffer)
{
    memcpy(thread->name, buffer->header->name, sizeof buffer->header->name);
}

uint32_t tracee_tid(const struct tracee *tracee, uint32_t tid)
{
    if (!tracee->in_container)
        return tracee->pid ? tid : 0;
    uint32_t ours =
        tid == tracee->facts.pid ? (uint32_t)tracee->pid : index_get(&tracee->tids, tid);
    return ours == NO_INDEX ? 0 : ours;
}

static void number_thread(struct collector *collector, struct tracee_thread *thread)
{
    thread->number = trace_writer_add_thread(collector->writer, &thread->facts);
    if (thread->known_to_kernel && collector->thread_numbered)
        collector->thread_numbered(collector->thread_listener, thread->facts.tid, thread);
}

struct tracee_thread *tracee_thread(struct collector *collector, struct tracee *tracee,
                                    const struct buffer *buffer)
{
    struct tracee_thread *thread = pointer_get(&tracee->threads, buffer->thread);
    if (thread)
        return thread;
    thread = xcalloc(1, sizeof *thread);
    thread->serial = buffer->thread;
    uint32_t own_id = buffer->header->tid, tid = tracee_tid(tracee, own_id);
    thread->known_to_kernel = tid != 0;
    thread->facts = (struct trace_thread){tracee->process, tid ? tid : own_id, thread->name,
                                          buffer->started, buffer->started};
    take_name(thread, buffer);
    number_thread(collector, thread);
    pointer_put(&tracee->threads, thread->serial, thread);
    if (thread->known_to_kernel)
        pointer_put(&collector->threads_by_tid, thread->facts.tid, thread);
    return thread;
}

void collector_find_threads(struct collector *collector)
{
    SCOPED(buffers_free) struct buffer_list buffers = {0};
    buffers_scan(&buffers, &collector->view, ANY_ROW, STATE_BIT(SLOT_HELD) | STATE_BIT(SLOT_FULL));
    for (size_t i = 0; i < buffers.all.count; i++) {
        struct tracee *tracee = collector_tracee(collector, buffers.all.items[i].row);
        if (tracee)
            tracee_thread(collector, tracee, &buffers.all.items[i]);
    }
}

void collector_note_exit(struct collector *collector, uint32_t tid, uint64_t time)
{
    // An exit matters for moments only, and most are of threads that ended by themselves.
    enum { MOST_EXITS = 1 << 17 };
    if (collector->thread_exits.count >= MOST_EXITS)
        map_free(&collector->thread_exits);
    map_put(&collector->thread_exits, tid, time);
}

// `now`, or when the thread was killed. An earlier exit is that of another thread with the same id.
static uint64_t last_moment(const struct collector *collector, const struct tracee_thread *thread,
                            uint64_t now)
{
    uint64_t exit =
        thread->known_to_kernel ? map_get(&collector->thread_exits, thread->facts.tid) : 0;
    return exit > thread->facts.start ? MIN(exit, now) : now;
}

static void write_thread(struct collector *collector, struct tracee_thread *thread, uint64_t now)
{
    thread->facts.end = MAX(thread->ended ? thread->ended : now, thread->facts.start);
    trace_writer_set_thread(collector->writer, thread->number, &thread->facts);
}

static void end_thread(struct collector *collector, struct tracee_thread *thread, uint64_t now)
{
    now = last_moment(collector, thread, now);
    // A thread that runs on is copied some time after `now`.
    if (thread->stream)
        now = MAX(now, trace_stream_time(thread->stream));
    write_thread(collector, thread, now);
    if (collector->config.mode <= ARENA_COUNT)
        trie_finish(collector, thread);
    else
        events_finish(thread, thread->facts.end);
    thread->finished = true;
}

static void forget_thread(struct collector *collector, struct tracee_thread *thread)
{
    if (pointer_get(&collector->threads_by_tid, thread->facts.tid) == thread)
        pointer_put(&collector->threads_by_tid, thread->facts.tid, NULL);
    trie_free(thread);
    for (size_t i = 0; i < thread->held.count; i++)
        bytes_free(&thread->held.items[i].values);
    free(thread->held.items);
    free(thread);
}

// Takes in what a buffer's header says of its thread.
static struct tracee_thread *meet_thread(struct collector *collector, struct tracee *tracee,
                                         const struct buffer *buffer)
{
    struct tracee_thread *thread = tracee_thread(collector, tracee, buffer);
    take_name(thread, buffer);
    thread->facts.start = MIN(thread->facts.start, buffer->started);
    thread->ended = buffer->header->ended ? buffer->header->ended : thread->ended;
    if (!buffer->header->closed)
        thread->jump_over = buffer_jump_over(buffer);
    thread->seen = true;
    collector->buffers_read++;
    return thread;
}

// For a buffer that will not be read again.
static struct tracee_thread *read_buffer(struct collector *collector, struct tracee *tracee,
                                         const struct buffer *buffer, uint64_t now)
{
    struct tracee_thread *thread = meet_thread(collector, tracee, buffer);
    // Only flight buffers open with their stack. In a trace, what follows a hole starts from
    // nothing.
    if (buffer->sequence > thread->next_sequence && collector->config.mode != ARENA_FLIGHT) {
        collector->buffers_missing += buffer->sequence - thread->next_sequence;
        if (thread->stream)
            trace_stream_add(thread->stream,
                             &(struct trace_event){.kind = EVENT_GAP, .time = buffer->started});
    }
    thread->next_sequence = buffer->sequence + 1;
    if (!buffer->rescued)
        collector->losses.filtered_calls += buffer->header->filtered_calls;
    if (collector->config.mode <= ARENA_COUNT)
        trie_read(collector, tracee, thread, buffer, last_moment(collector, thread, now));
    else
        events_read(collector, tracee, thread, buffer, UINT64_MAX);
    return thread;
}

void collector_read(struct collector *collector, struct tracee *tracee, const struct buffer *buffer,
                    uint64_t now)
{
    struct tracee_thread *thread = read_buffer(collector, tracee, buffer, now);
    tracee->filtered_calls = 0;
    if (buffer->header->last) {
        end_thread(collector, thread, now);
        pointer_put(&tracee->threads, thread->serial, NULL);
        forget_thread(collector, thread);
    }
}

// The runtime counts every event that it overwrites, also those that the recording has by then.
static void count_rescued(struct tracee *tracee, const struct buffer_list *buffers)
{
    uint64_t present = 0;
    for (size_t i = 0; i < buffers->all.count; i++) {
        const struct buffer *buffer = &buffers->all.items[i];
        if (buffer->row == tracee->row && !buffer->rescued)
            present += events_written(pointer_get(&tracee->threads, buffer->thread), buffer);
    }
    tracee->rescued_events = tracee->written_events - MIN(present, tracee->written_events);
}

void collector_read_last(struct collector *collector, struct tracee *tracee,
                         struct buffer_list *buffers, uint64_t now)
{
    now = tracee->facts.exited ? MIN(now, (uint64_t)tracee->facts.exited) : now;
    tracee->filtered_calls = 0;
    struct buffer buffer;
    // A trie's open calls lie in any of its buffers, and only the last says if they are over.
    for (size_t i = 0; i < buffers->all.count; i++) {
        const struct buffer *last = &buffers->all.items[i];
        if (last->row == tracee->row && last->header && buffer_jump_over(last))
            tracee_thread(collector, tracee, last)->jump_over = buffer_jump_over(last);
    }
    for (size_t i = 0; i < buffers->all.count; i++) {
        if (buffers->all.items[i].row != tracee->row || !buffer_load(buffers, i, &buffer))
            continue;
        struct tracee_thread *thread = read_buffer(collector, tracee, &buffer, now);
        if (!buffer_successor(buffers, i) && !thread->finished)
            end_thread(collector, thread, now);
    }
    EACH_TRACEE_THREAD (thread, tracee)
        if (!thread->finished)
            end_thread(collector, thread, now);
    if (collector->view.header)
        count_rescued(tracee, buffers);
    struct trace_process process = describe(tracee);
    trace_writer_set_process(collector->writer, tracee->process, &process);
}

// Reads the `count` buffers of one thread. They stay in the arena, and will be read again.
static void read_thread_so_far(struct collector *collector, struct tracee *tracee,
                               const struct buffer *buffers, size_t count, uint64_t now)
{
    struct tracee_thread *thread = NULL;
    for (size_t i = 0; i < count; i++) {
        thread = meet_thread(collector, tracee, &buffers[i]);
        tracee->filtered_calls += buffers[i].rescued ? 0 : buffers[i].header->filtered_calls;
    }
    // Only a flight ring loses buffers. Elsewhere, one that is missing is on its way.
    bool flight = collector->config.mode == ARENA_FLIGHT;
    size_t usable = 0;
    while (usable < count &&
           (flight || buffers[usable].sequence == thread->next_sequence + usable) &&
           (flight || !usable || !buffers[usable - 1].partial))
        usable++;
    if (collector->config.mode <= ARENA_COUNT) {
        trie_write_so_far(collector, tracee, thread, buffers, usable, now);
        return;
    }
    for (size_t i = 0; i < usable; i++)
        if (!events_read(collector, tracee, thread, &buffers[i], now))
            break;
    if (flight && buffers[count - 1].header->last && !thread->finished && thread->position.whole)
        end_thread(collector, thread, now);
    else
        events_write_held(collector, thread, now);
}

void collector_read_so_far(struct collector *collector, struct tracee *tracee,
                           struct buffer_list *buffers, uint64_t now)
{
    tracee->filtered_calls = 0;
    tracee->facts.deferred = 0; // those events are still to come
    EACH_TRACEE_THREAD (thread, tracee)
        thread->seen = false;
    for (size_t first = 0, last = 0; last < buffers->all.count; first = ++last) {
        while (buffer_successor(buffers, last))
            last++;
        if (buffers->all.items[first].row == tracee->row)
            read_thread_so_far(collector, tracee, &buffers->all.items[first], last + 1 - first,
                               now);
    }
    count_rescued(tracee, buffers);
    // A ring may overwrite all of a dead thread, with the buffer that says so.
    EACH_TRACEE_THREAD (thread, tracee) {
        if (!thread->finished && !thread->seen && collector->config.mode == ARENA_FLIGHT)
            end_thread(collector, thread, now);
        else if (!thread->finished)
            write_thread(collector, thread, now);
    }
}

static void carry_over(struct collector *collector, struct tracee *tracee, uint64_t now)
{
    struct trace_process process = describe(tracee);
    tracee->process = trace_writer_add_process(collector->writer, &process);
    // A finished thread is kept while the ring has buffers of it, so that they are not taken for
    // new.
    struct pointer_map kept = {0};
    EACH_TRACEE_THREAD (thread, tracee) {
        if (thread->finished &&
            pointer_get(&collector->threads_by_tid, thread->facts.tid) == thread)
            pointer_put(&collector->threads_by_tid, thread->facts.tid, NULL);
        if (thread->finished && !thread->seen) {
            forget_thread(collector, thread);
            continue;
        }
        pointer_put(&kept, thread->serial, thread);
        thread->number = TRACE_NONE;
        if (thread->finished)
            continue;
        thread->facts.process = tracee->process;
        thread->facts.start = thread->facts.end = now;
        number_thread(collector, thread);
        if (thread->stream)
            thread->stream =
                trace_stream_carry_over(thread->stream, collector->writer, thread->number);
    }
    pointer_map_free(&tracee->threads);
    tracee->threads = kept;
}

void collector_next_epoch(struct collector *collector, struct trace_writer *successor, uint64_t now)
{
    collector->earlier_losses = all_losses(collector);
    collector->buffers_missing = 0;
    collector->writer = successor;
    EACH_TRACEE (tracee, collector)
        carry_over(collector, tracee, now);
}

void collector_forget(struct collector *collector, struct tracee *tracee)
{
    add_losses(collector, &collector->losses, tracee);
    EACH_TRACEE_THREAD (thread, tracee)
        forget_thread(collector, thread);
    collector->tracees.items[tracee->row] = NULL;
    collector->live_tracees--;
    pointer_map_free(&tracee->threads);
    map_free(&tracee->untimed_at);
    map_free(&tracee->written_counts);
    map_free(&tracee->span_names);
    index_free(&tracee->spans);
    index_free(&tracee->tids);
    bytes_free(&tracee->notes);
    close_fd(&tracee->pidfd);
    free(tracee->objects.items);
    free(tracee->functions);
    free(tracee);
}
