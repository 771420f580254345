// pprof's gzipped protobuf: a sample for each stack of each thread, with its calls and self time.
// A function and its one location share an id. Fields may come in any order, so each string is
// written when it is needed.
#include <zlib.h>

#include "base/text.h"
#include "export/protobuf.h"
#include "export/stacks.h"

// Field numbers of profile.proto.
enum {
    PROFILE_SAMPLE_TYPE = 1,
    PROFILE_SAMPLE = 2,
    PROFILE_MAPPING = 3,
    PROFILE_LOCATION = 4,
    PROFILE_FUNCTION = 5,
    PROFILE_STRING = 6,
    PROFILE_TIME = 9,
    PROFILE_DURATION = 10,
    PROFILE_COMMENT = 13,
};
enum { SAMPLE_LOCATIONS = 1, SAMPLE_VALUES = 2, SAMPLE_LABEL = 3 };
enum {
    MAPPING_ID = 1,
    MAPPING_FILE = 5,
    MAPPING_BUILD_ID = 6,
    MAPPING_HAS_FUNCTIONS = 7,
    MAPPING_HAS_FILES = 8,
    MAPPING_HAS_LINES = 9,
};
enum { LOCATION_ID = 1, LOCATION_MAPPING = 2, LOCATION_LINE = 4 };
enum {
    FUNCTION_ID = 1,
    FUNCTION_NAME = 2,
    FUNCTION_SYMBOL = 3,
    FUNCTION_FILE = 4,
    FUNCTION_LINE = 5,
};

enum { BLOCK_SIZE = 64 << 10, GZIP_WINDOW = MAX_WBITS + 16, MEMORY_LEVEL = 8 };

enum { LABEL_KEY = 1, LABEL_NUMBER = 3 };

// A sample's labels: a name and a number for its thread, and the same for its process.
static const char *const label_keys[] = {"thread", "tid", "process", "pid"};

struct pprof {
    struct export_job *job;
    struct protobuf block;
    z_stream gzip;
    uint64_t string_count;
    uint64_t keys;                         // the string of the first label's key; the others follow
    uint64_t values[COUNT_OF(label_keys)]; // the current thread's
};

static void compress_block(struct pprof *p, int flush)
{
    p->gzip.next_in = p->block.items;
    p->gzip.avail_in = (uInt)p->block.count;
    do {
        uint8_t bytes[BLOCK_SIZE];
        p->gzip.next_out = bytes;
        p->gzip.avail_out = sizeof bytes;
        deflate(&p->gzip, flush);
        fwrite_unlocked(bytes, 1, sizeof bytes - p->gzip.avail_out, p->job->out);
    } while (!p->gzip.avail_out);
    p->gzip.next_out = NULL;
    p->block.count = 0;
}

// Not within a message.
static uint64_t add_string(struct pprof *p, const char *text)
{
    if (p->string_count && (!text || !*text))
        return 0;
    SCOPED(free_pointer) char *escaped = text_escape(text);
    protobuf_string(&p->block, PROFILE_STRING, escaped);
    return p->string_count++;
}

// A message whose fields are 1 and 2: a type and its unit, a key and its string, or a function and
// its line.
static void put_pair(struct protobuf *b, uint32_t field, uint64_t first, uint64_t second)
{
    size_t message = protobuf_begin(b, field);
    protobuf_number(b, 1, first);
    protobuf_number(b, 2, second);
    protobuf_end(b, message);
}

static void put_sample_type(struct pprof *p, const char *type, const char *unit)
{
    uint64_t type_string = add_string(p, type);
    put_pair(&p->block, PROFILE_SAMPLE_TYPE, type_string, add_string(p, unit));
}

static void put_mapping(struct pprof *p, uint32_t index)
{
    const struct trace_object *object = &p->job->trace->objects[index];
    uint64_t file = add_string(p, object->path), build_id = add_string(p, object->build_id);
    struct protobuf *b = &p->block;
    size_t mapping = protobuf_begin(b, PROFILE_MAPPING);
    protobuf_number(b, MAPPING_ID, (uint64_t)index + 1);
    protobuf_number(b, MAPPING_FILE, file);
    protobuf_number(b, MAPPING_BUILD_ID, build_id);
    protobuf_number(b, MAPPING_HAS_FUNCTIONS, true);
    protobuf_number(b, MAPPING_HAS_FILES, true);
    protobuf_number(b, MAPPING_HAS_LINES, true);
    protobuf_end(b, mapping);
}

static void put_function(struct pprof *p, uint32_t index)
{
    const struct trace_function *function = &p->job->trace->functions[index];
    const char *label = p->job->labels.items[index];
    // pprof takes a name that equals its symbol for its own to simplify, and strips all brackets.
    SCOPED(free_pointer) char *escaped = text_escape(function->symbol);
    bool at_risk = strcmp(label, escaped) == 0 && strpbrk(label, "<([:");
    uint64_t symbol = at_risk ? 0 : add_string(p, escaped);
    uint64_t name = add_string(p, label), file = add_string(p, function->file);
    uint64_t id = (uint64_t)index + 1;
    struct protobuf *b = &p->block;
    size_t message = protobuf_begin(b, PROFILE_FUNCTION);
    protobuf_number(b, FUNCTION_ID, id);
    protobuf_number(b, FUNCTION_NAME, name);
    protobuf_number(b, FUNCTION_SYMBOL, symbol);
    protobuf_number(b, FUNCTION_FILE, file);
    protobuf_number(b, FUNCTION_LINE, function->line);
    protobuf_end(b, message);

    message = protobuf_begin(b, PROFILE_LOCATION);
    protobuf_number(b, LOCATION_ID, id);
    if (function->object != TRACE_NONE)
        protobuf_number(b, LOCATION_MAPPING, (uint64_t)function->object + 1);
    put_pair(b, LOCATION_LINE, id, function->line);
    protobuf_end(b, message);
}

