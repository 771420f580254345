#include "collect/read_counts.h"

void counts_scan(struct buffer_list *buffers, const struct collector *collector,
                 const struct tracee *tracee)
{
    buffers_scan_kinds(buffers, &collector->view, tracee->row,
                       STATE_BIT(SLOT_HELD) | STATE_BIT(SLOT_FULL), KIND_BIT(BUFFER_COUNTS));
}

static void read_buffer(struct collector *collector, struct tracee *tracee,
                        const struct buffer *buffer, bool last)
{
    struct tracee_thread *thread = tracee_thread(collector, tracee, buffer);
    // The thread may have run nothing but counted functions.
    if (buffer->header->ended)
        thread->ended = buffer->header->ended;
    size_t count;
    const struct arena_counter *counters = buffer_counters(buffer, &count);
    for (size_t i = 0; i < count; i++) {
        uint64_t place = (uint64_t)buffer->index << 32 | i;
        uint64_t calls = counter_calls(&counters[i]),
                 before = map_get(&tracee->written_counts, place);
        // One that ended in an earlier epoch has no number, but its buffer will be used again.
        if (calls > before && thread->number != TRACE_NONE)
            trace_writer_count(
                collector->writer,
                &(struct trace_count){tracee_function(collector, tracee, counters[i].id),
                                      thread->number, calls - before});
        if (before || !last)
            map_put(&tracee->written_counts, place, last ? 0 : MAX(calls, before));
    }
}

void counts_read_last(struct collector *collector, struct tracee *tracee,
                      const struct buffer *buffer)
{
    read_buffer(collector, tracee, buffer, true);
}

void counts_write(struct collector *collector, struct tracee *tracee)
{
    SCOPED(buffers_free) struct buffer_list buffers = {0};
    counts_scan(&buffers, collector, tracee);
    for (size_t i = 0; i < buffers.all.count; i++)
        read_buffer(collector, tracee, &buffers.all.items[i], false);
}
