#include "xray/convert/import.h"

#include <stdlib.h>

#include "base/text.h"
#include "base/units.h"
#include "symbols/names.h"

void xray_import_begin(struct xray_import *import, enum trace_mode mode, uint64_t started_unix_ns)
{
    struct trace_header header = {
        .mode = mode,
        .command = "",
        .host = "",
        .architecture = "",
        .clock = "",
        .options = "",
        .ticks_per_second = NS_PER_SECOND,
        .started_unix_ns = started_unix_ns,
        .runs = 1,
    };
    import->writer = trace_writer_new(import->fd, "a scratch file under TMPDIR", &header);
    while (import->object_count < import->map.count)
        trace_writer_add_object(import->writer,
                                &import->map.items[import->object_count++].description);
}

static void add_function(struct xray_import *import, int32_t id)
{
    struct trace_function row = {
        .object = (uint32_t)id >> XRAY_OBJECT_SHIFT,
        .xray_id = (uint32_t)id & XRAY_FUNCTION_MASK,
    };
    bool mapped = xray_map_function(&import->map, id, &row);
    const struct trace_function *given = import->log ? xray_log_function(import->log, id) : NULL;
    SCOPED(free_pointer) char *name = NULL;
    if (given && (!mapped || !*row.symbol)) {
        row.symbol = given->symbol;
        row.name = name = name_demangle(given->symbol);
    } else if (!mapped) {
        row.symbol = row.name = name = xasprintf("#%d", id);
    }
    // A row's number is the object's id, also where no file stands for it.
    for (size_t *count = &import->object_count; *count <= row.object; ++*count) {
        SCOPED(free_pointer) char *path = xasprintf("object %zu", *count);
        trace_writer_add_object(import->writer,
                                &(struct trace_object){*count ? path : "program", ""});
    }
    vector_push(&import->uses, (struct xray_use){.id = id, .object = row.object});
    trace_writer_add_function(import->writer, &row);
}

uint32_t xray_import_function(struct xray_import *import, int32_t id, enum xray_kind kind)
{
    uint32_t row = index_intern(&import->rows, (uint32_t)id, import->uses.count);
    if (unlikely(row == import->uses.count))
        add_function(import, id);
    import->uses.items[row].kinds |= 1U << kind;
    return row;
}

uint32_t xray_import_process(struct xray_import *import, uint32_t pid)
{
    const char *name = import->map.count ? path_base(import->map.items->description.path) : "";
    return trace_writer_add_process(
        import->writer, &(struct trace_process){.pid = pid, .name = name, .wait_status = -1});
}

uint64_t xray_import_ns(const struct xray_import *import, uint64_t ticks)
{
    const uint64_t latest = UINT64_C(1) << 62, frequency = import->file->ticks_per_second;
    if (frequency == NS_PER_SECOND || frequency == 0)
        return MIN(ticks, latest);
    unsigned __int128 ns = (unsigned __int128)ticks * NS_PER_SECOND / frequency;
    return ns < latest ? (uint64_t)ns : latest;
}

// Returns false after a warning, if the object cannot have made the records of this function.
static bool check_use(const struct xray_import *import, const struct xray_use *use)
{
    unsigned sleds = xray_map_sled_kinds(&import->map, use->id);
    unsigned impossible = use->kinds & ~sleds & (1U << XRAY_TAIL_EXIT | 1U << XRAY_ENTER_ARG);
    if (sleds && !impossible)
        return true;
    const char *fault = "it has no";
    if (sleds)
        fault =
            impossible & 1U << XRAY_TAIL_EXIT ? "it has no tail call in" : "it logs no argument in";
    trace_warn(import->file,
               "%s does not match %s: %s function %u, and the log does. Names may be wrong; give "
               "--exe the very build that ran",
               import->map.items[use->object].description.path, import->file->path, fault,
               (uint32_t)use->id & XRAY_FUNCTION_MASK);
    return false;
}

void xray_import_check_names(const struct xray_import *import)
{
    bool misfits[UINT8_MAX + 1] = {0};
    size_t unnamed = 0;
    for (size_t i = 0; i < import->uses.count; i++) {
        const struct xray_use *use = &import->uses.items[i];
        if (use->object >= import->map.count)
            unnamed += !import->log || !xray_log_function(import->log, use->id);
        else if (use->object < COUNT_OF(misfits) && !misfits[use->object])
            misfits[use->object] = !check_use(import, use);
    }
    if (unnamed && !import->map.count)
        trace_warn(import->file, "XRay's files hold function ids and no names; add --exe PROGRAM");
    else if (unnamed)
        trace_warn(import->file,
                   "found no library for %zu function%s; give --exe for the program, then for each "
                   "instrumented library in the order of loading",
                   unnamed, plural(unnamed));
}

void xray_import_free(struct xray_import *import)
{
    xray_map_close(&import->map);
    xray_log_close(&import->log);
    close_fd(&import->fd);
    index_free(&import->rows);
    free(import->uses.items);
}
