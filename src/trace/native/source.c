// Opens a file of ours: takes in the state, the tables and the directories, in that order, and says
// what is missing.
#include "trace/native/source.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/units.h"
#include "trace/native/input.h"

bool native_source_detect(const uint8_t *head, size_t size)
{
    return memcmp(head, NATIVE_MAGIC, MIN(size, (size_t)NATIVE_MAGIC_SIZE)) == 0;
}

void native_close(struct native *native)
{
    free(native->chunks.items);
    free(native->segments.items);
    free(native->wait_runs.items);
    free(native->batches.items);
    pointer_map_free(&native->source_files);
    pthread_mutex_destroy(&native->lock);
    free(native);
}

static bool check_version(const struct trace *trace, uint32_t version, struct error *err)
{
    return version <= NATIVE_VERSION ||
           error_set(err, ERR_DATA,
                     "%s is in version %" PRIu32 " of the file format, and this fluoro reads up to "
                     "version %d: open it with a newer fluoro",
                     trace->path, version, NATIVE_VERSION);
}

static bool find_chunks(struct native *native, struct error *err)
{
    struct trace *trace = native->trace;
    uint8_t signature[NATIVE_SIGNATURE_SIZE] = {0};
    if (trace_pread(trace, signature, sizeof signature, 0, err) < 0)
        return false;
    struct cursor cursor = cursor_make(signature, sizeof signature);
    cursor_take(&cursor, NATIVE_MAGIC_SIZE);
    uint32_t version = cursor_u32(&cursor);
    bool is_signed = version && native_source_detect(signature, sizeof signature);
    if (is_signed && !check_version(trace, version, err))
        return false;
    if (!chunks_scan(native, is_signed ? NATIVE_SIGNATURE_SIZE : 0, err))
        return false;
    if (!native->chunks.count)
        return error_set(
            err, ERR_DATA, "%s is a recording, but %s: nothing in it can be read", trace->path,
            native->damage.bytes > NATIVE_SIGNATURE_SIZE ? "damaged throughout"
                                                         : "cut short at its very start");
    trace->version = native->chunks.items[0].header.version;
    return check_version(trace, trace->version, err);
}

static void take_directory(struct native *native, struct chunk *chunk, struct cursor *head)
{
    uint64_t functions = cursor_varint(head), threads = cursor_varint(head);
    if (!reserve_functions(native, functions) || !reserve_threads(native, threads))
        cursor_fail(head);
    else if (chunk->header.kind == CHUNK_EVENTS)
        segments_list(native, chunk, head);
    else if (chunk->header.kind == CHUNK_WAITS || chunk->header.kind == CHUNK_BLOCKING)
        wait_runs_list(native, chunk, head);
    else if (chunk->header.kind == CHUNK_SAMPLES)
        sample_batch_list(native, chunk, head);
}

static bool has_body(const struct chunk_header *header)
{
    return header->kind >= CHUNK_EVENTS && header->kind != CHUNK_END;
}

static bool take_head(struct native *native, struct chunk *chunk, struct chunk_buffers *buffers)
{
    if (!chunk_unpack(buffers))
        return false;
    struct cursor head = cursor_make(buffers->raw.data, buffers->raw.size);
    if (chunk->header.kind == CHUNK_STATE)
        state_decode(native, &head);
    else if (chunk->header.kind == CHUNK_TABLES)
        rows_decode(native, &head);
    else if (has_body(&chunk->header))
        take_directory(native, chunk, &head);
    return !head.failed;
}

static int by_kind_and_number(const void *left, const void *right)
{
    const struct chunk *a = *(struct chunk *const *)left, *b = *(struct chunk *const *)right;
    if (a->header.kind != b->header.kind)
        return a->header.kind < b->header.kind ? -1 : 1;
    if (a->header.number != b->header.number)
        return a->header.number < b->header.number ? -1 : 1;
    return a->offset < b->offset ? -1 : a->offset > b->offset;
}

// Takes in one good copy of each chunk, and counts those in `taken`. Afterwards the only chunks
// still unchecked are those whose bodies are to be read.
static bool take_chunks(struct native *native, uint64_t taken[CHUNK_KINDS], struct error *err)
{
    size_t count = native->chunks.count;
    SCOPED(free_pointer) struct chunk **order = xcalloc(count, sizeof(struct chunk *));
    for (size_t i = 0; i < count; i++)
        order[i] = &native->chunks.items[i];
    qsort(order, count, sizeof(struct chunk *), by_kind_and_number);

    SCOPED(chunk_buffers_free) struct chunk_buffers buffers = {0};
    const struct chunk_header *last = NULL;
    for (size_t i = 0; i < count; i++) {
        struct chunk *chunk = order[i];
        const struct chunk_header *header = &chunk->header;
        chunk->health = CHUNK_DAMAGED;
        if (header->kind >= CHUNK_KINDS)
            continue;
        uint64_t *written = &native->written_chunks[header->kind];
        *written = MAX(*written, (uint64_t)header->number + 1);

        bool spare = last && last->kind == header->kind && last->number == header->number;
        enum read_result result = chunk_read_head(native, chunk, &buffers, err);
        if (result == READ_FAILED)
            return false;
        if (result == READ_DAMAGED || (!spare && !take_head(native, chunk, &buffers))) {
            note_damage(native, chunk->offset, chunk_size(header));
        } else if (!spare) {
            chunk->health = has_body(header) ? CHUNK_UNCHECKED : CHUNK_INTACT;
            taken[header->kind]++;
            last = header;
        }
    }
    return true;
}

