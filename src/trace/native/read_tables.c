// Decodes the state and the rows of the tables.
#include <stdio.h>

#include "trace/native/input.h"

enum { NS_PER_SECOND = 1000000000, FREE_PLACEHOLDERS = 4096, BYTES_PER_LOST_ROW = 4 };

#define MAX_NS (UINT64_C(1) << 62)
#define MAX_COST_NS 1e12

void timebase_set(struct native *native, uint64_t ticks_per_second)
{
    if (ticks_per_second < MIN_TICKS_PER_SECOND)
        ticks_per_second = NS_PER_SECOND;
    native->trace->ticks_per_second = ticks_per_second;
    // Rounded up, so that a whole number of nanoseconds comes out whole.
    unsigned __int128 scaled = (unsigned __int128)NS_PER_SECOND << TIMEBASE_SHIFT;
    uint64_t multiplier = (uint64_t)((scaled + ticks_per_second - 1) / ticks_per_second);
    unsigned __int128 fitting = ((unsigned __int128)MAX_NS << TIMEBASE_SHIFT) / multiplier;
    native->timebase = (struct timebase){multiplier, fitting < MAX_NS ? (uint64_t)fitting : MAX_NS};
}

static double get_cost(struct cursor *cursor)
{
    uint64_t bits = cursor_u64(cursor);
    double value;
    memcpy(&value, &bits, sizeof value);
    return value > -MAX_COST_NS && value < MAX_COST_NS ? value : 0;
}

void state_decode(struct native *native, struct cursor *cursor)
{
    enum trace_mode mode = (enum trace_mode)cursor_bounded(cursor, MODE_FLIGHT);
    uint64_t flags = cursor_varint(cursor);
    uint64_t ticks_per_second = cursor_varint(cursor), duration = cursor_varint(cursor);
    struct trace_losses losses = {0};
    losses.lost_events = cursor_varint(cursor);
    losses.overwritten_events = cursor_varint(cursor);
    losses.filtered_calls = cursor_varint(cursor);
    losses.skipped_functions = cursor_varint(cursor);
    uint64_t written[CHUNK_KINDS] = {0};
    for (size_t kind = CHUNK_TABLES; kind <= CHUNK_WAITS; kind++)
        written[kind] = cursor_bounded(cursor, UINT32_MAX);
    struct trace_calibration calibration = {.count =
                                                (uint32_t)cursor_bounded(cursor, TRACE_MAX_COSTS)};
    for (uint32_t i = 0; i < calibration.count; i++) {
        calibration.points[i].measured_ns = get_cost(cursor);
        calibration.points[i].inside_ns = get_cost(cursor);
        calibration.points[i].outside_ns = get_cost(cursor);
    }
    if (cursor_left(cursor)) {
        losses.triggers_fired = cursor_varint(cursor);
        losses.stalls = cursor_varint(cursor);
        losses.stall_ns = cursor_varint(cursor);
        losses.longest_stall_ns = cursor_varint(cursor);
    }
    if (cursor->failed)
        return;

    struct trace *trace = native->trace;
    timebase_set(native, ticks_per_second);
    trace->mode = mode;
    trace->has_waits = flags & STATE_HAS_WAITS;
    trace->has_blocking = flags & STATE_HAS_BLOCKING;
    trace->duration = ticks_to_ns(native, duration);
    trace->losses = losses;
    trace->calibration = calibration;
    for (size_t kind = CHUNK_TABLES; kind <= CHUNK_WAITS; kind++)
        native->written_chunks[kind] = written[kind];
}

// Whether a table of `have` rows may be filled up to `wanted` with stand-ins. A row's number is
// only a claim, so there may be no more of those than the damage can account for.
static bool may_fill(struct native *native, size_t have, uint64_t wanted)
{
    if (wanted <= have)
        return true;
    uint64_t budget = FREE_PLACEHOLDERS + native->damage.bytes / BYTES_PER_LOST_ROW;
    if (wanted > MAX_ROWS || native->placeholders + (wanted - have) > budget)
        return false;
    native->placeholders += wanted - have;
    return true;
}

static bool reserve_objects(struct native *native, uint64_t count)
{
    if (!may_fill(native, native->trace->object_count, count))
        return false;
    while (native->trace->object_count < count)
        trace_add_object(native->trace, &(struct trace_object){0});
    return true;
}

static bool reserve_processes(struct native *native, uint64_t count)
{
    if (!may_fill(native, native->trace->process_count, count))
        return false;
    while (native->trace->process_count < count)
        trace_add_process(native->trace, &(struct trace_process){.wait_status = -1});
    return true;
}

