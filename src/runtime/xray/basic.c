// xray-basic: a trace whose full buffers the threads write to the file themselves.
//
// A flush also writes what other threads have committed so far, and leaves them their buffers. The
// link in each one's pool entry, which is unused meanwhile, says how many of its words are written.
#include "runtime/engine/arena/listing.h"
#include "runtime/engine/arena/pool.h"
#include "runtime/engine/thread.h"
#include "runtime/os/clock.h"
#include "runtime/os/say.h"
#include "runtime/xray/events.h"
#include "runtime/xray/handlers.h"
#include "runtime/xray/log_name.h"
#include "runtime/xray/mode.h"
#include "runtime/xray/settings.h"

enum {
    MAX_RECORDS = 1 << 20, // leaves the arena room for a thousand threads
    MAX_THREADS = 1 << 16,
    OPENING_WORDS = 2, // the time and the processor
    BATCH = 4096 + 2,  // records in one write
    MARGINS_PER_SECOND = 100000,
};

union record {
    struct xray_basic_function function;
    struct xray_basic_argument argument;
};

static struct log_file file;
static enum { FILE_NONE, FILE_EMPTY, FILE_BEGUN, FILE_FAILED } file_state;

static void open_file(const struct session *session)
{
    struct xray_file_header header =
        xray_header(XRAY_FILE_BASIC, session->config.ticks_per_second, 0);
    if (file_state == FILE_NONE)
        file_state = log_file_create(&file) && log_file_append(&file, &header, sizeof header)
                         ? FILE_EMPTY
                         : FILE_FAILED;
}

static void append(const union record *records, size_t count)
{
    if (!count || file_state == FILE_FAILED)
        return;
    if (log_file_append(&file, records, count * sizeof *records))
        file_state = FILE_BEGUN;
    else
        basic_mode.lost_events += count;
}

static void write_events(struct event_reader reader, const uint64_t *from, uint32_t tid)
{
    static union record batch[BATCH];
    union record *next = batch;
    struct event event = {0};
    uint32_t pid = page.pid;
    while (events_next(&reader, &event)) {
        if (unlikely(reader.words.next <= from || event.kind > XRAY_ENTER_ARG))
            continue;
        const struct xray_basic_function call = next++->function =
            (struct xray_basic_function){.type = XRAY_BASIC_FUNCTION,
                                         .cpu = (uint8_t)event.cpu,
                                         .kind = event.kind,
                                         .function = (int32_t)event.id,
                                         .time = event.time,
                                         .tid = tid,
                                         .pid = pid};
        if (unlikely(event.kind == XRAY_ENTER_ARG))
            next++->argument = xray_argument_of(&call, event.value);
        if (unlikely(next >= batch + BATCH - 1)) {
            append(batch, (size_t)(next - batch));
            next = batch;
        }
    }
    append(batch, (size_t)(next - batch));
}

// An entry from before this time can no longer be erased. A thread that is inside a probe may have
// read the clock long ago.
static uint64_t settled_before(const struct session *session, const struct arena_buffer *buffer)
{
    const struct arena_config *config = &session->config;
    uint64_t age = config->min_ticks + config->ticks_per_second / MARGINS_PER_SECOND;
    uint64_t now = clock_read(config->clock);
    for (const struct thread *thread = page.threads; thread;) {
        if (thread->tid == buffer->tid && thread->guard)
            return 0;
        thread = thread->next == page.threads ? NULL : thread->next;
    }
    return now > age ? now - age : 0;
}

// Leaves out the last entries, if their calls may yet turn out too short. Each erasure is counted
// before its place is used again, so an unchanged count proves a clean read. The gate and the lock
// see to it that the thread has one event left at most.
static struct event_reader settled_events(const struct session *session,
                                          const struct arena_buffer *buffer)
{
    uint64_t cutoff = settled_before(session, buffer), erasures;
    struct event_reader settled;
    do {
        erasures = __atomic_load_n(&buffer->filtered_calls, __ATOMIC_ACQUIRE);
        struct event_reader reader = settled = events_of(buffer);
        settled.words.end = settled.words.next;
        for (struct event event = {0}; events_next(&reader, &event);)
            if ((event.kind != XRAY_ENTER && event.kind != XRAY_ENTER_ARG) || event.time < cutoff)
                settled.words.end = reader.words.next;
        atomic_signal_fence(memory_order_seq_cst);
    } while (erasures != __atomic_load_n(&buffer->filtered_calls, __ATOMIC_ACQUIRE));
    return settled;
}

