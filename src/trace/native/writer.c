// The writer's life: opening, flushing, moving to another file and finishing.
#include <errno.h>

#include "trace/native/output.h"

struct trace_writer *trace_writer_new(int fd, const char *path, const struct trace_header *header)
{
    struct trace_writer *writer = xcalloc(1, sizeof *writer);
    writer->fd = fd;
    writer->path = xstrdup(path);
    writer->state.mode = header->mode;
    writer->state.has_waits = header->has_waits;
    writer->state.start_ticks = header->start_ticks;
    writer->state.ticks_per_second = header->ticks_per_second;

    trace_writer_set_header(writer, header);
    const struct bytes *row = &writer->tables.pending;
    writer->recording = chunk_checksum(row->data, row->size) ^ (uint32_t)header->start_ticks;
    output_begin(writer);
    output_rows(writer);
    return writer;
}

struct trace_writer *trace_writer_successor(const struct trace_writer *earlier, int fd,
                                            const char *path, const struct trace_header *header)
{
    struct trace_writer *writer = trace_writer_new(fd, path, header);
    const struct bytes *rows = &earlier->tables.lasting;
    writer->tables.objects = earlier->tables.objects;
    writer->tables.functions = earlier->tables.functions;
    bytes_append(&writer->tables.lasting, rows->data, rows->size);
    bytes_append(&writer->tables.pending, rows->data, rows->size);
    return writer;
}

static void flush_data(struct trace_writer *writer)
{
    streams_flush(writer);
    trees_flush(writer);
    waits_flush(writer);
}

void trace_writer_flush(struct trace_writer *writer)
{
    flush_data(writer);
    output_settle(writer);
}

bool trace_writer_failed(const struct trace_writer *writer)
{
    return writer->failure != 0;
}

uint64_t trace_writer_size(const struct trace_writer *writer)
{
    return writer->size;
}

void trace_writer_redirect(struct trace_writer *writer, int fd, const char *path, bool continued)
{
    char *copy = xstrdup(path);
    free(writer->path);
    writer->path = copy;
    writer->fd = fd;
    if (continued)
        return;
    writer->failure = 0;
    writer->size = 0;
    output_begin(writer);
}

static void writer_free(struct trace_writer *writer)
{
    free(writer->path);
    packer_free(&writer->packer);
    bytes_free(&writer->chunk);
    bytes_free(&writer->head);
    bytes_free(&writer->body);
    map_free(&writer->tables.bounded);
    map_free(&writer->tables.looks);
    map_free(&writer->tables.looks_over);
    bytes_free(&writer->tables.row);
    bytes_free(&writer->tables.pending);
    bytes_free(&writer->tables.lasting);
    bytes_free(&writer->tables.kept);
    free(writer->tables.chunks.items);
    event_columns_free(&writer->events.shared);
    bytes_free(&writer->events.directory);
    bytes_free(&writer->trees);
    free(writer->waits.list.items);
    free(writer->blocking.list.items);
    bytes_free(&writer->blocking.sites);
    free(writer);
}

bool trace_writer_finish(struct trace_writer *writer, uint64_t end_ticks, struct error *err)
{
    while (writer->events.streams)
        trace_stream_close(writer->events.streams, end_ticks);
    looks_flush(writer);
    flush_data(writer);
    writer->state.duration = output_time(writer, end_ticks);
    output_end(writer);

    errno = writer->failure;
    bool written = !writer->failure || error_errno(err, "cannot write %s", writer->path);
    writer_free(writer);
    return written;
}
