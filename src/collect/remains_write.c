// Runs the collector over what a process recorded by itself, as if it came from a live arena.
#include <inttypes.h>
#include <unistd.h>

#include "base/scratch.h"
#include "base/units.h"
#include "collect/calibration.h"
#include "collect/read_notes.h"
#include "collect/read_trie.h"
#include "collect/remains.h"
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

static struct trace_header describe(const struct remains *remains)
{
    const struct image_start *start = &remains->start;
    struct trace_header header = {.mode = start->mode,
                                  .ticks_per_second = start->ticks_per_second,
                                  .start_ticks = start->started,
                                  .runs = 1};
    struct cursor notes = cursor_make(remains->notes.data, remains->notes.size), run = {0};
    for (uint32_t type; note_next(&notes, &type, &run) && type != NOTE_RUN;)
        continue;
    struct counter_reading first, last = {remains->end.ticks, remains->end.monotonic_ns};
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

static uint64_t latest_in(const struct piece *piece, bool trie)
{
    uint64_t latest = MAX(piece->started, piece->buffer->ended), high = 0;
    const union trie_record *record;
    size_t count, at = 0;
    const uint64_t *words = piece_words(piece, &count);
    for (uint32_t tag; trie && (tag = trie_next(piece, &at, &record));)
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

static bool ends_thread(const struct remains *remains, size_t at)
{
    const struct part *part = &remains->parts.items[at];
    return at + 1 == remains->parts.count || part[1].piece.thread != part->piece.thread;
}

// Where nobody noted the end, it is the last moment that any thread vouches for.
static bool find_end(struct remains *remains, uint64_t *now, struct error *err)
{
    bool trie = remains->start.mode <= ARENA_COUNT;
    *now = MAX(*now, remains->end.ticks);
    for (size_t i = 0; !remains->end.ticks && i < remains->parts.count; i++) {
        struct piece piece;
        if (!trie && !ends_thread(remains, i))
            continue;
        if (!remains_load(remains, &remains->parts.items[i], &piece, err))
            return false;
        *now = MAX(*now, latest_in(&piece, trie));
    }
    return true;
}

// Only flight buffers open with their stack. In a trace, what follows a hole starts from nothing.
static void mark_hole(struct image *image, const struct piece *piece)
{
    const struct strand *strand = (const struct strand *)map_get(&image->strands, piece->thread);
    if (strand && strand->stream)
        trace_stream_add(strand->stream,
                         &(struct trace_event){.kind = EVENT_GAP, .time = piece->started});
}

static bool read_parts(struct remains *remains, struct collector *collector, struct image *image,
                       uint64_t now, uint64_t *missing, struct error *err)
{
    uint32_t expected = 0;
    for (size_t i = 0; i < remains->parts.count; i++) {
        struct piece piece;
        if (!remains_load(remains, &remains->parts.items[i], &piece, err))
            return false;
        if (piece.sequence != expected && remains->start.mode != ARENA_FLIGHT) {
            *missing += piece.sequence - expected;
            mark_hole(image, &piece);
        }
        expected = ends_thread(remains, i) ? 0 : piece.sequence + 1;
        // Every piece is our own copy.
        ((struct arena_buffer *)piece.buffer)->last = ends_thread(remains, i);
        collector_read(collector, image, &piece, now);
    }
    return true;
}

static void note(struct trace_writer *writer, char *sentence)
{
    trace_writer_note(writer, sentence);
    free(sentence);
}

static void note_trouble(const struct remains *remains, uint64_t missing,
                         struct trace_writer *writer)
{
    const struct image_end *end = &remains->end;
    if (!remains->ended)
        note(writer,
             xasprintf("the file has no end, so calls may be missing: it was cut short, or "
                       "process %" PRIu32 " still runs or was killed; then `fluoro snapshot "
                       "%" PRIu32 "` gives the rest",
                       remains->start.pid, remains->start.pid));
    if (remains->killed)
        trace_writer_note(writer, "the process ended without exiting normally, at an unknown time; "
                                  "open calls end at its last event");
    if (remains->damaged_bytes)
        note(writer, xasprintf("%s of the file is damaged, and was skipped",
                               format_size(remains->damaged_bytes).text));
    if (missing)
        note(writer, xasprintf("calls are missing: %s buffer%s could not be found",
                               format_count(missing).text, plural(missing)));
    if (end->write_error)
        note(writer, xasprintf("calls are missing: the process could not write them (%s)",
                               strerror((int)end->write_error)));
    if (end->faults & FAULT_MEMORY)
        trace_writer_note(writer, "memory or /dev/shm ran out, so calls or names may be missing");
    if (end->faults & (FAULT_PATCHING | FAULT_SLEDS))
        trace_writer_note(writer, "some sleds could not be patched, so their calls are missing");
}

static void note_unnamed(const struct catalog *catalog, struct trace_writer *writer)
{
    for (size_t i = 0; i < catalog->files.count; i++) {
        const struct catalog_file *file = catalog->files.items[i];
        if (file->object && !file->binary && !file->listed.count)
            note(writer, xasprintf("%s was stripped or unreadable, so its functions have numbers "
                                   "only; read this file where it and its debug file are installed",
                                   file->path));
    }
}

static bool collect(struct remains *remains, struct collector *collector, uint64_t now,
                    struct error *err)
{
    struct arena_process *row = arena_process(&collector->view, 0);
    row->state = PROCESS_LIVE;
    row->pid = remains->start.pid;
    row->parent_pid = remains->start.parent_pid;
    row->started = remains->start.started;
    row->lost_events = remains->end.lost_events;
    row->overwritten_events = remains->end.overwritten_events;
    row->filtered_calls = remains->end.filtered_calls;
    memcpy(row->name, remains->start.name, sizeof row->name);
    struct image *image = collector_admit(collector, 0);
    bytes_append(&image->notes, remains->notes.data, remains->notes.size);
    notes_place_objects(collector, image);
    uint64_t missing = 0;
    bool read = read_parts(remains, collector, image, now, &missing, err);
    collector_read_last(collector, image, &(struct pieces){0}, now);
    collector_write_losses(collector);
    note_trouble(remains, missing, collector->writer);
    note_unnamed(&collector->catalog, collector->writer);
    return read;
}

bool remains_write(struct remains *remains, int fd, const char *path, bool calibrate,
                   struct error *err)
{
    const struct image_start *start = &remains->start;
    struct trace_header header = describe(remains);
    uint64_t now = header.start_ticks;
    if (!find_end(remains, &now, err))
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
    bool collected = collect(remains, &collector, now, err);
    struct trace_calibration cost;
    struct error ignored;
    if (calibrate && config.mode != ARENA_COUNT &&
        calibration_measure(&config, CALIBRATION_MS, &cost, &ignored))
        trace_writer_calibration(collector.writer, &cost);
    return trace_writer_finish(collector.writer, now, collected ? err : &ignored) && collected;
}

int arena_image_convert(int fd, const char *path, struct error *err)
{
    SCOPED(remains_free) struct remains remains = {0};
    if (!remains_add_file(&remains, fd, path, err))
        return -1;
    if (!remains.started) {
        error_set(err, ERR_DATA, "%s is cut or damaged at its very start, so nothing can be read",
                  path);
        return -1;
    }
    int recording = remains_settle(&remains, err) ? scratch_open(err) : -1;
    if (recording < 0 || remains_write(&remains, recording,
                                       "a scratch file (TMPDIR chooses the folder)", false, err))
        return recording;
    close(recording);
    return -1;
}
