// Encodes waits and blocking calls as short runs, each of one thread. They stay uncompressed, so
// that a reader can fetch one run without the rest of its chunk.
#include "trace/native/output.h"

enum { WAITS_PER_CHUNK = 32 << 10, LONGEST_SITE_TEXT = 4096 };

ORDERING(by_thread, struct pending_wait,
         COMPARE(a->thread, b->thread) ?: COMPARE(a->order, b->order));

// A site is spelled out where a run first has it, and goes by its number from then on.
struct run_sites {
    const struct pending_wait *first_uses[WAITS_PER_RUN];
    size_t count;
};

static void put_site(const struct bytes *sites, struct run_sites *known,
                     const struct pending_wait *wait, struct bytes *body)
{
    const uint8_t *site = sites->data + wait->site;
    size_t number = 0;
    for (; number < known->count; number++) {
        const struct pending_wait *other = known->first_uses[number];
        if (other->site_size == wait->site_size &&
            memcmp(sites->data + other->site, site, wait->site_size) == 0)
            break;
    }
    bytes_varint(body, number);
    if (number == known->count) {
        known->first_uses[known->count++] = wait;
        bytes_append(body, site, wait->site_size);
    }
}

// Encodes the run that begins at `waits`, and returns its length.
static size_t put_run(const struct bytes *sites, const struct pending_wait *waits, size_t most,
                      struct bytes *directory, struct bytes *body)
{
    struct run_sites known;
    known.count = 0;
    size_t count = 0, offset = body->size;
    uint64_t start = waits[0].wait.start, time = start;
    for (; count < most && waits[count].thread == waits[0].thread; count++) {
        const struct trace_wait *wait = &waits[count].wait;
        uint64_t from = MAX(wait->start, time), to = MAX(wait->end, from);
        bytes_varint(body, from - time);
        bytes_varint(body, (to - from) << 1 | wait->runnable);
        time = to;
        if (!waits[count].site_size)
            continue;
        put_site(sites, &known, &waits[count], body);
        bytes_varint(body,
                     zigzag_encode(waits[count].address - (count ? waits[count - 1].address : 0)));
        bytes_varint(body, waits[count].waker_tid);
        bytes_varint(body, waits[count].woken ? 1 + to - MIN(waits[count].woken, to) : 0);
    }
    bytes_varint(directory, waits[0].thread);
    bytes_varint(directory, start);
    bytes_varint(directory, time - start);
    bytes_varint(directory, body->size - offset);
    return count;
}

static void flush(struct trace_writer *writer, struct pending_waits *pending, enum chunk_kind kind)
{
    struct pending_wait *waits = pending->list.items;
    size_t count = pending->list.count;
    if (!count)
        return;
    qsort(waits, count, sizeof *waits, by_thread);
    SCOPED(bytes_free) struct bytes directory = {0};
    for (size_t i = 0; i < count;)
        i += put_run(&pending->sites, waits + i, MIN(count - i, (size_t)WAITS_PER_RUN), &directory,
                     &writer->body);
    output_data(writer, kind, &directory);
    pending->list.count = pending->sites.size = 0;
}

void waits_flush(struct trace_writer *writer)
{
    flush(writer, &writer->waits, CHUNK_WAITS);
    flush(writer, &writer->blocking, CHUNK_BLOCKING);
}

static void add_pending(struct trace_writer *writer, struct pending_waits *pending,
                        struct pending_wait wait)
{
    wait.order = (uint32_t)pending->list.count;
    wait.wait.start = output_time(writer, wait.wait.start);
    wait.wait.end = output_time(writer, wait.wait.end);
    vector_push(&pending->list, wait);
    if (pending->list.count == WAITS_PER_CHUNK)
        waits_flush(writer);
}

void trace_writer_wait(struct trace_writer *writer, uint32_t thread, const struct trace_wait *wait)
{
    add_pending(writer, &writer->waits, (struct pending_wait){thread, .wait = *wait});
}

static void put_string(struct bytes *out, const char *text)
{
    bytes_append(out, text ? text : "", text ? strnlen(text, LONGEST_SITE_TEXT) : 0);
    bytes_fixed(out, 0, 1);
}

void trace_writer_blocking(struct trace_writer *writer, uint32_t thread,
                           const struct trace_blocking *blocking)
{
    struct bytes *sites = &writer->blocking.sites;
    uint32_t offset = (uint32_t)sites->size;
    bytes_varint(sites, blocking->site.kind);
    bytes_varint(sites, blocking->site.line);
    put_string(sites, blocking->site.in);
    put_string(sites, blocking->site.file);
    trace_writer_has_blocking(writer);
    add_pending(
        writer, &writer->blocking,
        (struct pending_wait){thread, .wait = {.start = blocking->start, .end = blocking->end},
                              .woken = output_time(writer, blocking->woken),
                              .address = blocking->address, .waker_tid = blocking->waker_tid,
                              .site = offset, .site_size = (uint32_t)sites->size - offset});
}
