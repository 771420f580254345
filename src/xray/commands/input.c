#include "xray/commands/input.h"

#include <inttypes.h>
#include <string.h>
#include <xxhash.h>

#include "analysis/profile/notices.h"
#include "base/text.h"
#include "symbols/itanium.h"
#include "symbols/names.h"
#include "trace/source.h"
#include "xray/convert/convert.h"

enum { MAX_FRAMES_SHOWN = 64 };

bool xray_input_open_map(struct xray_input *input, const struct xray_settings *settings,
                         const struct xray_input_settings *own, struct error *err)
{
    input->settings = *own;
    input->demangle = settings->demangle;
    const char *path = own->map ? own->map : settings->input.map;
    if (!path || !*path)
        return settings->libraries.count == 0 ||
               error_set(err, ERR_USAGE, "--library needs the program too; give it with -m");
    if (!xray_map_open(&input->map, path, settings->libraries.items, settings->libraries.count,
                       err))
        return false;
    if (input->map.items->sled_count || input->map.count > 1)
        return true;
    return error_set(err, ERR_DATA,
                     "Failed to find XRay instrumentation map in %s; build it with "
                     "-fxray-instrument or `fluoro cc`",
                     path);
}

bool xray_input_open_trace(struct xray_input *input, const char *path, struct error *err)
{
    int fd = trace_open_file(&path, xray_is_file, err);
    if (fd < 0)
        return false;
    enum xray_format format = xray_format_of(fd);
    if (format == XRAY_FORMAT_NONE)
        input->trace = trace_open_fd(fd, path, err);
    else if (format == XRAY_FORMAT_PROFILE)
        input->trace = xray_convert(fd, path, NULL, 0, false, err);
    else
        input->trace = trace_new(fd, path);
    input->log = input->trace ? xray_log_open(input->trace, err) : NULL;
    return input->log != NULL;
}

bool xray_input_open(struct xray_input *input, const struct xray_settings *settings,
                     struct error *err)
{
    return xray_input_open_map(input, settings, &settings->input, err) &&
           xray_input_open_trace(input, settings->operands.items[0], err);
}

void xray_input_close_trace(struct xray_input *input)
{
    const struct trace *trace = input->trace;
    for (size_t i = 0; trace && i < trace->warning_count; i++)
        xray_say("warning: %s", trace->warnings[i]);
    if (input->log && input->log->format == XRAY_FORMAT_NONE) {
        SCOPED(vector_free_each) struct notices notices = notices_collect(trace, NULL);
        for (size_t i = 0; i < notices.count; i++)
            xray_say("%s", notices.items[i]);
    }
    xray_log_close(&input->log);
    trace_close(&input->trace);
    pointer_map_free(&input->names);
}

void xray_input_close(struct xray_input *input)
{
    xray_input_close_trace(input);
    xray_map_close(&input->map);
    pool_free(&input->strings);
}

bool xray_input_need_records(const struct xray_input *input, const char *instead, struct error *err)
{
    if (!xray_is_profile(input->log))
        return true;
    return error_set(
        err, ERR_DATA, "%s is a profile, which keeps no single calls; record with %s, or %s",
        input->trace->path,
        input->log->format == XRAY_FORMAT_NONE ? "--mode trace" : "xray-basic or xray-fdr",
        instead);
}

bool xray_input_need_stat(const struct xray_input *input, int stat, struct error *err)
{
    bool known = stat == STAT_COUNT;
    if (input->trace->mode != MODE_COUNT)
        known |= stat == STAT_SUM || (stat == STAT_MAX && input->log->format == XRAY_FORMAT_NONE);
    return known || xray_input_need_records(input, "see what it has with `fluoro report`", err);
}