static void add_thread_labels(struct pprof *p, uint32_t index)
{
    const struct trace_thread *thread = &p->job->trace->threads[index];
    const struct trace_process *process = &p->job->trace->processes[thread->process];
    SCOPED(free_pointer) char *tid = xasprintf("%u", thread->tid);
    SCOPED(free_pointer) char *pid = xasprintf("%u", process->pid);
    p->values[0] = add_string(p, *thread->name ? thread->name : tid);
    p->values[1] = thread->tid;
    p->values[2] = add_string(p, *process->name ? process->name : pid);
    p->values[3] = process->pid;
}

static void put_sample(struct pprof *p, const struct profile_node *stack, const uint32_t *path)
{
    struct protobuf *b = &p->block;
    size_t sample = protobuf_begin(b, PROFILE_SAMPLE);
    size_t list = protobuf_begin(b, SAMPLE_LOCATIONS);
    for (uint32_t depth = stack->depth + 1; depth-- > 0;)
        protobuf_varint(b, (uint64_t)path[depth] + 1);
    protobuf_end(b, list);
    list = protobuf_begin(b, SAMPLE_VALUES);
    protobuf_varint(b, stack->calls);
    if (p->job->profile->has_times)
        protobuf_varint(b, stack->self);
    if (p->job->profile->has_waits) {
        protobuf_varint(b, stack->waiting);
        protobuf_varint(b, SELF_RUNNING(stack));
    }
    protobuf_end(b, list);
    for (size_t i = 0; stack->thread != TRACE_NONE && i < COUNT_OF(label_keys); i += 2) {
        put_pair(b, SAMPLE_LABEL, p->keys + i, p->values[i]);
        size_t label = protobuf_begin(b, SAMPLE_LABEL);
        protobuf_number(b, LABEL_KEY, p->keys + i + 1);
        protobuf_number(b, LABEL_NUMBER, p->values[i + 1]);
        protobuf_end(b, label);
    }
    protobuf_end(b, sample);
}

static void put_samples(struct pprof *p)
{
    SCOPED(stacks_free) struct stacks stacks = stacks_build(p->job, SPELLED_MAX_DEPTH);
    SCOPED(free_pointer) uint32_t *path = xcalloc(stacks.levels, sizeof *path);
    SCOPED(free_pointer) bool *known = xcalloc(p->job->trace->function_count, sizeof *known);
    p->keys = p->string_count;
    for (size_t i = 0; i < COUNT_OF(label_keys); i++)
        add_string(p, label_keys[i]);
    uint32_t thread = TRACE_NONE;
    for (size_t i = 0; i < stacks.count; i++) {
        const struct profile_node *stack = &stacks.items[i];
        if (stack->thread != thread && stack->thread != TRACE_NONE)
            add_thread_labels(p, stack->thread);
        thread = stack->thread;
        if (!known[stack->function])
            put_function(p, stack->function);
        known[stack->function] = true;
        path[stack->depth] = stack->function;
        put_sample(p, stack, path);
        if (p->block.count >= BLOCK_SIZE)
            compress_block(p, Z_NO_FLUSH);
    }
}

static void *allocate(void *context, uInt count, uInt size)
{
    (void)context;
    return xcalloc(count, size);
}

static void write_pprof(struct export_job *job)
{
    struct pprof p = {job, .gzip = {.zalloc = allocate}};
    // With fixed parameters and an allocator that cannot fail, neither can this.
    deflateInit2(&p.gzip, Z_BEST_SPEED, Z_DEFLATED, GZIP_WINDOW, MEMORY_LEVEL, Z_DEFAULT_STRATEGY);
    add_string(&p, "");
    put_sample_type(&p, "calls", "count");
    if (job->profile->has_times)
        put_sample_type(&p, "time", "nanoseconds");
    if (job->profile->has_waits) {
        put_sample_type(&p, "waiting", "nanoseconds");
        put_sample_type(&p, "running", "nanoseconds"); // the last is the default
    }
    for (uint32_t i = 0; i < job->trace->object_count; i++)
        put_mapping(&p, i);
    put_samples(&p);
    protobuf_number(&p.block, PROFILE_TIME, job->trace->started_unix_ns);
    protobuf_number(&p.block, PROFILE_DURATION, job->trace->duration);
    SCOPED(vector_free_each) struct notices notes = export_notes(job);
    for (size_t i = 0; i < notes.count; i++)
        protobuf_number(&p.block, PROFILE_COMMENT, add_string(&p, notes.items[i]));
    compress_block(&p, Z_FINISH);
    deflateEnd(&p.gzip);
    vector_free(&p.block);
}

const struct export_format pprof_format = {"pprof", .binary = true, .threads = THREADS_APART,
                                           .write_profile = write_pprof};
