// Runs the collector over what a process recorded by itself, as if it came from a live arena.
#include <inttypes.h>
#include <unistd.h>

#include "base/scratch.h"
#include "base/units.h"
#include "collect/calibration.h"
#include "collect/dump.h"
#include "collect/read_notes.h"
#include "collect/read_trie.h"
#include "format/counter.h"

enum {
    CALIBRATION_MS = 10,
    SHORTEST_MEASUREMENT_NS = 10000000,
    MOST_DRIFT = 50, // a frequency that differs by more than this fraction has a suspend in it
};

// The collector reads the header and the row. Of the buffers it needs only their offsets.
struct stand_in {
    union {
        struct arena header;
        char page[ARENA_HEADER_SIZE];
    };
    struct arena_process row;
};

static struct trace_header describe(const struct dump *dump)
{
    const struct image_start *start = &dump->start;
    struct trace_header header = {.mode = start->mode,
                                  .ticks_per_second = start->ticks_per_second,
                                  .start_ticks = start->started,
                                  .runs = 1};
    struct cursor notes = cursor_make(dump->notes.data, dump->notes.size), run = {0};
    for (uint32_t type; note_next(&notes, &type, &run) && type != NOTE_RUN;)
        continue;
    struct counter_reading first, last = {dump->end.ticks, dump->end.monotonic_ns};
    first.ticks = cursor_u64(&run);
    first.ns = cursor_u64(&run);
    header.started_unix_ns = cursor_u64(&run);
    header.start_ticks = run.failed ? header.start_ticks : first.ticks;
    if (!run.failed && last.ticks > first.ticks && last.ns > first.ns && last.ns < INT64_MAX &&
        last.ns - first.ns > SHORTEST_MEASUREMENT_NS) {
        uint64_t measured = counter_frequency(first, last), estimate = start->ticks_per_second;
        if (MAX(measured, estimate) - MIN(measured, estimate) < estimate / MOST_DRIFT)
            header.ticks_per_second = measured;
    }
    header.architecture = note_text(&run);
    header.clock = note_text(&run);
    header.host = note_text(&run);
    header.options = note_text(&run);
    header.command = note_text(&run);
    return header;
}

static uint64_t latest_in(const struct buffer *buffer, bool trie)
{
    uint64_t latest = MAX(buffer->started, buffer->header->ended), high = 0;
    const union trie_record *record;
    size_t count, at = 0;
    const uint64_t *words = buffer_words(buffer, &count);
    for (uint32_t tag; trie && (tag = trie_next(buffer, &at, &record));)
        latest = tag == TRIE_NODE ? MAX(latest, record->node.start) : latest;
    for (; !trie && at < count; at++) {
        bool is_record = word_kind(words[at]) == WORD_RECORD;
        if (is_record && record_type(words[at]) == RECORD_TIME)
            high = words[at] << 32;
        else
            latest = MAX(latest, high | (uint32_t)words[at]);
        at += is_record ? record_words(words[at]) : 0;
    }
    return latest;
}

static bool ends_thread(const struct dump *dump, size_t at)
{
    const struct part *part = &dump->parts.items[at];
    return at + 1 == dump->parts.count || part[1].buffer.thread != part->buffer.thread;
}

// Where nobody noted the end, it is the last moment that any thread vouches for.
static bool find_end(struct dump *dump, uint64_t *now, struct error *err)
{
    bool trie = dump->start.mode <= ARENA_COUNT;
    *now = MAX(*now, dump->end.ticks);
    for (size_t i = 0; !dump->end.ticks && i < dump->parts.count; i++) {
        struct buffer buffer;
        if (!trie && !ends_thread(dump, i))
            continue;
        if (!dump_load(dump, &dump->parts.items[i], &buffer, err))
            return false;
        *now = MAX(*now, latest_in(&buffer, trie));
    }
    return true;
}

// Only flight buffers open with their stack. In a trace, what follows a hole starts from nothing.
static void mark_hole(struct tracee *tracee, const struct buffer *buffer)
{
    const struct tracee_thread *thread =
        (const struct tracee_thread *)map_get(&tracee->threads, buffer->thread);
    if (thread && thread->stream)
        trace_stream_add(thread->stream,
                         &(struct trace_event){.kind = EVENT_GAP, .time = buffer->started});
}

static bool read_parts(struct dump *dump, struct collector *collector, struct tracee *tracee,
                       uint64_t now, uint64_t *missing, struct error *err)
{
    uint32_t expected = 0;
    for (size_t i = 0; i < dump->parts.count; i++) {
        struct buffer buffer;
        if (!dump_load(dump, &dump->parts.items[i], &buffer, err))
            return false;
        if (buffer.sequence != expected && dump->start.mode != ARENA_FLIGHT) {
            *missing += buffer.sequence - expected;
            mark_hole(tracee, &buffer);
        }
        expected = ends_thread(dump, i) ? 0 : buffer.sequence + 1;
        // Every buffer is our own copy.
        ((struct arena_buffer *)buffer.header)->last = ends_thread(dump, i);
        collector_read(collector, tracee, &buffer, now);
    }
    return true;
}

