// XRay's profiles. Every top-level call has a tree of its own there; opening merges equal paths
// into one tree for each thread, so memory grows with distinct stacks.
#include <inttypes.h>
#include <stdlib.h>
#include <time.h>

#include "base/units.h"
#include "xray/convert/import.h"
#include "xray/files/formats.h"

enum { WINDOW_SIZE = 64 << 10 };

// One thread's calls.
struct tree {
    uint32_t tid;
    VECTOR(struct trace_node) nodes;
    struct index children; // from a parent and a function to their node
};

struct reading {
    struct xray_import *import;
    struct trace *trace;
    struct error *err;
    VECTOR(struct tree) trees;
    struct index threads; // from a tid to its tree
    struct xray_window window;
    uint64_t offset, end;
    VECTOR(int32_t) path; // of the record at hand, from the leaf to the root
    uint64_t wrapped;
};

// Reads a number, unless it lies past `end`.
static bool take(struct reading *reading, size_t size, uint64_t *value)
{
    if (reading->end - reading->offset < size)
        return false;
    const uint8_t *bytes = xray_look(&reading->window, reading->trace, reading->offset, size,
                                     WINDOW_SIZE, reading->err);
    if (!bytes)
        return false;
    *value = xray_field(bytes, size, false);
    reading->offset += size;
    return true;
}

static struct trace_node *node_of_path(struct reading *reading, struct tree *tree)
{
    uint32_t node = TRACE_NONE;
    for (size_t i = reading->path.count; i--;) {
        struct trace_node next = {
            .parent = node,
            .function = xray_import_function(reading->import, reading->path.items[i], XRAY_ENTER)};
        node = vector_intern(&tree->nodes, &tree->children, (uint64_t)node << 32 | next.function,
                             next);
    }
    return &tree->nodes.items[node];
}

static uint64_t bounded_sum(uint64_t a, uint64_t b)
{
    const uint64_t most = UINT64_C(1) << 60;
    return MIN(MIN(a, most) + MIN(b, most), most);
}

static bool read_record(struct reading *reading, struct tree *tree)
{
    uint64_t id = 1;
    reading->path.count = 0;
    while (take(reading, sizeof(int32_t), &id) && id)
        vector_push(&reading->path, (int32_t)id);
    struct xray_profile_totals totals;
    if (id || !reading->path.count || !take(reading, sizeof totals.calls, &totals.calls) ||
        !take(reading, sizeof totals.ticks, &totals.ticks))
        return false;
    if (totals.ticks > INT64_MAX) {
        reading->wrapped++;
        totals.ticks = 0;
    }
    struct trace_node *node = node_of_path(reading, tree);
    // XRay counts a call at its exit, so a path with no calls was entered and never left.
    node->unfinished += totals.calls == 0;
    node->calls = bounded_sum(node->calls, totals.calls ? totals.calls : 1);
    node->total = bounded_sum(node->total, totals.ticks);
    return true;
}

static struct tree *tree_of(struct reading *reading, uint64_t tid)
{
    uint32_t number =
        vector_intern(&reading->trees, &reading->threads, tid, (struct tree){.tid = (uint32_t)tid});
    return &reading->trees.items[number];
}

static void read_blocks(struct reading *reading)
{
    struct trace *trace = reading->trace;
    uint64_t damage = 0;
    while (reading->offset < trace->file_size && !reading->err->kind) {
        uint64_t start = reading->offset;
        uint64_t size;
        uint64_t number;
        uint64_t tid;
        reading->end = trace->file_size;
        if (!take(reading, sizeof(uint32_t), &size) || !take(reading, sizeof(uint32_t), &number) ||
            !take(reading, sizeof tid, &tid) || size < sizeof(struct xray_profile_block)) {
            damage = damage ? damage : start;
            break;
        }
        reading->end = MIN(start + size, trace->file_size);
        struct tree *tree = tree_of(reading, tid);
        uint64_t good = reading->offset;
        while (read_record(reading, tree))
            good = reading->offset;
        if (good != start + size && !damage)
            damage = good;
        reading->offset = reading->end;
    }
    if (damage)
        trace_warn(trace, "%s is cut short or damaged at byte %" PRIu64 "; some stacks are missing",
                   trace->path, damage);
}

#ifdef __x86_64__
static uint64_t raw_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC_RAW, &now);
    return (uint64_t)now.tv_sec * NS_PER_SECOND + (uint64_t)now.tv_nsec;
}