static void write_buffer(struct session *session, uint32_t index)
{
    const struct arena_buffer *buffer = arena_buffer(&session->view, index);
    bool full = buffer_state(session, index) == SLOT_FULL;
    bool final = full || session->stopped || !session->config.min_ticks;
    struct event_reader reader = final ? events_of(buffer) : settled_events(session, buffer);
    uint32_t *written = &pool_entry(session, index)->next;
    if (setting(OPTION_BASIC_DEPTH)) // to the engine, 0 is no limit
        write_events(reader, reader.words.next + *written, buffer->tid);
    *written = full ? 0 : MAX(*written, (uint32_t)(reader.words.end - reader.words.next));
    if (full)
        pool_recycle(session, index);
}

static uint64_t first_time(const struct arena_buffer *buffer)
{
    struct event_reader reader = events_of(buffer);
    struct event event = {0};
    return events_next(&reader, &event) ? event.time : UINT64_MAX;
}

static uint64_t start_time(const struct arena_buffer *buffer)
{
    return buffer->started;
}

// Allocates nothing, so that buffers go back to the pool whatever happens.
static uint32_t earliest(const struct session *session, bool held_too,
                         uint64_t (*time_of)(const struct arena_buffer *))
{
    uint32_t found = NO_BUFFER;
    uint64_t least = UINT64_MAX;
    for (uint32_t index = 0; index < buffers_used(session); index++) {
        enum slot_state state = buffer_state(session, index);
        if (state != SLOT_FULL && !(held_too && state == SLOT_HELD))
            continue;
        uint64_t time = time_of(arena_buffer(&session->view, index));
        found = time < least ? index : found;
        least = MIN(time, least);
    }
    return found;
}

static void write_full_buffers(struct session *session)
{
    uint32_t index;
    // `llvm-xray account` refuses any record that is older than the file's first.
    if (file_state == FILE_EMPTY && (index = earliest(session, true, first_time)) != NO_BUFFER) {
        gate_advance();
        write_buffer(session, index);
    }
    while (session->row->queued && (index = earliest(session, false, start_time)) != NO_BUFFER)
        write_buffer(session, index);
}

static void consume(struct session *session)
{
    HOLD_LOCK();
    if (session != basic_mode.session)
        return;
    open_file(session);
    if (session->row->queued)
        write_full_buffers(session);
}

static void drain(struct session *session)
{
    if (!buffers_used(session))
        return;
    open_file(session);
    write_full_buffers(session);
    gate_advance();
    for (uint32_t index = 0; index < buffers_used(session); index++)
        if (buffer_state(session, index) == SLOT_HELD)
            write_buffer(session, index);
}

static void forked(struct session *session)
{
    (void)session;
    basic_mode.lost_events = 0;
}

static struct session *create(void)
{
    static const struct session_traits traits = {.wants = FUNCTION_XRAY,
                                                 .xray_conventions = true,
                                                 .erases_arguments = true,
                                                 .notes_cpu = true,
                                                 .hands_in_at_thread_end = true,
                                                 .consume = consume,
                                                 .orphaned = mode_orphaned,
                                                 .forked = forked};
    // An entry with its argument takes three words.
    uint64_t records = MIN(MAX(setting(OPTION_BASIC_RECORDS), UINT64_C(3)), (uint64_t)MAX_RECORDS);
    uint32_t size = (sizeof(struct arena_buffer) + (OPENING_WORDS + records) * 8 + 15) & ~15U;
    struct arena_config config = mode_config(ARENA_TRACE, setting(OPTION_BASIC_THRESHOLD));
    config.max_depth = (uint32_t)MIN(setting(OPTION_BASIC_DEPTH), (uint64_t)INT32_MAX);
    config.quota = mode_affordable(MAX_THREADS, size);
    struct session *session = session_create(&config, size, &traits);
    if (!session)
        say_once("xray-basic cannot start: out of memory for thread_buffer_size=%lu", records);
    return session;
}

struct mode basic_mode = {
    .group = GROUP_BASIC,
    .takes = 1 << HANDLER_PLAIN | 1 << HANDLER_ARGUMENT,
    .clears = 1 << HANDLER_CUSTOM | 1 << HANDLER_TYPED,
    .create = create,
    .drain = drain,
    .loss_advice = "memory ran out, or the log could not be written",
};