static bool report_mismatch(void *context, const struct xray_thread *thread,
                            const struct xray_record *record, struct error *err)
{
    struct xray_input *input = context;
    fprintf(stderr,
            "Error processing record: {type: 0; cpu: %u; record-type: %s; function-id: %d; tsc: "
            "%" PRIu64 "; thread-id: %u; process-id: %u}}\nThread ID: %u\n%s",
            record->cpu, record->kind == XRAY_EXIT ? "exit" : "tail-exit", record->function,
            record->time, record->tid, record->pid, thread->tid,
            thread->frames.count ? "" : "  (empty stack)\n");
    bool is_open = false;
    for (size_t depth = thread->frames.count; depth; depth--) {
        int32_t function = thread->frames.items[depth - 1].function;
        is_open |= function == record->function;
        if (thread->frames.count - depth < MAX_FRAMES_SHOWN) {
            SCOPED(free_pointer) char *name = text_escape(xray_name(input, function));
            fprintf(stderr, "  #%zu\t%s\n", depth, name);
        } else if (input->settings.keep_going) {
            break;
        }
    }
    if (input->settings.keep_going)
        return true;
    return error_set(err, ERR_DATA, "Failed accounting function calls in file '%s': %s",
                     input->trace->path,
                     is_open ? "an exit skips frames, as after an exception; -d ends them there"
                             : "an exit has no entry, as at the start of an FDR ring; -k skips it");
}

struct xray_walk xray_input_walk(struct xray_input *input)
{
    return (struct xray_walk){
        .log = input->log,
        .matching = input->settings.deduce ? MATCH_ANY : MATCH_INNERMOST,
        .mismatch = report_mismatch,
        .context = input,
    };
}

// A recording of ours knows its functions, whatever map is given.
static const struct trace_function *recorded(const struct xray_input *input, int32_t id)
{
    bool ours = input->log && input->log->format == XRAY_FORMAT_NONE;
    return ours ? xray_log_function(input->log, id) : NULL;
}

static bool look_up(struct xray_input *input, int32_t id, struct trace_function *function)
{
    const struct trace_function *known = recorded(input, id);
    if (known)
        *function = *known;
    return known || xray_map_function(&input->map, id, function);
}

static char *make_name(struct xray_input *input, int32_t id)
{
    struct trace_function function;
    if (!look_up(input, id, &function))
        return xasprintf("#%d", id);
    if (!*function.symbol)
        return function.address || !recorded(input, id)
                   ? xasprintf("@(%" PRIx64 ")", function.address)
                   : xstrdup(function.name);
    if (input->demangle && symbol_is_rust(function.symbol))
        return xstrdup(function.name);
    char *name = input->demangle ? itanium_demangle(function.symbol) : NULL;
    return name ? name : xstrdup(function.symbol);
}

const char *xray_name(struct xray_input *input, int32_t id)
{
    if (!pointer_get(&input->names, (uint32_t)id)) {
        SCOPED(free_pointer) char *name = make_name(input, id);
        pointer_put(&input->names, (uint32_t)id, pool_string(&input->strings, name));
    }
    return pointer_get(&input->names, (uint32_t)id);
}

char *xray_location(struct xray_input *input, int32_t id)
{
    struct trace_function function;
    if (!look_up(input, id, &function))
        return xstrdup("(unknown)");
    struct binary_location location = {function.file, function.line, 0};
    if (!recorded(input, id))
        location = xray_map_location(&input->map, id);
    if (!location.file)
        location.file = function.unit ? function.unit : "<invalid>";
    return xasprintf("%s:%u:%u", path_base(location.file), location.line, location.column);
}

uint64_t xray_identity(struct xray_input *input, int32_t id)
{
    struct trace_function function;
    const char *unit =
        look_up(input, id, &function) && function.unit ? path_base(function.unit) : "";
    const char *name = xray_name(input, id);
    return XXH3_64bits_withSeed(name, strlen(name), XXH3_64bits(unit, strlen(unit)));
}

int xray_cut(const char *escaped, size_t most)
{
    size_t length = strnlen(escaped, most);
    while (length && (escaped[length] & 0xc0) == 0x80)
        length--;
    return (int)length;
}
