// A trace as XRay's records, with nothing mended: exits may lack entries, and the reverse.
//
// Basic, FDR and YAML logs read this way, and so do Fluoro's own trace and flight recordings. A log
// is a list of chunks that decode on their own, so memory does not grow with records. Damage costs
// the records that it touches, and adds a warning to the trace. One thread at a time.
#pragma once

#include "base/map.h"
#include "base/memory.h"
#include "format/xray_files.h"
#include "trace/reader.h"

// Only the records of Fluoro's recordings have these.
enum xray_record_flags {
    XRAY_RESUMED = 1,    // an entry that stands for EVENT_RESUME; `data` holds its value
    XRAY_SUSPENDED = 2,  // an exit that stands for EVENT_SUSPEND
    XRAY_UNFINISHED = 4, // an exit that stands for the end of the recording
};

struct xray_record {
    uint64_t time;
    const uint8_t *data; // an event's payload, or an entry's arguments as unaligned uint64_t
    uint32_t size;       // of `data`, in bytes
    int32_t function;    // for an event, that of the record before
    uint32_t tid, pid;
    uint16_t cpu;
    uint16_t type; // of a typed event
    uint8_t kind;  // enum xray_kind
    uint8_t flags;
};

static inline bool xray_is_entry(const struct xray_record *record)
{
    return record->kind == XRAY_ENTER || record->kind == XRAY_ENTER_ARG;
}

static inline bool xray_is_event(const struct xray_record *record)
{
    return record->kind >= XRAY_CUSTOM_EVENT;
}

size_t xray_argument_count(const struct xray_record *record);
uint64_t xray_argument(const struct xray_record *record, size_t index);

// As YAML spells each enum xray_kind. Ends with NULL.
extern const char *const xray_kind_names[];

enum xray_format {
    XRAY_FORMAT_NONE,
    XRAY_FORMAT_BASIC,
    XRAY_FORMAT_FDR,
    XRAY_FORMAT_YAML,
    XRAY_FORMAT_PROFILE,
};

enum xray_format xray_format_detect(const uint8_t *head, size_t size);

// One chunk, decoded. Zero is empty.
struct xray_batch {
    VECTOR(struct xray_record) records;
    VECTOR(uint8_t) payloads; // the records' data, in their order
    VECTOR(uint8_t) bytes;    // scratch
};

void xray_batch_free(struct xray_batch *batch);

// The first member of each format's state.
struct xray_log {
    struct trace *trace;
    enum xray_format format; // XRAY_FORMAT_NONE for a recording of ours
    struct xray_file_header header;
    bool swapped; // the file is big-endian
    size_t chunk_count;
    // What the file itself says of its functions; YAML gives just the `symbol`.
    const struct trace_function *functions;
    struct map names; // function id -> 1 + its row in `functions`

    // Appends a chunk's records and payloads to an empty batch.
    bool (*decode)(struct xray_log *log, size_t chunk, struct xray_batch *batch, struct error *err);
    void (*release)(struct xray_log *log); // may be NULL
};

// Given these very options, trace_open leaves an XRay log unread, with empty tables.
extern const struct trace_open_options xray_keep_records;

// The trace must outlive the log. The log of a profile has no chunks. Returns NULL on failure.
struct xray_log *xray_log_open(struct trace *trace, struct error *err);
void xray_log_close(struct xray_log **address);

// What the file itself says of a function, or NULL.
const struct trace_function *xray_log_function(const struct xray_log *log, int32_t id);

bool xray_log_decode(struct xray_log *log, size_t chunk, struct xray_batch *batch,
                     struct error *err);

enum xray_order {
    XRAY_AS_LOGGED, // as in the file, but with each thread's FDR buffers in time order
    XRAY_BY_TIME,   // records of one time stay as logged
};

// Returns false to stop the reading, which is no error.
typedef bool xray_visit(void *context, const struct xray_record *records, size_t count);

bool xray_log_read(struct xray_log *log, enum xray_order order, xray_visit *visit, void *context,
                   struct error *err);

// The order in which more exits match their entries. Times that step back within a thread are
// either a clock's fault, and then the file has the order right, or records out of place.
bool xray_log_best_order(struct xray_log *log, enum xray_order *order, struct error *err);