// The counter's rate on this machine, rounded so that every run gets the same.
static uint64_t local_frequency(void)
{
    const uint64_t step = 10000000;
    struct counter_reading start = counter_compare(raw_ns);
    nanosleep(&(struct timespec){.tv_nsec = 10000000}, NULL);
    uint64_t steps = (counter_frequency(start, counter_compare(raw_ns)) + step / 2) / step;
    return steps >= 1 && steps < 10000 ? steps * step : NS_PER_SECOND;
}
#else
// Elsewhere XRay's ticks are nanoseconds.
static uint64_t local_frequency(void)
{
    return NS_PER_SECOND;
}
#endif

static bool choose_frequency(struct trace *trace, struct error *err)
{
    static const char variable[] = "FLUORO_XRAY_FREQUENCY";
    const char *given = getenv(variable);
    if (given && (!parse_count(given, &trace->ticks_per_second, err) || !trace->ticks_per_second))
        return error_set(err, ERR_USAGE, "%s must be ticks per second, such as 2500000000",
                         variable);
    if (!given)
        trace->ticks_per_second = local_frequency();
    trace_warn(
        trace, "an XRay profile holds no clock frequency; ticks were converted at %.6g GHz, %s %s",
        (double)trace->ticks_per_second / NS_PER_SECOND,
        given ? "from" : "this machine's rate. For another's, set ticks per second in", variable);
    return true;
}

// A frame that never ended has no time of its own, and XRay takes too much off one that an
// exception passed through; each gets at least that of its callees.
static void write_tree(struct xray_import *import, struct tree *tree)
{
    struct trace_thread thread = {.tid = tree->tid, .name = ""};
    SCOPED(free_pointer) uint64_t *callees = xcalloc(tree->nodes.count + 1, sizeof *callees);
    for (size_t i = tree->nodes.count; i--;) {
        struct trace_node *node = &tree->nodes.items[i];
        node->total = MAX(xray_import_ns(import, node->total), callees[i]);
        uint64_t *sum = node->parent == TRACE_NONE ? &thread.end : &callees[node->parent];
        *sum = bounded_sum(*sum, node->total);
    }
    import->file->duration = MAX(import->file->duration, thread.end);
    trace_writer_tree(import->writer, &(struct trace_tree){.thread = trace_writer_add_thread(
                                                               import->writer, &thread),
                                                           .nodes = tree->nodes.items,
                                                           .node_count = tree->nodes.count});
}

static bool read_header(struct reading *reading)
{
    struct trace *trace = reading->trace;
    struct xray_profile_header header;
    if (!take(reading, sizeof header.magic, &header.magic) ||
        !take(reading, sizeof header.version, &header.version) ||
        !take(reading, sizeof header.unix_ns, &header.unix_ns) ||
        !take(reading, sizeof header.pid, &header.pid))
        return !reading->err->kind &&
               error_set(reading->err, ERR_DATA,
                         "%s is cut short: it ends within the header of an XRay profile",
                         trace->path);
    if (header.version != XRAY_PROFILE_VERSION)
        return error_set(reading->err, ERR_DATA,
                         "%s is an XRay profile of version %" PRIx64
                         ", and this Fluoro reads version %" PRIx64,
                         trace->path, header.version, XRAY_PROFILE_VERSION);
    trace->version = 20180424; // XRay writes this date in hexadecimal
    xray_import_begin(reading->import, MODE_PROFILE, header.unix_ns);
    xray_import_process(reading->import, (uint32_t)header.pid);
    return true;
}

static void free_reading(struct reading *reading)
{
    for (size_t i = 0; i < reading->trees.count; i++) {
        free(reading->trees.items[i].nodes.items);
        index_free(&reading->trees.items[i].children);
    }
    free(reading->trees.items);
    index_free(&reading->threads);
    bytes_free(&reading->window.bytes);
    free(reading->path.items);
}

bool xray_import_profile(struct xray_import *import, struct error *err)
{
    struct trace *trace = import->file;
    SCOPED(free_reading)
    struct reading reading = {
        .import = import, .trace = trace, .err = err, .end = trace->file_size};
    if (!read_header(&reading) || !choose_frequency(trace, err))
        return false;
    read_blocks(&reading);
    for (size_t i = 0; i < reading.trees.count; i++)
        write_tree(import, &reading.trees.items[i]);
    if (reading.wrapped)
        trace_warn(
            trace,
            "%s stack%s had a time below zero, as XRay gives after an exception: taken to be "
            "that of the callees",
            format_count(reading.wrapped).text, plural(reading.wrapped));
    return !err->kind;
}
