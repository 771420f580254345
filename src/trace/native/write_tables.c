// Encodes the rows of the tables, and the state: what changes as the recording goes on.
#include <errno.h>
#include <stdio.h>

#include "base/memory.h"
#include "trace/native/output.h"

enum { ROWS_CHUNK_SIZE = 64 << 10 };

static void put_number(struct trace_writer *writer, uint64_t value)
{
    bytes_varint(&writer->tables.row, value);
}

static void put_text(struct trace_writer *writer, const char *text)
{
    size_t size = text ? strnlen(text, MAX_TEXT_SIZE) : 0;
    put_number(writer, text ? size + 1 : 0);
    bytes_append(&writer->tables.row, text, size);
}

static void end_row(struct trace_writer *writer, enum row_kind kind)
{
    struct bytes *row = &writer->tables.row, *pending = &writer->tables.pending;
    size_t start = pending->size;
    bytes_varint(pending, kind);
    bytes_varint(pending, row->size);
    bytes_append(pending, row->data, row->size);
    row->size = 0;
    if (kind == ROW_OBJECT || kind == ROW_FUNCTION)
        bytes_append(&writer->tables.lasting, pending->data + start, pending->size - start);
    if (pending->size >= ROWS_CHUNK_SIZE && kind != ROW_HEADER)
        output_rows(writer);
}

static uint32_t next_row(struct trace_writer *writer, uint32_t *count)
{
    if (*count == MAX_ROWS && !writer->failure)
        writer->failure = EOVERFLOW;
    return (*count)++;
}

void trace_writer_set_header(struct trace_writer *writer, const struct trace_header *header)
{
    put_number(writer, header->started_unix_ns);
    put_number(writer, header->runs);
    put_text(writer, header->command);
    put_text(writer, header->host);
    put_text(writer, header->architecture);
    put_text(writer, header->clock);
    put_text(writer, header->options);
    put_number(writer, header->period_ns);
    put_number(writer, header->label_count);
    for (size_t i = 0; i < header->label_count; i++)
        put_text(writer, header->labels[i]);
    end_row(writer, ROW_HEADER);
}

uint32_t trace_writer_add_object(struct trace_writer *writer, const struct trace_object *object)
{
    uint32_t index = next_row(writer, &writer->tables.objects);
    put_number(writer, index);
    put_text(writer, object->path);
    put_text(writer, object->build_id);
    end_row(writer, ROW_OBJECT);
    return index;
}

uint32_t trace_writer_add_function(struct trace_writer *writer,
                                   const struct trace_function *function)
{
    const char *name = function->name ? function->name : "";
    const char *symbol = function->symbol ? function->symbol : "";
    uint32_t index = next_row(writer, &writer->tables.functions);
    put_number(writer, index);
    put_number(writer, (uint32_t)(function->object + 1));
    put_number(writer, function->xray_id);
    put_number(writer, function->address);
    put_number(writer, function->line);
    put_text(writer, name);
    put_text(writer, strcmp(symbol, name) == 0 ? NULL : symbol);
    put_text(writer, function->file);
    put_text(writer, function->unit);
    end_row(writer, ROW_FUNCTION);
    return index;
}

void trace_writer_set_run(struct trace_writer *writer, uint32_t run)
{
    writer->tables.run = run;
}

void trace_writer_set_process(struct trace_writer *writer, uint32_t index,
                              const struct trace_process *process)
{
    put_number(writer, index);
    put_number(writer, process->pid);
    put_number(writer, process->parent_pid);
    put_number(writer, (uint32_t)process->wait_status + 1U);
    put_text(writer, process->name);
    put_number(writer, writer->tables.run);
    put_number(writer, process->crashed_tid);
    put_number(writer, process->vanished);
    end_row(writer, ROW_PROCESS);
}

uint32_t trace_writer_add_process(struct trace_writer *writer, const struct trace_process *process)
{
    uint32_t index = next_row(writer, &writer->tables.processes);
    trace_writer_set_process(writer, index, process);
    return index;
}

void trace_writer_set_thread(struct trace_writer *writer, uint32_t index,
                             const struct trace_thread *thread)
{
    uint64_t start = output_time(writer, thread->start), end = output_time(writer, thread->end);
    put_number(writer, index);
    put_number(writer, thread->process);
    put_number(writer, thread->tid);
    put_number(writer, start);
    put_number(writer, end > start ? end - start : 0);
    put_text(writer, thread->name);
    end_row(writer, ROW_THREAD);
}

uint32_t trace_writer_add_thread(struct trace_writer *writer, const struct trace_thread *thread)
{
    uint32_t index = next_row(writer, &writer->tables.threads);
    trace_writer_set_thread(writer, index, thread);
    return index;
}

void trace_writer_demotion(struct trace_writer *writer, const struct trace_demotion *demotion)
{
    put_number(writer, demotion->function);
    put_number(writer, demotion->process);
    put_number(writer, output_time(writer, demotion->time));
    end_row(writer, ROW_DEMOTION);
}