static void note_trouble(const struct dump *dump, uint64_t missing, struct trace_writer *writer)
{
    const struct image_end *end = &dump->end;
    if (!dump->ended)
        trace_writer_missing(writer, "any later calls",
                             "the file has no end: it was cut short, or "
                             "process %" PRIu32 " still runs or was killed; then `fluoro snapshot "
                             "%" PRIu32 "` gives the rest",
                             dump->start.pid, dump->start.pid);
    if (dump->killed)
        trace_writer_note(writer, "the process ended without exiting normally, at an unknown time; "
                                  "open calls end at its last event");
    if (dump->damaged_bytes)
        trace_writer_missing(writer, "calls or names", "%s of the file is damaged, and was skipped",
                             format_size(dump->damaged_bytes).text);
    if (missing)
        trace_writer_missing(writer, "calls", "%s buffer%s could not be found",
                             format_count(missing).text, plural(missing));
    if (end->write_error)
        trace_writer_missing(writer, "calls", "the process could not write them (%s)",
                             strerror((int)end->write_error));
    if (end->faults & FAULT_MEMORY)
        trace_writer_missing(writer, "calls or names", "memory or /dev/shm ran out");
    if (end->faults & (FAULT_PATCHING | FAULT_SLEDS))
        trace_writer_missing(writer, "the calls of some functions",
                             "their sleds could not be patched");
}

static void note_unnamed(const struct catalog *catalog, struct trace_writer *writer)
{
    for (size_t i = 0; i < catalog->files.count; i++) {
        const struct catalog_file *file = catalog->files.items[i];
        if (file->object && !file->binary && !file->listed.count)
            trace_writer_missing(writer, "names",
                                 "%s was stripped or unreadable, so its functions have numbers "
                                 "only; read this file where it and its debug file are installed",
                                 file->path);
    }
}

static bool collect(struct dump *dump, struct collector *collector, uint64_t now, struct error *err)
{
    struct arena_process *row = arena_process(&collector->view, 0);
    row->state = PROCESS_LIVE;
    row->pid = dump->start.pid;
    row->parent_pid = dump->start.parent_pid;
    row->started = dump->start.started;
    row->lost_events = dump->end.lost_events;
    row->overwritten_events = dump->end.overwritten_events;
    row->filtered_calls = dump->end.filtered_calls;
    memcpy(row->name, dump->start.name, sizeof row->name);
    struct tracee *tracee = collector_admit(collector, 0);
    bytes_append(&tracee->notes, dump->notes.data, dump->notes.size);
    notes_place_objects(collector, tracee);
    uint64_t missing = 0;
    bool read = read_parts(dump, collector, tracee, now, &missing, err);
    collector_read_last(collector, tracee, &(struct buffer_list){0}, now);
    collector_write_losses(collector);
    note_trouble(dump, missing, collector->writer);
    note_unnamed(&collector->catalog, collector->writer);
    return read;
}

bool dump_write(struct dump *dump, int fd, const char *path, bool calibrate, struct error *err)
{
    const struct image_start *start = &dump->start;
    struct trace_header header = describe(dump);
    uint64_t now = header.start_ticks;
    if (!find_end(dump, &now, err))
        return false;
    struct stand_in arena = {0};
    struct arena_view view = {&arena.header,
                              arena_plan(1, start->buffer_count, start->buffer_size)};
    struct arena_config config = {.mode = start->mode,
                                  .clock = start->clock,
                                  .ticks_per_second = header.ticks_per_second,
                                  .min_ticks = start->min_ticks,
                                  .max_depth = start->max_depth};
    SCOPED(collector_free) struct collector collector = {0};
    collector_start(&collector, &view, &config);
    collector.writer = trace_writer_new(fd, path, &header);
    bool collected = collect(dump, &collector, now, err);
    struct trace_calibration cost;
    struct error ignored;
    if (calibrate && config.mode != ARENA_COUNT &&
        calibration_measure(&config, CALIBRATION_MS, &cost, &ignored))
        trace_writer_calibration(collector.writer, &cost);
    return trace_writer_finish(collector.writer, now, collected ? err : &ignored) && collected;
}

int arena_image_convert(int fd, const char *path, struct error *err)
{
    SCOPED(dump_free) struct dump dump = {0};
    if (!dump_add_file(&dump, fd, path, err))
        return -1;
    if (!dump.started) {
        error_set(err, ERR_DATA, "%s is cut or damaged at its very start, so nothing can be read",
                  path);
        return -1;
    }
    int recording = dump_settle(&dump, err) ? scratch_open(err) : -1;
    if (recording < 0 ||
        dump_write(&dump, recording, "a scratch file (TMPDIR chooses the folder)", false, err))
        return recording;
    close(recording);
    return -1;
}
