// XRay's profiles. Every top-level call has a tree of its own there; opening merges equal paths
// into one tree for each thread, so memory grows with distinct stacks.
#include <inttypes.h>
#include <stdlib.h>
#include <time.h>

#include "base/units.h"
#include "xray/convert/nesting.h"
#include "xray/files/formats.h"

enum { WINDOW_SIZE = 64 << 10, NS_PER_SECOND = 1000000000 };

struct tree {
    VECTOR(struct trace_node) nodes;
    struct map children; // (1 + parent) << 32 | function -> 1 + node
};

struct profile_source {
    struct trace_source source;
    VECTOR(struct tree) trees; // one for each thread
};

struct reading {
    struct trace *trace;
    struct xray_functions *functions;
    struct profile_source *profile;
    struct error *err;
    struct map threads; // tid -> 1 + thread
    struct xray_batch window;
    uint64_t window_offset, offset, end;
    VECTOR(int32_t) path;
    uint64_t wrapped;
};

// Reads a number, unless it lies past `end`.
static bool take(struct reading *reading, size_t size, uint64_t *value)
{
    if (reading->end - reading->offset < size)
        return false;
    if (reading->offset + size > reading->window_offset + reading->window.bytes.count) {
        size_t wanted = MIN(reading->trace->file_size - reading->offset, (uint64_t)WINDOW_SIZE);
        if (!xray_batch_load(&reading->window, reading->trace, reading->offset, wanted,
                             reading->err))
            return false;
        reading->window_offset = reading->offset;
    }
    *value = xray_field(reading->window.bytes.items + (reading->offset - reading->window_offset),
                        size, false);
    reading->offset += size;
    return true;
}

static struct trace_node *node_of_path(struct reading *reading, struct tree *tree)
{
    uint32_t node = TRACE_NONE;
    for (size_t i = reading->path.count; i--;) {
        uint32_t function =
            xray_functions_row(reading->functions, reading->path.items[i], XRAY_ENTER);
        uint64_t key = (uint64_t)(node + 1) << 32 | function;
        uint64_t child = map_get(&tree->children, key);
        if (!child) {
            vector_push(&tree->nodes, (struct trace_node){.parent = node, .function = function});
            child = tree->nodes.count;
            map_put(&tree->children, key, child);
        }
        node = (uint32_t)child - 1;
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
    if (!map_get(&reading->threads, tid)) {
        vector_push(&reading->profile->trees, (struct tree){0});
        trace_add_thread(reading->trace, &(struct trace_thread){.tid = (uint32_t)tid, .name = ""});
        map_put(&reading->threads, tid, reading->profile->trees.count);
    }
    return &reading->profile->trees.items[map_get(&reading->threads, tid) - 1];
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
// The time and the counter at one moment: the tightest of a few tries, in case of a preemption.
static void read_clocks(double *seconds, double *ticks)
{
    uint64_t best = UINT64_MAX;
    for (int i = 0; i < 8; i++) {
        struct timespec now;
        uint64_t before = __builtin_ia32_rdtsc();
        clock_gettime(CLOCK_MONOTONIC_RAW, &now);
        uint64_t spread = __builtin_ia32_rdtsc() - before;
        if (spread <= best) {
            best = spread;
            *seconds = (double)now.tv_sec + (double)now.tv_nsec / NS_PER_SECOND;
            *ticks = (double)before + (double)spread / 2;
        }
    }
}

// Rounded, so that every run gets the same.
static uint64_t local_frequency(void)
{
    const uint64_t step = 10000000;
    double seconds[2] = {0};
    double ticks[2] = {0};
    read_clocks(&seconds[0], &ticks[0]);
    nanosleep(&(struct timespec){.tv_nsec = 10000000}, NULL);
    read_clocks(&seconds[1], &ticks[1]);
    double steps = (ticks[1] - ticks[0]) / (seconds[1] - seconds[0]) / (double)step;
    return steps >= 1 && steps < 1e4 ? (uint64_t)__builtin_round(steps) * step : NS_PER_SECOND;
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
static void settle(struct trace *trace, struct tree *tree, struct trace_thread *thread)
{
    SCOPED(free_pointer) uint64_t *callees = xcalloc(tree->nodes.count + 1, sizeof *callees);
    for (size_t i = tree->nodes.count; i--;) {
        struct trace_node *node = &tree->nodes.items[i];
        node->total = MAX(xray_ticks_to_ns(node->total, trace->ticks_per_second), callees[i]);
        uint64_t *sum = node->parent == TRACE_NONE ? &thread->end : &callees[node->parent];
        *sum = bounded_sum(*sum, node->total);
    }
    trace->duration = MAX(trace->duration, thread->end);
    map_free(&tree->children);
}

static bool read_trees(struct trace *trace, bool (*visit)(void *context, const struct trace_tree *),
                       void *context, struct error *err)
{
    (void)err;
    const struct profile_source *profile = (struct profile_source *)trace->source;
    for (size_t i = 0; i < profile->trees.count; i++) {
        const struct tree *tree = &profile->trees.items[i];
        struct trace_tree whole = {
            .thread = (uint32_t)i, .nodes = tree->nodes.items, .node_count = tree->nodes.count};
        if (!visit(context, &whole))
            break;
    }
    return true;
}

static void close_profile(struct trace_source *source)
{
    struct profile_source *profile = (struct profile_source *)source;
    for (size_t i = 0; i < profile->trees.count; i++) {
        free(profile->trees.items[i].nodes.items);
        map_free(&profile->trees.items[i].children);
    }
    free(profile->trees.items);
    free(profile);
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
    trace->mode = MODE_PROFILE;
    trace->started_unix_ns = header.unix_ns;
    trace_add_process(trace,
                      &(struct trace_process){.pid = (uint32_t)header.pid,
                                              .name = xray_functions_program(reading->functions),
                                              .wait_status = -1});
    return true;
}

static void free_reading(struct reading *reading)
{
    map_free(&reading->threads);
    xray_batch_free(&reading->window);
    free(reading->path.items);
}

bool xray_profile_open(struct trace *trace, struct xray_functions *functions, struct error *err)
{
    static const struct trace_source_ops ops = {.read_trees = read_trees, .close = close_profile};
    struct profile_source *profile = xcalloc(1, sizeof *profile);
    profile->source.ops = &ops;
    trace->source = &profile->source;
    SCOPED(free_reading)
    struct reading reading = {.trace = trace,
                              .functions = functions,
                              .profile = profile,
                              .err = err,
                              .end = trace->file_size};
    if (!read_header(&reading) || !choose_frequency(trace, err))
        return false;
    read_blocks(&reading);
    for (size_t i = 0; i < profile->trees.count; i++)
        settle(trace, &profile->trees.items[i], &trace->threads[i]);
    if (reading.wrapped)
        trace_warn(
            trace,
            "%s stack%s had a time below zero, as XRay gives after an exception: taken to be "
            "that of the callees",
            format_count(reading.wrapped).text, plural(reading.wrapped));
    return !err->kind;
}
