// xray-fdr: a flight recording, encoded when it is finalised. The engine's buffers are sized so
// that each becomes one of XRay's, of `buffer_size` bytes at most after its extents.
#include <sys/mman.h>

#include "runtime/engine/arena/listing.h"
#include "runtime/os/clock.h"
#include "runtime/os/say.h"
#include "runtime/os/text.h"
#include "runtime/xray/events.h"
#include "runtime/xray/handlers.h"
#include "runtime/xray/mode.h"
#include "runtime/xray/settings.h"

enum {
    METADATA = sizeof(struct xray_fdr_metadata),
    FUNCTION = sizeof(struct xray_fdr_function),
    OPENING = 4 * METADATA, // after the extents; the engine's takes 16 bytes
    SMALLEST_BUFFER = OPENING + 32,
    ROOMY_BUFFER = 256,
    FDR_OBJECTS = 1 << (32 - XRAY_FDR_ID_SHIFT - XRAY_OBJECT_SHIFT),
    WORTH_RETURNING = 256 << 10,
    NS_PER_US = 1000,
};

// What the format cannot hold, and what memory could not. The next flush reports them.
static struct {
    uint64_t empty_events, high_objects;
} left_out;

struct encoder {
    struct image *image;
    uint64_t ticks_per_second;
    struct counter_reading now;
    uint32_t tid;
    char *start, *next, *end; // of the open buffer, whose extents are not yet known
    uint64_t time;
    uint32_t cpu;
};

static uint64_t buffer_limit(void)
{
    return MAX(setting(OPTION_FDR_BUFFER_SIZE), (uint64_t)SMALLEST_BUFFER);
}

static struct xray_fdr_metadata *put(struct encoder *encoder, enum xray_fdr_tag tag)
{
    struct xray_fdr_metadata *record = (struct xray_fdr_metadata *)encoder->next;
    *record = (struct xray_fdr_metadata){.tag = tag};
    encoder->next += METADATA;
    return record;
}

static void put_cpu(struct encoder *encoder, uint32_t cpu, uint64_t time)
{
    struct xray_fdr_metadata *record = put(encoder, XRAY_FDR_NEW_CPU);
    record->cpu.number = (uint16_t)(encoder->cpu = cpu);
    record->cpu.time = encoder->time = time;
}

static void close_buffer(struct encoder *encoder)
{
    size_t size = (size_t)(encoder->next - encoder->start);
    if (size)
        ((struct xray_fdr_metadata *)encoder->start)->extents = size - METADATA;
    encoder->image->size += size;
    encoder->start = encoder->next = encoder->end = NULL;
}

static bool open_buffer(struct encoder *encoder, uint32_t cpu, uint64_t time)
{
    close_buffer(encoder);
    encoder->start = encoder->next = image_reserve(encoder->image, METADATA + buffer_limit());
    if (!encoder->start)
        return false;
    encoder->end = encoder->start + METADATA + buffer_limit();
    uint64_t age = encoder->now.ticks - MIN(time, encoder->now.ticks);
    uint64_t ns = encoder->now.ns -
                  MIN(scale(age, NS_PER_SECOND, encoder->ticks_per_second), encoder->now.ns);
    put(encoder, XRAY_FDR_EXTENTS);
    put(encoder, XRAY_FDR_NEW_BUFFER)->tid = (int32_t)encoder->tid;
    struct xray_fdr_metadata *wall = put(encoder, XRAY_FDR_WALL_TIME);
    wall->wall.seconds = (int64_t)(ns / NS_PER_SECOND);
    wall->wall.microseconds = (int32_t)(ns % NS_PER_SECOND / NS_PER_US);
    put(encoder, XRAY_FDR_PID)->pid = (int32_t)page.pid;
    put_cpu(encoder, cpu, time);
    return true;
}

// Makes room for the event's `size` bytes, and brings the running time within its reach. Only
// several long pauses can make a buffer spill into a second one.
static bool prepare(struct encoder *encoder, const struct event *event, size_t size)
{
    bool moved = event->cpu != encoder->cpu;
    bool wrapped = event->time - encoder->time > XRAY_FDR_MAX_DELTA;
    if (size + (moved || wrapped ? METADATA : 0) > (size_t)(encoder->end - encoder->next))
        return OPENING + size <= buffer_limit() && open_buffer(encoder, event->cpu, event->time);
    if (moved)
        put_cpu(encoder, event->cpu, event->time);
    else if (wrapped)
        put(encoder, XRAY_FDR_TSC_WRAP)->time = encoder->time = event->time;
    return true;
}

static uint32_t advance(struct encoder *encoder, uint64_t time)
{
    uint64_t delta = time - encoder->time;
    encoder->time = time;
    return (uint32_t)delta;
}

static bool put_call(struct encoder *encoder, const struct event *event)
{
    bool argument = event->kind == XRAY_ENTER_ARG;
    if (!prepare(encoder, event, FUNCTION + (argument ? METADATA : 0)))
        return false;
    struct xray_fdr_function record = {xray_fdr_function_word(event->id, event->kind),
                                       advance(encoder, event->time)};
    __builtin_memcpy(encoder->next, &record, sizeof record);
    encoder->next += FUNCTION;
    if (argument)
        put(encoder, XRAY_FDR_ARGUMENT)->argument = event->value;
    return true;
}

static bool put_payload(struct encoder *encoder, const struct event *event)
{
    bool typed = event->kind == XRAY_TYPED_EVENT;
    if (!prepare(encoder, event, METADATA + event->size))
        return false;
    struct xray_fdr_metadata *record =
        put(encoder, typed ? XRAY_FDR_TYPED_EVENT : XRAY_FDR_CUSTOM_EVENT);
    record->event.size = (int32_t)event->size;
    record->event.delta = (int32_t)advance(encoder, event->time);
    record->event.type = (uint16_t)event->value;
    memcpy(encoder->next, event->data, event->size);
    encoder->next += event->size;
    return true;
}

