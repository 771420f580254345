#include "xray/convert/convert.h"

#include <unistd.h>

#include "base/scratch.h"
#include "xray/convert/import.h"

struct trace *xray_convert(int fd, const char *path, const char *const *executables,
                           size_t executable_count, bool check_names, struct error *err)
{
    static const char *const names[] = {
        [XRAY_FORMAT_BASIC] = "xray-basic",
        [XRAY_FORMAT_FDR] = "xray-fdr",
        [XRAY_FORMAT_YAML] = "xray-yaml",
        [XRAY_FORMAT_PROFILE] = "xray-profile",
    };
    enum xray_format format = xray_format_of(fd);
    SCOPED(trace_close) struct trace *file = trace_new(fd, path);
    SCOPED(xray_import_free) struct xray_import import = {.file = file, .fd = -1};
    if ((executable_count &&
         !xray_map_open(&import.map, *executables, executables + 1, executable_count - 1, err)) ||
        (import.fd = scratch_open(err)) < 0)
        return NULL;
    bool good =
        (format == XRAY_FORMAT_PROFILE ? xray_import_profile : xray_import_log)(&import, err);
    if (import.writer &&
        !trace_writer_finish(import.writer, file->duration, good ? err : IGNORE_ERROR))
        return NULL;
    if (good && check_names)
        xray_import_check_names(&import);

    struct trace *trace = good ? trace_open_fd(dup(import.fd), path, err) : NULL;
    if (!trace)
        return NULL;
    trace->format = names[format];
    trace->given_size = file->given_size;
    trace->version = file->version;
    trace->ticks_per_second = file->ticks_per_second;
    for (size_t i = 0; i < file->warning_count; i++)
        trace_warn(trace, "%s", file->warnings[i]);
    return trace;
}