bool reserve_functions(struct native *native, uint64_t count)
{
    struct trace *trace = native->trace;
    if (!may_fill(native, trace->function_count, count))
        return false;
    while (trace->function_count < count) {
        char name[48];
        snprintf(name, sizeof name, "[unknown function %zu]", trace->function_count);
        trace_add_function(trace, &(struct trace_function){.name = name, .object = TRACE_NONE});
        native->nameless_functions++;
    }
    return true;
}

bool reserve_threads(struct native *native, uint64_t count)
{
    if (!may_fill(native, native->trace->thread_count, count) ||
        !reserve_processes(native, count > native->trace->thread_count))
        return false;
    while (native->trace->thread_count < count)
        trace_add_thread(native->trace, &(struct trace_thread){0});
    return true;
}

static uint32_t get_u32(struct cursor *row)
{
    return (uint32_t)cursor_bounded(row, UINT32_MAX);
}

static uint32_t get_index(struct cursor *row)
{
    return (uint32_t)cursor_bounded(row, MAX_ROWS - 1);
}

// NULL if the text is absent. `likely_same`, which may be NULL, is shared if it is equal.
static const char *get_optional(struct native *native, struct cursor *row, const char *likely_same)
{
    size_t size = cursor_bounded(row, MAX_TEXT_SIZE + 1);
    const char *text = size ? (const char *)cursor_take(row, --size) : NULL;
    if (!text)
        return NULL;
    if (likely_same && strnlen(likely_same, size + 1) == size && !memcmp(likely_same, text, size))
        return likely_same;
    return trace_own_text(native->trace, text, size);
}

static const char *get_text(struct native *native, struct cursor *row)
{
    const char *text = get_optional(native, row, "");
    return text ? text : "";
}

static bool take_header(struct native *native, struct cursor *row)
{
    struct trace *trace = native->trace;
    trace->started_unix_ns = cursor_varint(row);
    trace->runs = MAX(get_u32(row), trace->runs);
    trace->command = get_text(native, row);
    trace->host = get_text(native, row);
    trace->architecture = get_text(native, row);
    trace->clock = get_text(native, row);
    trace->options = get_text(native, row);
    if (!cursor_left(row))
        return !row->failed;
    trace->period = cursor_varint(row);
    trace->label_count = 0;
    for (size_t left = cursor_bounded(row, TRACE_MAX_LABELS); left; left--) {
        const char *label = get_text(native, row);
        if (strchr(label, '='))
            trace->labels[trace->label_count++] = label;
    }
    return !row->failed;
}

static bool take_object(struct native *native, struct cursor *row)
{
    struct trace *trace = native->trace;
    uint32_t index = get_index(row);
    struct trace_object object;
    object.path = get_text(native, row);
    object.build_id = get_text(native, row);
    if (row->failed || !reserve_objects(native, index))
        return false;
    if (index == trace->object_count)
        trace_add_object(trace, &(struct trace_object){0});
    trace->objects[index] = object;
    return true;
}

static bool take_function(struct native *native, struct cursor *row)
{
    struct trace *trace = native->trace;
    struct trace_function function, last = {0};
    if (trace->function_count)
        last = trace->functions[trace->function_count - 1];
    uint32_t index = get_index(row);
    uint32_t objects = (uint32_t)cursor_bounded(row, MAX_ROWS);
    function.object = objects - 1;
    function.xray_id = get_u32(row);
    function.address = cursor_varint(row);
    function.line = get_u32(row);
    function.name = get_text(native, row);
    function.symbol = get_optional(native, row, NULL);
    function.file = get_optional(native, row, last.file);
    function.unit = get_optional(native, row, last.unit);
    if (!function.symbol)
        function.symbol = function.name;
    if (row->failed || !reserve_functions(native, index) || !reserve_objects(native, objects))
        return false;
    if (index == trace->function_count)
        trace_add_function(trace, &(struct trace_function){0});
    trace->functions[index] = function;
    return true;
}

static bool take_process(struct native *native, struct cursor *row)
{
    struct trace *trace = native->trace;
    uint32_t index = get_index(row);
    struct trace_process process;
    process.pid = get_u32(row);
    process.parent_pid = get_u32(row);
    process.wait_status = (int32_t)(get_u32(row) - 1);
    process.name = get_text(native, row);
    uint32_t run = cursor_left(row) ? get_index(row) : 0;
    process.crashed_tid = cursor_left(row) ? get_u32(row) : 0;
    process.vanished = cursor_left(row) && cursor_varint(row);
    if (row->failed || !reserve_processes(native, index))
        return false;
    if (index == trace->process_count)
        trace_add_process(trace, &(struct trace_process){0});
    trace->processes[index] = process;
    map_put(&trace->process_runs, index, run);
    trace->runs = MAX(trace->runs, run + 1);
    return true;
}

