// What all formats share: the trace's tables, strings and warnings, and the calls into its source.
#include <errno.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/pool.h"
#include "trace/source.h"

enum { MAX_WARNINGS = 64 };

struct trace_owner {
    struct trace trace;
    int fd;
    struct {
        size_t object, function, process, thread, demotion, count, mute, trigger, segment;
    } capacity;

    pthread_mutex_t lock; // guards the rest
    struct pool strings;
    char *warnings[MAX_WARNINGS + 1];
    struct trace_omission omissions[MAX_WARNINGS + 1];
    char overflow_warning[64];
    size_t warnings_left_out;
};

struct trace_decoder {
    void *state;
    void (*release)(void *state);
};

static struct trace_owner *owner_of(const struct trace *trace)
{
    return (struct trace_owner *)trace;
}

struct trace *trace_new(int fd, const char *path)
{
    struct trace_owner *owner = xcalloc(1, sizeof *owner);
    owner->fd = fd;
    pthread_mutex_init(&owner->lock, NULL);
    struct trace *trace = &owner->trace;
    trace->path = trace_own_string(trace, path);
    trace->format = trace->command = trace->host = trace->architecture = "";
    trace->clock = trace->options = "";
    trace->runs = 1;
    struct stat status;
    trace->given_size = trace->file_size = fstat(fd, &status) == 0 ? (uint64_t)status.st_size : 0;
    trace->warnings = owner->warnings;
    trace->omissions = owner->omissions;
    return trace;
}

const char *trace_label(const struct trace *trace, const char *key)
{
    size_t length = strcspn(key, "=");
    for (size_t i = 0; i < trace->label_count; i++)
        if (strncmp(trace->labels[i], key, length) == 0 && trace->labels[i][length] == '=')
            return trace->labels[i] + length + 1;
    return NULL;
}

void trace_close(struct trace **address)
{
    struct trace *trace = *address;
    if (!trace)
        return;
    if (trace->source)
        trace->source->ops->close(trace->source);
    free(trace->objects);
    free(trace->functions);
    free(trace->processes);
    map_free(&trace->process_runs);
    map_free(&trace->bounded);
    free(trace->threads);
    free(trace->demotions);
    free(trace->counts);
    free(trace->mutes);
    free(trace->triggers);
    free(trace->segments);

    struct trace_owner *owner = owner_of(trace);
    pool_free(&owner->strings);
    pthread_mutex_destroy(&owner->lock);
    close(owner->fd);
    free(owner);
    *address = NULL;
}

const char *trace_own_text(struct trace *trace, const char *text, size_t size)
{
    struct trace_owner *owner = owner_of(trace);
    pthread_mutex_lock(&owner->lock);
    const char *copy = pool_text(&owner->strings, text, size);
    pthread_mutex_unlock(&owner->lock);
    return copy;
}

const char *trace_own_string(struct trace *trace, const char *text)
{
    return text ? trace_own_text(trace, text, strlen(text)) : NULL;
}

static const char *own_or_empty(struct trace *trace, const char *text)
{
    return text && *text ? trace_own_string(trace, text) : "";
}

static void *with_room(void *rows, size_t count, size_t *capacity, size_t size)
{
    return count < *capacity ? rows : vector_grow(rows, capacity, count + 1, size);
}