// A recording that was cut short does not say when it or its threads ended.
static void settle_times(struct native *native, bool complete)
{
    struct trace *trace = native->trace;
    for (size_t i = 0; i < trace->segment_count; i++) {
        struct trace_thread *thread = &trace->threads[trace->segments[i].thread];
        thread->start = MIN(thread->start, trace->segments[i].start);
        thread->end = MAX(thread->end, trace->segments[i].end);
        trace->duration = MAX(trace->duration, trace->segments[i].end);
    }
    for (size_t i = 0; i < trace->thread_count && !complete; i++)
        trace->duration = MAX(trace->duration, trace->threads[i].end);
}

static void warn_of_missing(struct native *native, const uint64_t taken[CHUNK_KINDS],
                            uint64_t missing_events)
{
    struct trace *trace = native->trace;
    bool whole = taken[CHUNK_STATE] && taken[CHUNK_END];
    for (size_t kind = CHUNK_TABLES; kind < CHUNK_KINDS; kind++) {
        uint64_t written = native->written_chunks[kind];
        if (taken[kind] >= written || !chunk_contents(kind))
            continue;
        whole = false;
        char events[96] = "";
        if (kind == CHUNK_EVENTS && missing_events)
            snprintf(events, sizeof events, ", with at least %s events",
                     format_count(missing_events).text);
        trace_missing(trace, chunk_contents(kind),
                      "the file is damaged: it is missing %s of its %s chunk%s of %s%s",
                      format_count(written - taken[kind]).text, format_count(written).text,
                      plural(written), chunk_contents(kind), events);
    }
    if (native->damage.places)
        trace_warn(trace,
                   "the file is damaged: skipped %s byte%s in %s place%s, from byte %" PRIu64 "%s",
                   format_count(native->damage.bytes).text, plural(native->damage.bytes),
                   format_count(native->damage.places).text, plural(native->damage.places),
                   native->damage.first_offset,
                   whole ? "; no calls or names were there, or they had a spare copy" : "");
}

static void warn_of_state(struct native *native, const uint64_t taken[CHUNK_KINDS])
{
    struct trace *trace = native->trace;
    if (!taken[CHUNK_END])
        trace_missing(trace, "the later calls and losses",
                      "the recording is incomplete: the file was cut short at byte %" PRIu64
                      ", or its recorder was killed or still runs",
                      trace->file_size);
    else if (native->cut_bytes)
        trace_warn(trace, "skipped %s stray byte%s after the end of the recording",
                   format_count(native->cut_bytes).text, plural(native->cut_bytes));
    if (!taken[CHUNK_STATE])
        trace_missing(trace, "the clock's rate and the counts of losses",
                      "the file has no intact state, so times are in clock ticks, although shown "
                      "as nanoseconds");
    if (native->nameless_functions)
        trace_missing(trace, "names", "the rows of %s function%s are not in the file",
                      format_count(native->nameless_functions).text,
                      plural(native->nameless_functions));
    if (native->foreign_bytes)
        trace_warn(trace,
                   "skipped %s of another recording in the same file; `fluoro merge` combines "
                   "recordings",
                   format_size(native->foreign_bytes).text);
}

bool native_source_open(struct trace *trace, struct error *err)
{
    static _Atomic uint64_t files_opened;
    struct native *native = xcalloc(1, sizeof *native);
    native->trace = trace;
    native->serial = ++files_opened;
    native->first_read = NO_SEGMENT;
    pthread_mutex_init(&native->lock, NULL);
    trace->native = native;
    trace->format = "fluoro";
    timebase_set(native, 0);

    uint64_t taken[CHUNK_KINDS] = {0};
    if (!find_chunks(native, err) || !take_chunks(native, taken, err))
        return false;
    if (!taken[CHUNK_STATE] && trace->segment_count)
        trace->mode = MODE_TRACE;
    wait_runs_sort(native);
    settle_times(native, taken[CHUNK_END]);
    warn_of_missing(native, taken, segments_link(native));
    warn_of_state(native, taken);
    return true;
}
