// Opens a recording, and streams what it holds.
//
// Opening reads the tables and indexes the segments; memory does not grow with events. Damage
// costs only the chunks that it touches, and adds a warning. After trace_open, any number of
// threads may call trace_read_segment at once, each with its own decoder, and trace_read_waits.
#pragma once

#include "base/error.h"
#include "base/map.h"
#include "trace/blocking.h"
#include "trace/samples.h"

struct trace_frame {
    uint32_t function;
    uint64_t start;   // when its ENTER or RESUME came
    uint64_t earlier; // a RESUME's value, or 0
    uint64_t stalled; // the STALL time since `start`
    uint64_t argument;
    bool has_argument;
    bool resumed; // opened by RESUME
};

// A run of one thread's events that decodes on its own. Segments are listed in file order, which
// within a thread is time order.
struct trace_segment {
    uint32_t thread;
    uint64_t start, end;
    uint64_t events;
};

enum { TRACE_MAX_LABELS = 64 };

struct trace {
    const char *path;
    const char *format; // "fluoro", "xray-basic", "xray-fdr", "xray-yaml" or "xray-profile"
    uint32_t version;
    uint64_t file_size;
    bool from_image;     // the file is an arena image, and was converted to be read
    uint64_t given_size; // before that
    enum trace_mode mode;
    const char *command, *host, *architecture, *clock; // empty if unknown
    const char *options;                               // the filters and limits of the recording
    uint64_t ticks_per_second;
    uint64_t started_unix_ns;
    uint64_t duration;
    uint64_t period; // of --every, if the recording is one period of a longer run; or 0
    const char *labels[TRACE_MAX_LABELS]; // each KEY=VALUE
    size_t label_count;
    uint32_t runs;                // that were made with --runs, or merged; 1 for most
    struct map process_runs;      // by process: the run that it belongs to, from 0
    struct map bounded;           // by function: 1 if the end of some call could only be bounded
    struct map looks, looks_over; // by function: see trace_writer_looks()
    bool has_waits;               // context switches were recorded
    bool has_blocking;            // blocking calls were recorded

    struct trace_object *objects;
    struct trace_function *functions;
    struct trace_process *processes;
    struct trace_thread *threads;
    struct trace_demotion *demotions;
    struct trace_count *counts;
    struct trace_mute *mutes;
    struct trace_trigger *triggers;
    struct trace_segment *segments;
    size_t object_count, function_count, process_count, thread_count;
    size_t demotion_count, count_count, mute_count, trigger_count, segment_count;

    struct trace_losses losses;
    struct trace_calibration calibration;
    struct trace_sampling sampling; // with the longest period, if they differ
    // What the recorder noted and what the reader found wrong. Reading can add more, so print
    // them last.
    char **warnings;
    size_t warning_count;
    // For each warning, what it says is missing. Both fields are NULL for any other warning.
    const struct trace_omission *omissions;

    struct native *native; // NULL for one of XRay's files, which is only read as bytes
};

// Opens `*path` as a regular file, copying a pipe to a scratch file, and returns that or -1. `-` is
// standard input, for which `*path` becomes a name that messages can use.
// Copying gives up after a few megabytes of what is no recording, unless `is_foreign`, which may be
// NULL, knows the first bytes as those of a format that the caller can read.
int trace_open_file(const char **path, bool (*is_foreign)(const uint8_t *head, size_t size),
                    struct error *err);
// Returns NULL on failure.
struct trace *trace_open(const char *path, struct error *err);
// The same for an open file, which it takes over. `path` is for messages.
struct trace *trace_open_fd(int fd, const char *path, struct error *err);
// Takes the pointer's address, for SCOPED. NULL is fine.
void trace_close(struct trace **address);

// The value of the label whose key is what comes before any `=` in `key`, or NULL.
const char *trace_label(const struct trace *trace, const char *key);

// By function: whether it was counted at any time. The caller frees the array.
bool *trace_counted_functions(const struct trace *trace);

// Whether some call of the function jumped to untraced code, so that its end could only be bounded.
static inline bool trace_is_bounded(const struct trace *trace, uint32_t function)
{
    return map_get(&trace->bounded, function);
}

static inline bool trace_has_events(const struct trace *trace)
{
    return trace->mode == MODE_TRACE || trace->mode == MODE_FLIGHT;
}

struct trace_run;

// Receives one segment. Each function returns false to stop the reading, which is no error.
struct trace_sink {
    // Once, first: the frames that are open as the segment begins, outermost first. When a thread's
    // segments are read in order, these are the ones that the last left open. Where damage broke
    // that chain, the reader mends it with SUSPEND, GAP and RESUME events. May be NULL.
    bool (*begin)(void *context, const struct trace_segment *segment,
                  const struct trace_frame *frames, size_t depth);
    // Then the events, in batches. Every function index is valid.
    bool (*events)(void *context, const struct trace_event *events, size_t count);
    void *context;
    // Optional, for speed: may take the next plain events itself (trace/native/run.h).
    void (*run)(void *context, struct trace_run *run);
};

struct trace_decoder; // scratch memory for one reading thread
struct trace_decoder *trace_decoder_new(void);
void trace_decoder_free(struct trace_decoder **decoder);

// Fails only when the file cannot be read.
bool trace_read_segment(struct trace *trace, size_t segment, struct trace_decoder *decoder,
                        const struct trace_sink *sink, struct error *err);

// Gives each call tree of a profile or count recording to `visit`, which returns false to stop.
// A tree of more than `part_nodes` nodes and buckets comes in parts of about that size, whose
// parents count from the start of the tree.
bool trace_read_trees(struct trace *trace, size_t part_nodes,
                      bool (*visit)(void *context, const struct trace_tree *), void *context,
                      struct error *err);

// Gives each batch of samples to `visit`. One thread at a time.
bool trace_read_samples(struct trace *trace, trace_samples_visitor *visit, void *context,
                        struct error *err);

// Gives a thread's waits that overlap [start, end] to `visit`, in time order.
bool trace_read_waits(struct trace *trace, uint32_t thread, uint64_t start, uint64_t end,
                      bool (*visit)(void *context, const struct trace_wait *), void *context,
                      struct error *err);
// The same for its blocking calls. A site's strings last until `visit` returns.
bool trace_read_blocking(struct trace *trace, uint32_t thread, uint64_t start, uint64_t end,
                         bool (*visit)(void *context, const struct trace_blocking *), void *context,
                         struct error *err);