void trace_writer_count(struct trace_writer *writer, const struct trace_count *count)
{
    put_number(writer, count->function);
    put_number(writer, count->thread);
    put_number(writer, count->calls);
    end_row(writer, ROW_COUNT);
}

void trace_writer_mute(struct trace_writer *writer, const struct trace_mute *mute)
{
    put_number(writer, mute->function);
    put_number(writer, mute->process);
    put_number(writer, output_time(writer, mute->time));
    end_row(writer, ROW_MUTE);
}

void trace_writer_bounded(struct trace_writer *writer, uint32_t function)
{
    if (map_get(&writer->tables.bounded, function))
        return;
    map_put(&writer->tables.bounded, function, 1);
    put_number(writer, function);
    end_row(writer, ROW_BOUNDED);
}

void trace_writer_looks(struct trace_writer *writer, uint32_t function, uint64_t looks,
                        uint64_t over)
{
    map_add(&writer->tables.looks, function, looks);
    map_add(&writer->tables.looks_over, function, over);
}

void looks_flush(struct trace_writer *writer)
{
    for (size_t i = 0; i < writer->tables.looks.capacity; i++) {
        const struct map_entry *entry = &writer->tables.looks.entries[i];
        if (!entry->value)
            continue;
        put_number(writer, entry->key);
        put_number(writer, entry->value);
        put_number(writer, map_get(&writer->tables.looks_over, entry->key));
        end_row(writer, ROW_LOOKS);
    }
}

void trace_writer_trigger(struct trace_writer *writer, const struct trace_trigger *trigger)
{
    put_number(writer, trigger->function);
    put_number(writer, trigger->thread);
    put_number(writer, output_time(writer, trigger->start));
    put_number(writer, output_time(writer, trigger->end));
    end_row(writer, ROW_TRIGGER);
}

void trace_writer_note(struct trace_writer *writer, const char *text)
{
    put_text(writer, text);
    end_row(writer, ROW_NOTE);
}

void trace_writer_missing(struct trace_writer *writer, const char *what, const char *why_format,
                          ...)
{
    SCOPED(free_pointer) char *why = FORMATTED(why_format);
    SCOPED(free_pointer) char *sentence = xasprintf(OMISSION_FORMAT, what, why);
    put_text(writer, sentence);
    put_text(writer, what);
    put_text(writer, why);
    end_row(writer, ROW_NOTE);
}

void trace_writer_clock(struct trace_writer *writer, uint64_t ticks_per_second)
{
    writer->state.changed |= writer->state.ticks_per_second != ticks_per_second;
    writer->state.ticks_per_second = ticks_per_second;
}

void trace_writer_has_waits(struct trace_writer *writer, bool has_waits)
{
    writer->state.changed |= writer->state.has_waits != has_waits;
    writer->state.has_waits = has_waits;
}

void trace_writer_has_blocking(struct trace_writer *writer)
{
    writer->state.changed |= !writer->state.has_blocking;
    writer->state.has_blocking = true;
}

void trace_writer_losses(struct trace_writer *writer, const struct trace_losses *losses)
{
    writer->state.changed |= memcmp(&writer->state.losses, losses, sizeof *losses) != 0;
    writer->state.losses = *losses;
}

void trace_writer_calibration(struct trace_writer *writer,
                              const struct trace_calibration *calibration)
{
    writer->state.changed = true;
    writer->state.calibration = *calibration;
}

static void put_double(struct bytes *out, double value)
{
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    bytes_fixed(out, bits, sizeof bits);
}

void state_encode(const struct trace_writer *writer, struct bytes *out)
{
    bytes_varint(out, writer->state.mode);
    bytes_varint(out, (writer->state.has_waits ? STATE_HAS_WAITS : 0) |
                          (writer->state.has_blocking ? STATE_HAS_BLOCKING : 0));
    bytes_varint(out, writer->state.ticks_per_second);
    bytes_varint(out, writer->state.duration);

    const struct trace_losses *losses = &writer->state.losses;
    bytes_varint(out, losses->lost_events + writer->state.too_deep_events);
    bytes_varint(out, losses->overwritten_events);
    bytes_varint(out, losses->filtered_calls);
    bytes_varint(out, losses->skipped_functions);

    for (size_t kind = CHUNK_TABLES; kind <= CHUNK_WAITS; kind++)
        bytes_varint(out, writer->chunk_counts[kind]);

    const struct trace_calibration *calibration = &writer->state.calibration;
    uint32_t count = MIN(calibration->count, (uint32_t)TRACE_MAX_COSTS);
    bytes_varint(out, count);
    for (uint32_t i = 0; i < count; i++) {
        put_double(out, calibration->points[i].measured_ns);
        put_double(out, calibration->points[i].inside_ns);
        put_double(out, calibration->points[i].outside_ns);
    }
    bytes_varint(out, losses->triggers_fired);
    bytes_varint(out, losses->stalls);
    bytes_varint(out, losses->stall_ns);
    bytes_varint(out, losses->longest_stall_ns);
}
