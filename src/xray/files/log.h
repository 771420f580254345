// A trace as XRay's records, with nothing mended: exits may lack entries, and the reverse.
//
// Basic, FDR and YAML logs read this way, and so do Fluoro's own trace and flight recordings. A log
// is a list of chunks that decode on their own, so memory does not grow with records. Damage costs
// the records that it touches, and adds a warning to the trace. One thread at a time.
#pragma once

#include "base/bytes.h"
#include "base/index.h"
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
    uint32_t tid, pid;
    int32_t function; // for an event, that of the record before
    uint16_t cpu;
    uint8_t kind;        // enum xray_kind
    uint8_t flags;       // enum xray_record_flags
    const uint8_t *data; // an event's payload, or an entry's arguments as unaligned uint64_t
    uint32_t size;       // of `data`, in bytes
    uint16_t type;       // of a typed event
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

// These go by a file's first bytes.
bool xray_is_file(const uint8_t *head, size_t size);
enum xray_format xray_format_of(int fd);

// Takes some of the first records of a basic log's chunk as they are in the file, and returns how
// many. It may take only sound function records. Decoding costs as much as most uses of a record.
typedef size_t xray_take_raw(void *context, const struct xray_basic_function *records,
                             size_t count);

// One chunk, decoded. Zero is empty.
struct xray_batch {
    VECTOR(struct xray_record) records;
    struct bytes payloads;   // the records' data, in their order
    xray_take_raw *take_raw; // may be NULL
    void *context;           // for it
    size_t taken;            // records at the start that it has had already
};

void xray_batch_free(struct xray_batch *batch);

// The bytes that were last read from a file. Zero is empty.
struct xray_window {
    struct bytes bytes;
    uint64_t offset;
};

// The first member of each format's state.
struct xray_log {
    struct trace *trace; // for an XRay file, just its bytes and its warnings
    struct xray_window window;
    enum xray_format format; // XRAY_FORMAT_NONE for a recording of ours
    struct xray_file_header header;
    bool swapped; // the file is big-endian
    size_t chunk_count;
    // What the file itself says of its functions; YAML gives just the `symbol`.
    const struct trace_function *functions;
    struct index names; // from a function id to its row in `functions`

    // Appends a chunk's records and payloads to an empty batch.
    bool (*decode)(struct xray_log *log, size_t chunk, struct xray_batch *batch, struct error *err);
    void (*release)(struct xray_log *log); // may be NULL
};

// Takes an open recording, or an XRay log as trace_new gives it, which must outlive the result.
// The log of a profile has no chunks. Returns NULL on failure.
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

// As logged, but with records offered to `take_raw` first, which may be NULL.
bool xray_log_read_raw(struct xray_log *log, xray_take_raw *take_raw, xray_visit *visit,
                       void *context, struct error *err);
bool xray_log_read(struct xray_log *log, enum xray_order order, xray_visit *visit, void *context,
                   struct error *err);