// Appends `row` to the table `trace->rows`, whose length is `trace->kind##_count`.
#define APPEND(trace, rows, kind, row)                                        \
    ((trace)->rows = with_room((trace)->rows, (trace)->kind##_count,          \
                               &owner_of(trace)->capacity.kind, sizeof(row)), \
     (trace)->rows[(trace)->kind##_count] = (row), (trace)->kind##_count++)

uint32_t trace_add_object(struct trace *trace, const struct trace_object *object)
{
    struct trace_object row = {own_or_empty(trace, object->path),
                               own_or_empty(trace, object->build_id)};
    return (uint32_t)APPEND(trace, objects, object, row);
}

uint32_t trace_add_function(struct trace *trace, const struct trace_function *function)
{
    struct trace_function row = *function;
    row.name = own_or_empty(trace, row.name);
    row.symbol = own_or_empty(trace, row.symbol);
    row.file = trace_own_string(trace, row.file);
    row.unit = trace_own_string(trace, row.unit);
    return (uint32_t)APPEND(trace, functions, function, row);
}

uint32_t trace_add_process(struct trace *trace, const struct trace_process *process)
{
    struct trace_process row = *process;
    row.name = own_or_empty(trace, row.name);
    return (uint32_t)APPEND(trace, processes, process, row);
}

uint32_t trace_add_thread(struct trace *trace, const struct trace_thread *thread)
{
    struct trace_thread row = *thread;
    row.name = own_or_empty(trace, row.name);
    return (uint32_t)APPEND(trace, threads, thread, row);
}

size_t trace_add_demotion(struct trace *trace, const struct trace_demotion *demotion)
{
    return APPEND(trace, demotions, demotion, *demotion);
}

size_t trace_add_count(struct trace *trace, const struct trace_count *calls)
{
    return APPEND(trace, counts, count, *calls);
}

bool *trace_counted_functions(const struct trace *trace)
{
    bool *counted = xcalloc(trace->function_count, sizeof *counted);
    for (size_t i = 0; i < trace->demotion_count; i++)
        counted[trace->demotions[i].function] = true;
    for (size_t i = 0; i < trace->count_count; i++)
        counted[trace->counts[i].function] = true;
    return counted;
}

size_t trace_add_mute(struct trace *trace, const struct trace_mute *mute)
{
    return APPEND(trace, mutes, mute, *mute);
}

size_t trace_add_trigger(struct trace *trace, const struct trace_trigger *trigger)
{
    return APPEND(trace, triggers, trigger, *trigger);
}

size_t trace_add_segment(struct trace *trace, const struct trace_segment *segment)
{
    return APPEND(trace, segments, segment, *segment);
}

static void add_warning(struct trace_owner *owner, const char *text, struct trace_omission omission)
{
    size_t *count = &owner->trace.warning_count;
    for (size_t i = 0; i < *count; i++)
        if (strcmp(owner->warnings[i], text) == 0)
            return;
    if (*count < MAX_WARNINGS) {
        if (omission.what)
            owner->omissions[*count] =
                (struct trace_omission){pool_string(&owner->strings, omission.what),
                                        pool_string(&owner->strings, omission.why)};
        owner->warnings[(*count)++] = pool_text(&owner->strings, text, strlen(text));
        return;
    }
    snprintf(owner->overflow_warning, sizeof owner->overflow_warning,
             "%zu more warnings are not shown", ++owner->warnings_left_out);
    owner->warnings[MAX_WARNINGS] = owner->overflow_warning;
    if (omission.what)
        owner->omissions[MAX_WARNINGS] = (struct trace_omission){"more", owner->overflow_warning};
    *count = MAX_WARNINGS + 1;
}

void trace_warn(struct trace *trace, const char *format, ...)
{
    char text[4096];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);

    struct trace_owner *owner = owner_of(trace);
    pthread_mutex_lock(&owner->lock);
    add_warning(owner, text, (struct trace_omission){0});
    pthread_mutex_unlock(&owner->lock);
}

void trace_missing(struct trace *trace, const char *what, const char *why_format, ...)
{
    char why[4096];
    va_list arguments;
    va_start(arguments, why_format);
    vsnprintf(why, sizeof why, why_format, arguments);
    va_end(arguments);

    SCOPED(free_pointer) char *text = xasprintf(OMISSION_FORMAT, what, why);
    struct trace_owner *owner = owner_of(trace);
    pthread_mutex_lock(&owner->lock);
    add_warning(owner, text, (struct trace_omission){what, why});
    pthread_mutex_unlock(&owner->lock);
}

ssize_t trace_pread(const struct trace *trace, void *buffer, size_t size, uint64_t offset,
                    struct error *err)
{
    size_t done = 0;
    while (done < size) {
        ssize_t got =
            pread(owner_of(trace)->fd, (char *)buffer + done, size - done, (off_t)(offset + done));
        if (got == 0)
            break;
        if (got > 0) {
            done += (size_t)got;
        } else if (errno != EINTR) {
            error_errno(err, "cannot read %s", trace->path);
            return -1;
        }
    }
    return (ssize_t)done;
}

struct trace_decoder *trace_decoder_new(void)
{
    return xcalloc(1, sizeof(struct trace_decoder));
}

static void drop_state(struct trace_decoder *decoder)
{
    if (decoder->state)
        decoder->release(decoder->state);
    free(decoder->state);
}

void trace_decoder_free(struct trace_decoder **decoder)
{
    if (*decoder)
        drop_state(*decoder);
    free(*decoder);
    *decoder = NULL;
}

void *trace_decoder_state(struct trace_decoder *decoder, size_t size, void (*release)(void *state))
{
    if (decoder->release != release) {
        drop_state(decoder);
        *decoder = (struct trace_decoder){xcalloc(1, size), release};
    }
    return decoder->state;
}

bool trace_read_segment(struct trace *trace, size_t segment, struct trace_decoder *decoder,
                        const struct trace_sink *sink, struct error *err)
{
    const struct trace_source_ops *ops = trace->source->ops;
    if (!ops->read_segment || segment >= trace->segment_count)
        return true;
    return ops->read_segment(trace, segment, decoder, sink, err);
}

bool trace_read_trees(struct trace *trace, size_t part_nodes,
                      bool (*visit)(void *context, const struct trace_tree *), void *context,
                      struct error *err)
{
    const struct trace_source_ops *ops = trace->source->ops;
    return !ops->read_trees || ops->read_trees(trace, part_nodes, visit, context, err);
}

bool trace_read_samples(struct trace *trace, trace_samples_visitor *visit, void *context,
                        struct error *err)
{
    const struct trace_source_ops *ops = trace->source->ops;
    return !ops->read_samples || ops->read_samples(trace, visit, context, err);
}

bool trace_read_waits(struct trace *trace, uint32_t thread, uint64_t start, uint64_t end,
                      bool (*visit)(void *context, const struct trace_wait *), void *context,
                      struct error *err)
{
    const struct trace_source_ops *ops = trace->source->ops;
    if (!ops->read_waits || thread >= trace->thread_count)
        return true;
    return ops->read_waits(trace, thread, start, end, visit, context, err);
}

bool trace_read_blocking(struct trace *trace, uint32_t thread, uint64_t start, uint64_t end,
                         bool (*visit)(void *context, const struct trace_blocking *), void *context,
                         struct error *err)
{
    const struct trace_source_ops *ops = trace->source->ops;
    return !ops->read_blocking ||
           ops->read_blocking(trace, thread, start, end, visit, context, err);
}
