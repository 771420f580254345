// YAML logs. The text is parsed once, and its records go to a scratch file a chunk at a time.
#include <unistd.h>

#include "base/base64.h"
#include "base/scratch.h"
#include "base/units.h"
#include "xray/files/formats.h"
#include "xray/files/yaml.h"

enum { CHUNK_RECORDS = 2048, CHUNK_PAYLOADS = 1 << 20 };

struct chunk {
    uint64_t offset;
    size_t records, payload_bytes;
};

struct yaml_log {
    struct xray_log log;
    FILE *scratch;
    VECTOR(struct chunk) chunks;
    VECTOR(struct trace_function) functions;
};

struct parsing {
    struct yaml_input in;
    struct yaml_log *yaml;
    struct xray_batch batch; // the chunk being filled
    uint64_t record_count, scratch_size;
    bool has_header;

    // The record being read.
    struct xray_record record;
    VECTOR(uint64_t) arguments;
    VECTOR(uint8_t) data;
    VECTOR(char) name;
};

enum top_key { KEY_HEADER, KEY_RECORDS };
static const char *const top_keys[] = {"header", "records", NULL};

enum header_key { KEY_VERSION, KEY_FILE_TYPE, KEY_CONSTANT, KEY_NONSTOP, KEY_FREQUENCY };
static const char *const header_keys[] = {"version",         "type", "constant-tsc", "nonstop-tsc",
                                          "cycle-frequency", NULL};

enum record_key {
    KEY_KIND,
    KEY_TSC,
    KEY_ID,
    KEY_TYPE,
    KEY_NAME,
    KEY_ARGS,
    KEY_CPU,
    KEY_THREAD,
    KEY_PROCESS,
    KEY_DATA
};
static const char *const record_keys[] = {"kind", "tsc",    "func-id", "type", "function", "args",
                                          "cpu",  "thread", "process", "data", NULL};

static bool header_field(void *context, unsigned key)
{
    struct parsing *parsing = context;
    struct xray_file_header *header = &parsing->yaml->log.header;
    const char *name = header_keys[key];
    if (key == KEY_FREQUENCY)
        return yaml_number(&parsing->in, name, UINT64_MAX, &header->ticks_per_second);
    if (key == KEY_CONSTANT || key == KEY_NONSTOP) {
        bool set = false;
        bool good = yaml_flag(&parsing->in, name, &set);
        if (set)
            header->flags |= key == KEY_CONSTANT ? XRAY_CONSTANT_TSC : XRAY_NONSTOP_TSC;
        return good;
    }
    uint64_t value = 0;
    bool good =
        yaml_number(&parsing->in, name,
                    key == KEY_VERSION ? (unsigned)XRAY_FDR_VERSION : XRAY_FILE_FDR, &value);
    *(key == KEY_VERSION ? &header->version : &header->type) = (uint16_t)value;
    return good;
}

static bool read_argument(void *context)
{
    struct parsing *parsing = context;
    uint64_t value;
    if (!yaml_number(&parsing->in, "an argument", UINT64_MAX, &value))
        return false;
    vector_push(&parsing->arguments, value);
    return true;
}

static bool read_data(struct parsing *parsing)
{
    const char *text;
    size_t size;
    if (!yaml_text(&parsing->in, "data", &text, &size))
        return false;
    if (size > INT32_MAX)
        return yaml_fail(&parsing->in, "data is longer than an event can be");
    vector_reserve(&parsing->data, size + 1);
    const char *tag = (const char *)parsing->in.event.data.scalar.tag;
    if (tag && strcmp(tag, "tag:yaml.org,2002:binary") == 0)
        return base64_decode(text, size, parsing->data.items, &parsing->data.count) ||
               yaml_fail(&parsing->in, "!!binary data must be base64");
    memcpy(parsing->data.items, text, size);
    parsing->data.count = size;
    return true;
}

static bool read_name(struct parsing *parsing)
{
    const char *text;
    size_t size;
    if (!yaml_text(&parsing->in, "function", &text, &size))
        return false;
    vector_reserve(&parsing->name, size + 1);
    memcpy(parsing->name.items, text, size + 1);
    parsing->name.count = size;
    return true;
}

static bool read_u16(struct parsing *parsing, unsigned key, uint16_t *field)
{
    uint64_t value = 0;
    bool good = yaml_number(&parsing->in, record_keys[key], UINT16_MAX, &value);
    *field = (uint16_t)value;
    return good;
}

