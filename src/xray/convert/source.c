// A log has no places from which a thread's stack can be known, and its threads are interleaved.
// So opening converts it into a recording in a scratch file, a few bytes for each event, and the
// trace then reads its segments from there.
#include "xray/convert/source.h"

#include <stdlib.h>
#include <unistd.h>

#include "base/scratch.h"
#include "xray/convert/nesting.h"
#include "xray/files/formats.h"

const struct trace_open_options xray_keep_records = {0};

struct log_source {
    struct trace_source source;
    struct trace *converted;
};

static bool read_segment(struct trace *trace, size_t segment, struct trace_decoder *decoder,
                         const struct trace_sink *sink, struct error *err)
{
    const struct log_source *source = (struct log_source *)trace->source;
    return trace_read_segment(source->converted, segment, decoder, sink, err);
}

static void close_source(struct trace_source *source)
{
    trace_close(&((struct log_source *)source)->converted);
    free(source);
}

static struct log_source *attach_source(struct trace *trace)
{
    static const struct trace_source_ops ops = {.read_segment = read_segment,
                                                .close = close_source};
    struct log_source *source = xcalloc(1, sizeof *source);
    source->source.ops = &ops;
    trace->source = &source->source;
    return source;
}

static bool convert_log(struct trace *trace, struct xray_functions *functions, struct error *err)
{
    struct log_source *source = attach_source(trace);
    SCOPED(xray_log_close) struct xray_log *log = xray_log_open(trace, err);
    int fd = log ? scratch_open(err) : -1;
    if (fd < 0)
        return false;
    trace->version = log->header.version;
    trace->mode = log->format == XRAY_FORMAT_FDR ? MODE_FLIGHT : MODE_TRACE;
    trace->ticks_per_second = log->header.ticks_per_second;
    functions->log = log;
    if (!xray_nest(log, functions, fd, err)) {
        close(fd);
        return false;
    }
    xray_functions_check(functions);
    functions->log = NULL;

    lseek(fd, 0, SEEK_SET);
    source->converted = trace_open_fd(fd, trace->path, NULL, err);
    if (!source->converted)
        return false;
    for (size_t i = 0; i < source->converted->segment_count; i++)
        trace_add_segment(trace, &source->converted->segments[i]);
    return true;
}

bool xray_source_detect(const uint8_t *head, size_t size)
{
    return xray_format_detect(head, size) != XRAY_FORMAT_NONE;
}

bool xray_source_open(struct trace *trace, int fd, const struct trace_open_options *options,
                      struct error *err)
{
    static const char *const names[] = {
        [XRAY_FORMAT_NONE] = "",
        [XRAY_FORMAT_BASIC] = "xray-basic",
        [XRAY_FORMAT_FDR] = "xray-fdr",
        [XRAY_FORMAT_YAML] = "xray-yaml",
        [XRAY_FORMAT_PROFILE] = "xray-profile",
    };
    uint8_t head[SOURCE_HEAD_SIZE];
    ssize_t size = pread(fd, head, sizeof head, 0);
    if (size < 0)
        return error_errno(err, "cannot read %s", trace->path);
    enum xray_format format = xray_format_detect(head, (size_t)size);
    trace->format = names[format];
    if (format != XRAY_FORMAT_PROFILE && options == &xray_keep_records) {
        attach_source(trace);
        return true;
    }
    SCOPED(xray_functions_free) struct xray_functions functions = {0};
    if (!xray_functions_open(&functions, trace, options, err))
        return false;
    if (format != XRAY_FORMAT_PROFILE)
        return convert_log(trace, &functions, err);
    if (!xray_profile_open(trace, &functions, err))
        return false;
    if (options != &xray_keep_records)
        xray_functions_check(&functions);
    return true;
}
