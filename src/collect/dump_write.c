// Runs the collector over what a process recorded by itself.
#include <errno.h>
#include <inttypes.h>

#include "base/units.h"
#include "collect/calibration.h"
#include "collect/dump.h"
#include "collect/read_notes.h"
#include "format/counter.h"

enum {
    CALIBRATION_MS = 10,
    SHORTEST_MEASUREMENT_NS = 10000000,
    MOST_DRIFT = 50, // a frequency that differs by more than this fraction has a suspend in it
};

static struct trace_header describe(const struct dump *dump)
{
    const struct image_start *start = &dump->start;
    struct trace_header header = {.mode = start->mode,
                                  .ticks_per_second = start->ticks_per_second,
                                  .start_ticks = start->started,
                                  .runs = 1};
    struct cursor run = note_find(&dump->notes, NOTE_RUN);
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

// Where nobody noted the end, it is the last moment that any thread vouches for.
static uint64_t find_end(struct buffer_list *calls, uint64_t end)
{
    struct buffer buffer;
    for (size_t i = 0; i < calls->all.count; i++) {
        bool trie = calls->all.items[i].kind == BUFFER_TRIE;
        if ((!trie && buffer_successor(calls, i)) || !buffer_load(calls, i, &buffer))
            continue;
        end = MAX(end, MAX(buffer.started, buffer.header->ended));
        struct trie_walk nodes = trie_walk(buffer.header, buffer.filled);
        for (uint32_t tag; trie && (tag = trie_next(&nodes));)
            end = tag == TRIE_NODE ? MAX(end, nodes.node->start) : end;
        for (struct word_walk words = word_walk(buffer.header, buffer.filled);
             !trie && word_next(&words);)
            end = MAX(end, word_time(&words));
    }
    return end;
}

static void report_trouble(const struct dump *dump, struct trace_writer *writer)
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
    if (end->write_error)
        trace_writer_missing(writer, "calls", "the process could not write them (%s)",
                             strerror((int)end->write_error));
}

static void report_unnamed(const struct catalog *catalog, struct trace_writer *writer)
{
    for (size_t i = 0; i < catalog->files.count; i++) {
        const struct catalog_file *file = catalog->files.items[i];
        if (file->object != TRACE_NONE && !file->binary && !file->listed.count)
            trace_writer_missing(writer, "names",
                                 "%s was stripped or unreadable, so its functions have numbers "
                                 "only; read this file where it and its debug file are installed",
                                 file->path);
    }
}

static void collect(struct dump *dump, struct collector *collector, uint64_t now)
{
    struct arena_process facts = {.pid = dump->start.pid,
                                  .parent_pid = dump->start.parent_pid,
                                  .started = dump->start.started,
                                  .lost_events = dump->end.lost_events,
                                  .overwritten_events = dump->end.overwritten_events,
                                  .filtered_calls = dump->end.filtered_calls};
    memcpy(facts.name, dump->start.name, sizeof facts.name);
    struct tracee *tracee = collector_add(collector, 0, &facts);
    bytes_append(&tracee->notes, dump->notes.data, dump->notes.size);
    notes_place_objects(collector, tracee);
    collector_read_last(collector, tracee, &dump->calls, now);
    collector_write_losses(collector);
    report_trouble(dump, collector->writer);
    collector_write_faults(collector, dump->end.faults);
    report_unnamed(&collector->catalog, collector->writer);
}

bool dump_write(struct dump *dump, int fd, const char *path, bool calibrate, struct error *err)
{
    const struct image_start *start = &dump->start;
    struct trace_header header = describe(dump);
    buffers_sort(&dump->calls);
    uint64_t now = MAX(header.start_ticks, dump->end.ticks);
    if (!dump->end.ticks)
        now = find_end(&dump->calls, now);
    struct arena_config config = {.mode = start->mode,
                                  .clock = start->clock,
                                  .ticks_per_second = header.ticks_per_second,
                                  .min_ticks = start->min_ticks,
                                  .max_depth = start->max_depth};
    SCOPED(collector_free)
    struct collector collector = {.config = config, .writer = trace_writer_new(fd, path, &header)};
    collect(dump, &collector, now);
    struct trace_calibration cost;
    if (calibrate && config.mode != ARENA_COUNT &&
        calibration_measure(&config, CALIBRATION_MS, &cost, IGNORE_ERROR))
        trace_writer_calibration(collector.writer, &cost);
    if (!trace_writer_finish(collector.writer, now, err))
        return false;
    errno = dump->calls.read_error;
    return !errno || error_errno(err, "cannot read %s", dump->path);
}