static bool record_field(void *context, unsigned key)
{
    struct parsing *parsing = context;
    struct yaml_input *in = &parsing->in;
    struct xray_record *record = &parsing->record;
    unsigned kind = 0;
    uint64_t value = 0;
    bool good;
    switch (key) {
    case KEY_KIND:
        good = yaml_choice(in, "kind", xray_kind_names, &kind);
        record->kind = (uint8_t)kind;
        return good;
    case KEY_TSC:
        return yaml_number(in, "tsc", UINT64_MAX, &record->time);
    case KEY_ID:
        return yaml_id(in, "func-id", &record->function);
    case KEY_TYPE:
        return read_u16(parsing, key, &record->type);
    case KEY_CPU:
        return read_u16(parsing, key, &record->cpu);
    case KEY_NAME:
        return read_name(parsing);
    case KEY_ARGS:
        return yaml_list(in, "args", read_argument, parsing);
    case KEY_DATA:
        return read_data(parsing);
    default:
        good = yaml_number(in, record_keys[key], UINT32_MAX, &value);
        *(key == KEY_THREAD ? &record->tid : &record->pid) = (uint32_t)value;
        return good;
    }
}

// llvm-xray fills the field with the id, or #ID, where it knows no name.
static bool is_name(const char *text)
{
    text += *text == '#';
    text += *text == '-';
    return text[strspn(text, "0123456789")] != '\0';
}

static void keep_name(struct parsing *parsing)
{
    struct xray_log *log = &parsing->yaml->log;
    uint32_t id = (uint32_t)parsing->record.function;
    const char *name = parsing->name.items;
    if (!parsing->name.count || !is_name(name) || map_get(&log->names, id))
        return;
    vector_push(&parsing->yaml->functions,
                (struct trace_function){.symbol = trace_own_string(log->trace, name)});
    map_put(&log->names, id, parsing->yaml->functions.count);
}

static void flush_chunk(struct parsing *parsing)
{
    struct xray_batch *batch = &parsing->batch;
    struct chunk chunk = {parsing->scratch_size, batch->records.count, batch->payloads.count};
    if (!chunk.records)
        return;
    fwrite(batch->records.items, sizeof(struct xray_record), chunk.records, parsing->yaml->scratch);
    if (chunk.payload_bytes)
        fwrite(batch->payloads.items, 1, chunk.payload_bytes, parsing->yaml->scratch);
    parsing->scratch_size += chunk.records * sizeof(struct xray_record) + chunk.payload_bytes;
    vector_push(&parsing->yaml->chunks, chunk);
    batch->records.count = batch->payloads.count = 0;
}

static bool read_record(void *context)
{
    struct parsing *parsing = context;
    struct xray_record *record = &parsing->record;
    memset(record, 0, sizeof *record);
    parsing->arguments.count = parsing->data.count = parsing->name.count = 0;
    unsigned seen;
    if (!yaml_mapping(&parsing->in, "a record", record_keys, record_field, parsing, &seen))
        return false;
    unsigned required = 1U << KEY_KIND | 1U << KEY_TSC | (xray_is_event(record) ? 0 : 1U << KEY_ID);
    if (!yaml_require(&parsing->in, "a record", record_keys, seen, required))
        return false;

    if (record->kind != XRAY_TYPED_EVENT)
        record->type = 0; // llvm-xray repeats the last typed event's
    struct xray_batch *batch = &parsing->batch;
    vector_push(&batch->records, *record);
    if (xray_is_event(record)) {
        xray_batch_attach(batch, parsing->data.items, parsing->data.count);
    } else {
        xray_batch_attach(batch, parsing->arguments.items,
                          parsing->arguments.count * sizeof(uint64_t));
        keep_name(parsing);
    }
    parsing->record_count++;
    if (batch->records.count == CHUNK_RECORDS || batch->payloads.count >= CHUNK_PAYLOADS)
        flush_chunk(parsing);
    return true;
}

static bool top_field(void *context, unsigned key)
{
    struct parsing *parsing = context;
    if (key == KEY_RECORDS)
        return yaml_list(&parsing->in, "records", read_record, parsing);
    unsigned seen;
    parsing->has_header =
        yaml_mapping(&parsing->in, "the header", header_keys, header_field, parsing, &seen) &&
        yaml_require(&parsing->in, "the header", header_keys, seen,
                     1U << KEY_VERSION | 1U << KEY_FREQUENCY);
    return parsing->has_header;
}