static bool take_thread(struct native *native, struct cursor *row)
{
    struct trace *trace = native->trace;
    uint32_t index = get_index(row);
    struct trace_thread thread;
    thread.process = get_index(row);
    thread.tid = get_u32(row);
    uint64_t start = cursor_varint(row), length = cursor_bounded(row, UINT64_MAX - start);
    thread.start = ticks_to_ns(native, start);
    thread.end = ticks_to_ns(native, start + length);
    thread.name = get_text(native, row);
    if (row->failed || !reserve_threads(native, index) ||
        !reserve_processes(native, thread.process + 1))
        return false;
    if (index == trace->thread_count)
        trace_add_thread(trace, &(struct trace_thread){0});
    trace->threads[index] = thread;
    return true;
}

// A mute has the fields of a demotion.
static bool get_demotion(struct native *native, struct cursor *row, struct trace_demotion *demotion)
{
    demotion->function = get_index(row);
    demotion->process = get_index(row);
    demotion->time = ticks_to_ns(native, cursor_varint(row));
    return !row->failed && reserve_functions(native, demotion->function + 1) &&
           reserve_processes(native, demotion->process + 1);
}

static bool take_demotion(struct native *native, struct cursor *row)
{
    struct trace_demotion demotion;
    if (!get_demotion(native, row, &demotion))
        return false;
    TRACE_APPEND(native->trace, demotions, demotion, demotion);
    return true;
}

static bool take_mute(struct native *native, struct cursor *row)
{
    struct trace_demotion mute;
    if (!get_demotion(native, row, &mute))
        return false;
    TRACE_APPEND(native->trace, mutes, mute,
                 (struct trace_mute){mute.function, mute.process, mute.time});
    return true;
}

static bool take_bounded(struct native *native, struct cursor *row)
{
    uint32_t function = get_index(row);
    if (row->failed || !reserve_functions(native, function + 1))
        return false;
    map_put(&native->trace->bounded, function, 1);
    return true;
}

static bool take_looks(struct native *native, struct cursor *row)
{
    uint32_t function = get_index(row);
    uint64_t looks = cursor_varint(row), over = cursor_bounded(row, looks);
    if (row->failed || !reserve_functions(native, function + 1))
        return false;
    map_add(&native->trace->looks, function, looks);
    map_add(&native->trace->looks_over, function, over);
    return true;
}

static bool take_count(struct native *native, struct cursor *row)
{
    struct trace_count count;
    count.function = get_index(row);
    count.thread = get_index(row);
    count.calls = cursor_varint(row);
    if (row->failed || !reserve_functions(native, count.function + 1) ||
        !reserve_threads(native, count.thread + 1))
        return false;
    TRACE_APPEND(native->trace, counts, count, count);
    return true;
}

static bool take_trigger(struct native *native, struct cursor *row)
{
    struct trace_trigger trigger;
    trigger.function = get_index(row);
    trigger.thread = get_index(row);
    trigger.start = ticks_to_ns(native, cursor_varint(row));
    trigger.end = ticks_to_ns(native, cursor_varint(row));
    trigger.end = MAX(trigger.end, trigger.start);
    if (row->failed || !reserve_functions(native, trigger.function + 1) ||
        !reserve_threads(native, trigger.thread + 1))
        return false;
    TRACE_APPEND(native->trace, triggers, trigger, trigger);
    return true;
}

static bool take_note(struct native *native, struct cursor *row)
{
    const char *text = get_text(native, row);
    const char *what = cursor_left(row) ? get_text(native, row) : "";
    if (*what)
        trace_missing(native->trace, what, "%s", get_text(native, row));
    else if (*text)
        trace_warn(native->trace, "%s", text);
    return !row->failed;
}

void rows_decode(struct native *native, struct cursor *cursor)
{
    static bool (*const takers[])(struct native *, struct cursor *) = {
        [ROW_HEADER] = take_header,   [ROW_OBJECT] = take_object,   [ROW_FUNCTION] = take_function,
        [ROW_PROCESS] = take_process, [ROW_THREAD] = take_thread,   [ROW_MUTE] = take_mute,
        [ROW_TRIGGER] = take_trigger, [ROW_NOTE] = take_note,       [ROW_DEMOTION] = take_demotion,
        [ROW_COUNT] = take_count,     [ROW_BOUNDED] = take_bounded, [ROW_LOOKS] = take_looks,
    };
    while (cursor_left(cursor)) {
        uint64_t kind = cursor_varint(cursor);
        struct cursor row = cursor_slice(cursor, cursor_varint(cursor));
        if (kind < COUNT_OF(takers) && !takers[kind](native, &row))
            cursor_fail(cursor);
    }
}
