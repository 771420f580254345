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
    bool has_header, constant_tsc, nonstop_tsc;
    struct xray_file_header header;

    // The record being read.
    struct xray_record record;
    struct bytes name, arguments, data;
};

#define KEY(name, read, member) YAML_KEY(name, read, struct parsing, member)

static bool read_argument(struct yaml_input *in, void *arguments)
{
    static const struct yaml_key key = {.name = "an argument", .size = sizeof(uint64_t)};
    uint64_t value;
    if (!yaml_number(in, &key, &value))
        return false;
    bytes_append(arguments, &value, sizeof value);
    return true;
}

static bool read_arguments(struct yaml_input *in, const struct yaml_key *key, void *arguments)
{
    return yaml_list(in, key->name, read_argument, arguments);
}

static bool read_data(struct yaml_input *in, const struct yaml_key *key, void *member)
{
    struct bytes *data = member;
    if (!yaml_bytes(in, key, data))
        return false;
    if (data->size > INT32_MAX)
        return yaml_fail(in, "data is longer than an event can be");
    const char *tag = (const char *)in->event.data.scalar.tag;
    const char *text = (const char *)in->event.data.scalar.value;
    return !tag || strcmp(tag, "tag:yaml.org,2002:binary") != 0 ||
           base64_decode(text, data->size, data->data, &data->size) ||
           yaml_fail(in, "!!binary data must be base64");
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
    struct yaml_log *yaml = parsing->yaml;
    const char *name = (const char *)parsing->name.data;
    size_t next = yaml->functions.count;
    if (parsing->name.size && is_name(name) &&
        index_intern(&yaml->log.names, (uint32_t)parsing->record.function, next) == next)
        vector_push(&yaml->functions,
                    (struct trace_function){.symbol = trace_own_string(yaml->log.trace, name)});
}

static void flush_chunk(struct parsing *parsing)
{
    struct xray_batch *batch = &parsing->batch;
    struct chunk chunk = {parsing->scratch_size, batch->records.count, batch->payloads.size};
    if (!chunk.records)
        return;
    fwrite(batch->records.items, sizeof(struct xray_record), chunk.records, parsing->yaml->scratch);
    if (chunk.payload_bytes)
        fwrite(batch->payloads.data, 1, chunk.payload_bytes, parsing->yaml->scratch);
    parsing->scratch_size += chunk.records * sizeof(struct xray_record) + chunk.payload_bytes;
    vector_push(&parsing->yaml->chunks, chunk);
    batch->records.count = batch->payloads.size = 0;
}

static bool read_record(struct yaml_input *in, void *context)
{
    enum { KIND = 1, TSC = 2, ID = 4 }; // the bits of the first three keys
    static const struct yaml_key keys[] = {
        {KEY("kind", yaml_choice, record.kind), .choices = xray_kind_names},
        {KEY("tsc", yaml_number, record.time)},
        {KEY("func-id", yaml_id, record.function)},
        {KEY("type", yaml_number, record.type)},
        {KEY("function", yaml_bytes, name)},
        {KEY("args", read_arguments, arguments)},
        {KEY("cpu", yaml_number, record.cpu)},
        {KEY("thread", yaml_number, record.tid)},
        {KEY("process", yaml_number, record.pid)},
        {KEY("data", read_data, data)},
        {0},
    };
    struct parsing *parsing = context;
    struct xray_record *record = &parsing->record;
    memset(record, 0, sizeof *record);
    parsing->arguments.size = parsing->data.size = parsing->name.size = 0;
    if (!yaml_mapping(in, "a record", keys, KIND | TSC, parsing))
        return false;
    if (!xray_is_event(record) && !(in->seen & ID))
        return yaml_fail(in, "a record lacks 'func-id'");

    if (record->kind != XRAY_TYPED_EVENT)
        record->type = 0; // llvm-xray repeats the last typed event's
    struct xray_batch *batch = &parsing->batch;
    vector_push(&batch->records, *record);
    const struct bytes *data = xray_is_event(record) ? &parsing->data : &parsing->arguments;
    xray_batch_attach(batch, data->data, data->size);
    if (!xray_is_event(record))
        keep_name(parsing);
    parsing->record_count++;
    if (batch->records.count == CHUNK_RECORDS || batch->payloads.size >= CHUNK_PAYLOADS)
        flush_chunk(parsing);
    return true;
}

static bool read_records(struct yaml_input *in, const struct yaml_key *key, void *parsing)
{
    return yaml_list(in, key->name, read_record, parsing);
}

static bool read_header(struct yaml_input *in, const struct yaml_key *key, void *context)
{
    (void)key;
    enum { VERSION = 1, FREQUENCY = 16 }; // the bits of the first key and the last
    static const struct yaml_key keys[] = {
        {KEY("version", yaml_number, header.version), .most = XRAY_FDR_VERSION},
        {KEY("type", yaml_number, header.type), .most = XRAY_FILE_FDR},
        {KEY("constant-tsc", yaml_flag, constant_tsc)},
        {KEY("nonstop-tsc", yaml_flag, nonstop_tsc)},
        {KEY("cycle-frequency", yaml_number, header.ticks_per_second)},
        {0},
    };
    struct parsing *parsing = context;
    parsing->has_header = yaml_mapping(in, "the header", keys, VERSION | FREQUENCY, parsing);
    parsing->header.flags =
        parsing->constant_tsc * XRAY_CONSTANT_TSC | parsing->nonstop_tsc * XRAY_NONSTOP_TSC;
    parsing->yaml->log.header = parsing->header;
    return parsing->has_header;
}

// Whether the parser stands in a last line that was never finished.
static bool is_cut(const struct parsing *parsing)
{
    const yaml_parser_t *parser = &parsing->in.parser;
    const struct trace *trace = parsing->yaml->log.trace;
    uint8_t last = '\n';
    trace_pread(trace, &last, 1, trace->file_size - 1, IGNORE_ERROR);
    return last != '\n' && parser->eof && parser->unread <= 4 && last != '}' && last != '.';
}

static bool parse(struct parsing *parsing)
{
    struct yaml_input *in = &parsing->in;
    struct trace *trace = parsing->yaml->log.trace;
    static const struct yaml_key keys[] = {
        {"header", .read = read_header}, {"records", .read = read_records}, {0}};
    if (yaml_input_start(in) && yaml_mapping(in, "an XRay YAML log", keys, 0, parsing) &&
        (parsing->has_header || yaml_fail(in, "the log lacks 'header'")) && yaml_next(in) &&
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
    bytes_room(&batch->payloads, chunk->payload_bytes);
    batch->records.count = chunk->records;
    batch->payloads.size = chunk->payload_bytes;
    FILE *file = yaml->scratch;
    if (fseeko(file, (off_t)chunk->offset, SEEK_SET) != 0 ||
        fread(batch->records.items, sizeof(struct xray_record), chunk->records, file) !=
            chunk->records ||
        fread(batch->payloads.data, 1, chunk->payload_bytes, file) != chunk->payload_bytes)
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

static void free_parsing(struct parsing *parsing)
{
    yaml_input_free(&parsing->in);
    xray_batch_free(&parsing->batch);
    bytes_free(&parsing->arguments);
    bytes_free(&parsing->data);
    bytes_free(&parsing->name);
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
    SCOPED(free_parsing) struct parsing parsing = {.in = {.file = trace, .err = err}, .yaml = yaml};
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