// Whether the parser stands in a last line that was never finished.
static bool is_cut(const struct parsing *parsing)
{
    const yaml_parser_t *parser = &parsing->in.parser;
    const struct trace *trace = parsing->yaml->log.trace;
    uint8_t last = '\n';
    struct error ignored = {0};
    trace_pread(trace, &last, 1, trace->file_size - 1, &ignored);
    return last != '\n' && parser->eof && parser->unread <= 4 && last != '}' && last != '.';
}

static bool parse(struct parsing *parsing)
{
    struct yaml_input *in = &parsing->in;
    struct trace *trace = parsing->yaml->log.trace;
    unsigned seen;
    if (yaml_input_start(in) &&
        yaml_mapping(in, "an XRay YAML log", top_keys, top_field, parsing, &seen) &&
        yaml_require(in, "the log", top_keys, seen, 1U << KEY_HEADER) && yaml_next(in) &&
        yaml_next(in)) {
        if (in->event.type == YAML_DOCUMENT_START_EVENT)
            trace_warn(trace, "%s:%zu: a second YAML document begins here, and was not read",
                       trace->path, in->event.start_mark.line + 1);
        return true;
    }
    if (in->err->kind != ERR_DATA || !parsing->has_header || !parsing->record_count ||
        !(in->broken || is_cut(parsing)))
        return false;
    trace_warn(trace, "%s; the log is cut short or damaged there, after %s record%s",
               in->err->message, format_count(parsing->record_count).text,
               plural(parsing->record_count));
    *in->err = (struct error){0};
    return true;
}

static bool decode(struct xray_log *log, size_t index, struct xray_batch *batch, struct error *err)
{
    const struct yaml_log *yaml = (struct yaml_log *)log;
    const struct chunk *chunk = &yaml->chunks.items[index];
    vector_reserve(&batch->records, chunk->records);
    vector_reserve(&batch->payloads, chunk->payload_bytes + 1);
    batch->records.count = chunk->records;
    batch->payloads.count = chunk->payload_bytes;
    FILE *file = yaml->scratch;
    if (fseeko(file, (off_t)chunk->offset, SEEK_SET) != 0 ||
        fread(batch->records.items, sizeof(struct xray_record), chunk->records, file) !=
            chunk->records ||
        fread(batch->payloads.items, 1, chunk->payload_bytes, file) != chunk->payload_bytes)
        return error_errno(err, "cannot read back the scratch copy of %s", log->trace->path);
    return true;
}

static void release(struct xray_log *log)
{
    struct yaml_log *yaml = (struct yaml_log *)log;
    if (yaml->scratch)
        fclose(yaml->scratch);
    free(yaml->chunks.items);
    free(yaml->functions.items);
}

static ssize_t read_trace(void *trace, void *buffer, size_t size, uint64_t offset,
                          struct error *err)
{
    return trace_pread(trace, buffer, size, offset, err);
}

static void free_parsing(struct parsing *parsing)
{
    yaml_input_free(&parsing->in);
    xray_batch_free(&parsing->batch);
    free(parsing->arguments.items);
    free(parsing->data.items);
    free(parsing->name.items);
}

static bool load(struct yaml_log *yaml, struct error *err)
{
    struct trace *trace = yaml->log.trace;
    int fd = scratch_open(err);
    if (fd < 0)
        return false;
    yaml->scratch = fdopen(fd, "w+");
    if (!yaml->scratch) {
        close(fd);
        return error_errno(err, "cannot open a scratch file");
    }
    SCOPED(free_parsing)
    struct parsing parsing = {
        .in = {.path = trace->path, .err = err, .read = read_trace, .file = trace},
        .yaml = yaml,
    };
    if (!parse(&parsing))
        return false;
    flush_chunk(&parsing);
    yaml->log.chunk_count = yaml->chunks.count;
    yaml->log.functions = yaml->functions.items;
    if (fflush(yaml->scratch) != 0 || ferror(yaml->scratch))
        return error_errno(err, "cannot keep the records of %s in a scratch file under TMPDIR",
                           trace->path);
    return true;
}

struct xray_log *xray_yaml_open(const struct xray_log *base, struct error *err)
{
    struct yaml_log *yaml = xcalloc(1, sizeof *yaml);
    struct xray_log *log = &yaml->log;
    *log = *base;
    log->decode = decode;
    log->release = release;
    if (!load(yaml, err))
        xray_log_close(&log);
    return log;
}
