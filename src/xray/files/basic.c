// Basic logs. Records have one size, so a chunk is a fixed range of them and needs no index.
#include <inttypes.h>

#include "base/units.h"
#include "xray/files/formats.h"

enum {
    RECORD_SIZE = sizeof(struct xray_basic_function),
    CHUNK_RECORDS = 2048,
    // A chunk takes the arguments of its last call from the next one, up to this many.
    BORROWED_RECORDS = 16,
};

struct damage {
    uint64_t records, arguments;
    uint64_t first_offset;
};

struct basic_log {
    struct xray_log log;
    uint64_t record_count;
    size_t chunks_checked; // `damage` covers this many, however often they are decoded
    struct damage damage;
};

static uint64_t offset_of(uint64_t record)
{
    return sizeof(struct xray_file_header) + record * RECORD_SIZE;
}

static bool is_argument(const uint8_t *bytes, bool swapped)
{
    return XRAY_FIELD(bytes, xray_basic_argument, type, swapped) == XRAY_BASIC_ARGUMENT;
}

static inline bool parse_function(const uint8_t *bytes, bool swapped, struct xray_record *record)
{
    *record = (struct xray_record){
        .time = XRAY_FIELD(bytes, xray_basic_function, time, swapped),
        .function = (int32_t)XRAY_FIELD(bytes, xray_basic_function, function, swapped),
        .tid = (uint32_t)XRAY_FIELD(bytes, xray_basic_function, tid, swapped),
        .pid = (uint32_t)XRAY_FIELD(bytes, xray_basic_function, pid, swapped),
        .cpu = bytes[offsetof(struct xray_basic_function, cpu)],
        .kind = bytes[offsetof(struct xray_basic_function, kind)],
    };
    // A crash can leave a stretch of zeros, which would pass for entries.
    return XRAY_FIELD(bytes, xray_basic_function, type, false) == XRAY_BASIC_FUNCTION &&
           record->kind <= XRAY_ENTER_ARG && (record->function || record->tid);
}

static bool attach_argument(struct xray_batch *batch, const uint8_t *bytes, bool swapped)
{
    if (batch->records.count == 0)
        return false;
    const struct xray_record *call = &batch->records.items[batch->records.count - 1];
    if (!xray_is_entry(call) ||
        (uint32_t)call->function != XRAY_FIELD(bytes, xray_basic_argument, function, swapped) ||
        call->tid != XRAY_FIELD(bytes, xray_basic_argument, tid, swapped))
        return false;
    uint64_t value = XRAY_FIELD(bytes, xray_basic_argument, value, swapped);
    xray_batch_attach(batch, &value, sizeof value);
    return true;
}

// Where the `count` records at `bytes` stop being arguments, from record `at` on.
static size_t skip_arguments(const uint8_t *bytes, size_t count, size_t at, bool swapped)
{
    size_t limit = MIN(count, at + BORROWED_RECORDS);
    while (at < limit && is_argument(bytes + at * RECORD_SIZE, swapped))
        at++;
    return at;
}

static void report(const struct basic_log *basic)
{
    struct trace *trace = basic->log.trace;
    const struct damage *damage = &basic->damage;
    if (damage->records)
        trace_warn(trace, "%s is damaged: skipped %s record%s, the first at byte %" PRIu64,
                   trace->path, format_count(damage->records).text, plural(damage->records),
                   damage->first_offset);
    if (damage->arguments)
        trace_warn(trace,
                   "%s: skipped %s argument%s without a call, as XRay logs them beyond "
                   "max_stack_depth",
                   trace->path, format_count(damage->arguments).text, plural(damage->arguments));
}

// Inlined for each byte order, which takes the swapping out of the usual one.
__attribute__((always_inline)) static inline void parse_records(struct xray_batch *batch,
                                                                const uint8_t *base, size_t count,
                                                                uint64_t first, bool swapped,
                                                                struct damage *damage)
{
    size_t end = skip_arguments(base, count, MIN(count, (size_t)CHUNK_RECORDS), swapped);
    struct xray_record *next = batch->records.items;
    size_t i = first ? skip_arguments(base, count, 0, swapped) : 0;
    size_t taken =
        batch->take_raw && !swapped && i < end
            ? batch->take_raw(batch->context, (const struct xray_basic_function *)base + i, end - i)
            : 0;
    batch->taken = taken > 0; // the last is parsed all the same, since arguments may follow it
    for (i += taken - batch->taken; i < end; i++) {
        const uint8_t *bytes = base + i * RECORD_SIZE;
        if (likely(parse_function(bytes, swapped, next))) {
            next++;
        } else if (is_argument(bytes, swapped)) {
            batch->records.count = (size_t)(next - batch->records.items);
            damage->arguments += !attach_argument(batch, bytes, swapped);
        } else if (damage->records++ == 0) {
            damage->first_offset = offset_of(first + i);
        }
    }
    batch->records.count = (size_t)(next - batch->records.items);
}

static bool decode(struct xray_log *log, size_t chunk, struct xray_batch *batch, struct error *err)
{
    struct basic_log *basic = (struct basic_log *)log;
    uint64_t first = (uint64_t)chunk * CHUNK_RECORDS;
    size_t count = MIN(basic->record_count - first, (uint64_t)CHUNK_RECORDS + BORROWED_RECORDS);
    const uint8_t *bytes =
        xray_look(&log->window, log->trace, offset_of(first), count * RECORD_SIZE, 0, err);
    if (!bytes)
        return false;
    vector_reserve(&batch->records, MIN(count, (size_t)CHUNK_RECORDS + 1));

    struct damage damage = basic->damage;
    if (log->swapped)
        parse_records(batch, bytes, count, first, true, &damage);
    else
        parse_records(batch, bytes, count, first, false, &damage);
    if (chunk == basic->chunks_checked) {
        basic->damage = damage;
        if (++basic->chunks_checked == log->chunk_count)
            report(basic);
    }
    return true;
}

struct xray_log *xray_basic_open(const struct xray_log *base)
{
    struct trace *trace = base->trace;
    uint64_t size = trace->file_size - MIN(trace->file_size, offset_of(0));
    struct basic_log *basic = xcalloc(1, sizeof *basic);
    basic->log = *base;
    basic->log.decode = decode;
    basic->record_count = size / RECORD_SIZE;
    basic->log.chunk_count = (basic->record_count + CHUNK_RECORDS - 1) / CHUNK_RECORDS;
    if (size % RECORD_SIZE)
        trace_warn(trace, "%s is cut short within a record; read the %s before it", trace->path,
                   format_count(basic->record_count).text);
    return &basic->log;
}
