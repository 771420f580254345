#include "xray/convert/functions.h"

#include <stdlib.h>

#include "base/text.h"
#include "base/units.h"
#include "symbols/names.h"
#include "trace/source.h"

bool xray_functions_open(struct xray_functions *functions, struct trace *trace,
                         const struct trace_open_options *options, struct error *err)
{
    *functions = (struct xray_functions){.trace = trace};
    if (!options || options->executable_count == 0)
        return true;
    functions->map = xray_map_open(options->executables, options->executable_count, err);
    if (!functions->map)
        return false;
    for (size_t i = 0; i < xray_map_object_count(functions->map); i++)
        trace_add_object(trace, xray_map_object(functions->map, i));
    return true;
}

void xray_functions_free(struct xray_functions *functions)
{
    xray_map_close(&functions->map);
    map_free(&functions->rows);
    free(functions->uses.items);
}

static uint32_t add_function(struct xray_functions *functions, int32_t id)
{
    struct trace *trace = functions->trace;
    struct trace_function row = {
        .object = (uint32_t)id >> XRAY_OBJECT_SHIFT,
        .xray_id = (uint32_t)id & XRAY_FUNCTION_MASK,
    };
    bool mapped = functions->map && xray_map_function(functions->map, id, &row);
    const struct trace_function *given =
        functions->log ? xray_log_function(functions->log, id) : NULL;
    SCOPED(free_pointer) char *name = NULL;
    if (given && (!mapped || !*row.symbol)) {
        row.symbol = given->symbol;
        row.name = name = name_demangle(given->symbol);
    } else if (!mapped) {
        row.symbol = row.name = name = xasprintf("#%d", id);
    }
    // A row's number is the object's id, also where no file stands for it.
    while (trace->object_count <= row.object) {
        SCOPED(free_pointer) char *path = xasprintf("object %zu", trace->object_count);
        trace_add_object(trace, &(struct trace_object){trace->object_count ? path : "program", ""});
    }
    vector_push(&functions->uses, (struct xray_use){.id = id});
    return trace_add_function(trace, &row);
}

uint32_t xray_functions_row(struct xray_functions *functions, int32_t id, enum xray_kind kind)
{
    uint64_t row = map_get(&functions->rows, (uint32_t)id);
    if (unlikely(!row)) {
        row = add_function(functions, id) + 1;
        map_put(&functions->rows, (uint32_t)id, row);
    }
    functions->uses.items[row - 1].kinds |= 1U << kind;
    return (uint32_t)row - 1;
}

const char *xray_functions_program(const struct xray_functions *functions)
{
    return functions->map ? path_base(xray_map_object(functions->map, 0)->path) : "";
}

// Returns false after a warning, if the object cannot have made the records of this function.
static bool check_use(const struct xray_functions *functions, const struct xray_use *use)
{
    struct trace *trace = functions->trace;
    const struct trace_function *row = &trace->functions[use - functions->uses.items];
    unsigned sleds = xray_map_sled_kinds(functions->map, use->id);
    unsigned impossible = use->kinds & ~sleds & (1U << XRAY_TAIL_EXIT | 1U << XRAY_ENTER_ARG);
    if (sleds && !impossible)
        return true;
    const char *fault = "it has no";
    if (sleds)
        fault =
            impossible & 1U << XRAY_TAIL_EXIT ? "it has no tail call in" : "it logs no argument in";
    trace_warn(trace,
               "%s does not match %s: %s function %u, and the log does. Names may be wrong; give "
               "--exe the very build that ran",
               trace->objects[row->object].path, trace->path, fault, row->xray_id);
    return false;
}

void xray_functions_check(const struct xray_functions *functions)
{
    struct trace *trace = functions->trace;
    size_t objects = functions->map ? xray_map_object_count(functions->map) : 0;
    bool misfits[UINT8_MAX + 1] = {0};
    size_t unnamed = 0;
    for (size_t i = 0; i < functions->uses.count; i++) {
        const struct xray_use *use = &functions->uses.items[i];
        uint32_t object = trace->functions[i].object;
        if (object >= objects)
            unnamed += !functions->log || !xray_log_function(functions->log, use->id);
        else if (object < COUNT_OF(misfits) && !misfits[object])
            misfits[object] = !check_use(functions, use);
    }
    if (unnamed && !functions->map)
        trace_warn(trace, "XRay's files hold function ids and no names; add --exe PROGRAM");
    else if (unnamed)
        trace_warn(trace,
                   "found no library for %zu function%s; give --exe for the program, then for each "
                   "instrumented library in the order of loading",
                   unnamed, plural(unnamed));
}
