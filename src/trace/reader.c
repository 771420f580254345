// What all formats share: the trace's tables, strings and warnings.
#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/pool.h"
#include "trace/native/source.h"

enum { MAX_WARNINGS = 64 };

struct trace_owner {
    struct trace trace;
    int fd;

    pthread_mutex_t lock; // guards the rest
    struct pool strings;
    char *warnings[MAX_WARNINGS + 1];
    struct trace_omission omissions[MAX_WARNINGS + 1];
    char overflow_warning[64];
    size_t warnings_left_out;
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
    if (trace->native)
        native_close(trace->native);
    free(trace->objects);
    free(trace->functions);
    free(trace->processes);
    map_free(&trace->process_runs);
    map_free(&trace->bounded);
    map_free(&trace->looks);
    map_free(&trace->looks_over);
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

uint32_t trace_add_object(struct trace *trace, const struct trace_object *object)
{
    struct trace_object row = {own_or_empty(trace, object->path),
                               own_or_empty(trace, object->build_id)};
    return (uint32_t)TRACE_APPEND(trace, objects, object, row);
}

uint32_t trace_add_function(struct trace *trace, const struct trace_function *function)
{
    struct trace_function row = *function;
    row.name = own_or_empty(trace, row.name);
    row.symbol = own_or_empty(trace, row.symbol);
    row.file = trace_own_string(trace, row.file);
    row.unit = trace_own_string(trace, row.unit);
    return (uint32_t)TRACE_APPEND(trace, functions, function, row);
}

uint32_t trace_add_process(struct trace *trace, const struct trace_process *process)
{
    struct trace_process row = *process;
    row.name = own_or_empty(trace, row.name);
    return (uint32_t)TRACE_APPEND(trace, processes, process, row);
}

uint32_t trace_add_thread(struct trace *trace, const struct trace_thread *thread)
{
    struct trace_thread row = *thread;
    row.name = own_or_empty(trace, row.name);
    return (uint32_t)TRACE_APPEND(trace, threads, thread, row);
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

static void warn(struct trace *trace, const char *text, struct trace_omission omission)
{
    pthread_mutex_lock(&owner_of(trace)->lock);
    add_warning(owner_of(trace), text, omission);
    pthread_mutex_unlock(&owner_of(trace)->lock);
}

void trace_warn(struct trace *trace, const char *format, ...)
{
    SCOPED(free_pointer) char *text = FORMATTED(format);
    warn(trace, text, (struct trace_omission){0});
}

void trace_missing(struct trace *trace, const char *what, const char *why_format, ...)
{
    SCOPED(free_pointer) char *why = FORMATTED(why_format);
    SCOPED(free_pointer) char *text = xasprintf(OMISSION_FORMAT, what, why);
    warn(trace, text, (struct trace_omission){what, why});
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