static void encode(struct encoder *encoder, const struct arena_buffer *buffer)
{
    struct event_reader reader = events_of(buffer);
    encoder->tid = buffer->tid;
    for (struct event event = {0}; events_next(&reader, &event);) {
        bool call = event.kind <= XRAY_ENTER_ARG;
        if (call && event.id >> XRAY_OBJECT_SHIFT >= FDR_OBJECTS)
            left_out.high_objects++;
        else if (!call && !event.size)
            left_out.empty_events++;
        else if (call ? !put_call(encoder, &event) : !put_payload(encoder, &event))
            fdr_mode.lost_events++;
    }
    close_buffer(encoder);
}

static struct encoder begin_encoding(const struct arena_config *config)
{
    struct encoder encoder = {.image = fdr_mode.image,
                              .ticks_per_second = config->ticks_per_second,
                              .now = clock_compare(ARENA_CLOCK_COUNTER)};
    if (config->clock != ARENA_CLOCK_COUNTER)
        encoder.now.ticks = encoder.now.ns;
    return encoder;
}

// So that a large ring and its image are not both in memory at once. The header stays.
static void return_pages(struct arena_buffer *buffer, size_t size)
{
    uintptr_t mask = -sys_page_size(), from = ((uintptr_t)(buffer + 1) + ~mask) & mask;
    if (size >= WORTH_RETURNING)
        sys(SYS_madvise, from, (((uintptr_t)buffer + size) & mask) - from, MADV_DONTNEED);
}

static uint64_t start_time(const struct arena_buffer *buffer)
{
    return buffer->started;
}

static void drain(struct session *session)
{
    struct encoder encoder = begin_encoding(&session->config);
    SCOPED(buffers_free_list) struct buffer_list list = {0};
    bool in_order = buffers_list(&list, session, true, start_time);
    for (uint32_t i = 0; i < (in_order ? list.count : buffers_used(session)); i++) {
        uint32_t index = in_order ? list.items[i].index : i;
        if (buffer_state(session, index) != SLOT_HELD)
            continue;
        encode(&encoder, arena_buffer(&session->view, index));
        return_pages(arena_buffer(&session->view, index), session->view.layout.buffer_size);
    }
}

static size_t buffer_size(const char *bytes)
{
    return METADATA + ((const struct xray_fdr_metadata *)bytes)->extents;
}

static bool wants_file(void)
{
    if (left_out.empty_events)
        say("xray-fdr lost %lu events of size 0, which its format cannot hold",
            left_out.empty_events);
    if (left_out.high_objects)
        say("xray-fdr lost %lu events of objects from %lu up, whose ids its format cannot hold",
            left_out.high_objects, (unsigned long)FDR_OBJECTS);
    // llvm-xray rejects a log with no buffer.
    if (fdr_mode.image->size == IMAGE_HEADER_SIZE && fdr_mode.image->references == 1) {
        struct arena_config config = mode_config(ARENA_FLIGHT, 0);
        struct encoder encoder = begin_encoding(&config);
        encoder.tid = (uint32_t)sys(SYS_gettid);
        open_buffer(&encoder, 0, encoder.now.ticks);
        close_buffer(&encoder);
    }
    return !setting(OPTION_FDR_NO_FILE);
}

static struct session *create_ring(struct arena_config *config, uint64_t size, uint64_t count)
{
    static const struct session_traits traits = {.wants = FUNCTION_XRAY,
                                                 .xray_conventions = true,
                                                 .notes_cpu = true,
                                                 .hands_in_at_thread_end = true,
                                                 .orphaned = mode_orphaned};
    if (!size || size > INT32_MAX || !count || count > INT32_MAX)
        return NULL;
    if (size < SMALLEST_BUFFER)
        say_once("xray-fdr: buffer_size=%lu cannot hold a call; using %lu", size, buffer_limit());
    // Where it can be spared, one TSC_WRAP is allowed for.
    uint64_t room = buffer_limit() - (OPENING - 16) - (size >= ROOMY_BUFFER ? METADATA : 0);
    config->quota = (uint32_t)count;
    return session_create(config, sizeof(struct arena_buffer) + (room & ~15U), &traits);
}

static struct session *create(void)
{
    uint64_t size = setting(OPTION_FDR_BUFFER_SIZE), count = setting(OPTION_FDR_BUFFERS);
    struct arena_config config = mode_config(ARENA_FLIGHT, setting(OPTION_FDR_THRESHOLD));
    fdr_mode.image = image_create(SIZE_MAX / 4);
    struct session *session = fdr_mode.image ? create_ring(&config, size, count) : NULL;
    if (!session) {
        say_once("xray-fdr cannot make a ring of buffer_max=%lu times buffer_size=%lu bytes", count,
                 size);
        return NULL;
    }
    *(struct xray_file_header *)fdr_mode.image->bytes =
        xray_header(XRAY_FILE_FDR, config.ticks_per_second, buffer_limit());
    left_out.empty_events = left_out.high_objects = 0;
    return session;
}

struct mode fdr_mode = {
    .group = GROUP_FDR,
    .takes = (1 << HANDLER_SLOTS) - 1,
    .create = create,
    .drain = drain,
    .buffer_size = buffer_size,
    .wants_file = wants_file,
    .loss_advice = "each thread needs a buffer (raise buffer_max), and each event must fit in one "
                   "(raise buffer_size)",
};
