// `fluoro xray convert`, and its YAML output. The other formats have files of their own.
#include "xray/commands/convert.h"

#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "xray/commands/yaml_scalar.h"

enum { FORMAT_RAW, FORMAT_YAML, FORMAT_TRACE_EVENT };
static const char *const formats[] = {"raw", "yaml", "trace_event", NULL};

const char *xray_conversion_name(const struct xray_conversion *conversion, int32_t id)
{
    static char number[16];
    if (conversion->symbolize)
        return xray_name(conversion->input, id);
    snprintf(number, sizeof number, "%d", id);
    return number;
}

struct yaml_output {
    const struct xray_conversion *conversion;
    bool has_records;
};

static void write_record(const struct xray_conversion *conversion, const struct xray_record *record)
{
    FILE *out = conversion->out;
    fprintf(out, "\n  - { type: %u, func-id: %d, function: ", record->type, record->function);
    const char *name = xray_conversion_name(conversion, record->function);
    if (conversion->symbolize)
        xray_yaml_write(out, name, strlen(name));
    else
        fprintf(out, "'%s'", name);
    size_t arguments = xray_argument_count(record);
    for (size_t i = 0; i < arguments; i++)
        fprintf(out, "%s%" PRIu64 "%s", i ? ", " : ", args: [ ", xray_argument(record, i),
                i + 1 == arguments ? " ]" : "");
    fprintf(out, ", cpu: %u", record->cpu);
    if (record->tid)
        fprintf(out, ", thread: %u", record->tid);
    if (record->pid)
        fprintf(out, ", process: %u", record->pid);
    fprintf(out, ", kind: %s, tsc: %" PRIu64 ", data: ", xray_kind_names[record->kind],
            record->time);
    xray_yaml_write(out, record->data, xray_is_event(record) ? record->size : 0);
    fputs_unlocked(" }", out);
}

static bool write_records(void *context, const struct xray_record *records, size_t count)
{
    struct yaml_output *output = context;
    for (size_t i = 0; i < count; i++) {
        if (records[i].flags & XRAY_UNFINISHED)
            continue;
        write_record(output->conversion, &records[i]);
        output->has_records = true;
    }
    return !ferror_unlocked(output->conversion->out);
}

static bool convert_yaml(const struct xray_conversion *conversion, struct error *err)
{
    const struct xray_file_header *header = &conversion->input->log->header;
    fprintf(conversion->out,
            "---\nheader:\n  version:         %u\n  type:            %u\n  constant-tsc:    %s\n"
            "  nonstop-tsc:     %s\n  cycle-frequency: %" PRIu64 "\nrecords:",
            header->version, header->type, header->flags & XRAY_CONSTANT_TSC ? "true" : "false",
            header->flags & XRAY_NONSTOP_TSC ? "true" : "false", header->ticks_per_second);
    struct yaml_output output = {.conversion = conversion};
    if (!xray_log_read(conversion->input->log, conversion->order, write_records, &output, err))
        return false;
    fputs(output.has_records ? "\n...\n" : "         []\n...\n", conversion->out);
    return true;
}

static bool run(const struct xray_settings *settings, struct xray_input *input, FILE *out,
                struct error *err)
{
    static bool (*const writers[])(const struct xray_conversion *, struct error *) = {
        [FORMAT_RAW] = xray_convert_raw,
        [FORMAT_YAML] = convert_yaml,
        [FORMAT_TRACE_EVENT] = xray_convert_trace_event,
    };
    if (!xray_input_open(input, settings, err) ||
        !xray_input_need_records(input, "convert it with `fluoro export`", err))
        return false;
    if (settings->format == FORMAT_RAW && isatty(fileno(out)))
        return error_set(err, ERR_USAGE, "the raw format is binary; give -o FILE, or -f yaml");
    struct xray_conversion conversion = {
        .input = input,
        .order = settings->sort_records ? XRAY_BY_TIME : XRAY_AS_LOGGED,
        .symbolize = settings->symbolize,
        .out = out,
    };
    return writers[settings->format](&conversion, err);
}

static const struct option options[] = {
    XRAY_OUTPUT_ROW,
    XRAY_MAP_ROWS("instr_map"),
    XRAY_CHOICE("output-format", 'f', format, "FORMAT", formats,
                "raw (the default), yaml or trace_event"),
    XRAY_FLAG("symbolize", 'y', symbolize, "show names in place of function ids"),
    XRAY_FLAG("sort", 's', sort_records,
              "sort by time (the default); --sort=false keeps the order"),
    XRAY_DEMANGLE_ROWS,
    {0},
};

const struct xray_subcommand xray_convert_subcommand = {
    .command =
        {
            .name = "xray convert",
            .summary = "write a trace as a binary log, YAML or Chrome's JSON",
            .usage = "[OPTIONS] TRACE",
            .description = "raw is a basic log; a trace with custom or typed events, which a basic "
                           "log cannot hold, becomes an FDR log.",
            .examples = "fluoro xray convert xray-log.app.AbC123 -m ./app -y -f yaml",
            .options = options,
        },
    .operand_count = 1,
    .run = run,
};
