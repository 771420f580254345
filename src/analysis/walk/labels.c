#include "analysis/walk/labels.h"

#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "base/strings.h"
#include "base/text.h"

// What may tell a function from its namesakes, in the order in which they are tried.
enum suffix { BY_SOURCE_NAME, BY_OBJECT, BY_SOURCE_PATH, BY_NUMBER };

// `rank` counts the namesakes before the function. May be NULL.
static char *make_suffix(enum suffix kind, const struct trace *trace, uint32_t function,
                         size_t rank)
{
    const struct trace_function *row = &trace->functions[function];
    const char *place = row->unit ? row->unit : row->file;
    if (kind == BY_NUMBER)
        return rank ? xasprintf(" #%zu", rank + 1) : NULL;
    if (kind == BY_OBJECT)
        place = row->object == TRACE_NONE ? "span" : trace->objects[row->object].path;
    if (place && kind != BY_SOURCE_PATH)
        place = path_base(place);
    SCOPED(free_pointer) char *escaped = place && *place ? text_escape(place) : NULL;
    return escaped ? xasprintf(" (%s)", escaped) : NULL;
}

static int compare_labels(const void *a, const void *b, void *context)
{
    char **labels = context;
    uint32_t left = *(const uint32_t *)a, right = *(const uint32_t *)b;
    int order = strcmp(labels[left], labels[right]);
    return order ? order : COMPARE(left, right);
}

// Gives each of a group of namesakes its suffix, unless that is the same for all.
static void add_suffixes(const struct trace *trace, char **labels, const uint32_t *group,
                         size_t count, enum suffix kind)
{
    SCOPED(free_pointer) char *first = make_suffix(kind, trace, group[0], 0);
    bool differ = false;
    for (size_t i = 1; i < count && !differ; i++) {
        SCOPED(free_pointer) char *suffix = make_suffix(kind, trace, group[i], i);
        differ = strcmp(first ? first : "", suffix ? suffix : "") != 0;
    }
    for (size_t i = 0; i < count && differ; i++) {
        SCOPED(free_pointer) char *suffix = make_suffix(kind, trace, group[i], i);
        string_append(&labels[group[i]], "%s", suffix ? suffix : "");
    }
}

// Returns whether there were namesakes.
static bool tell_apart(const struct trace *trace, struct labels *labels, enum suffix kind)
{
    SCOPED(free_pointer) uint32_t *order = xcalloc(labels->count, sizeof *order);
    for (uint32_t i = 0; i < labels->count; i++)
        order[i] = i;
    qsort_r(order, labels->count, sizeof *order, compare_labels, (void *)labels->items);
    bool found = false;
    for (size_t first = 0, end = 0; first < labels->count; first = end) {
        const char *label = labels->items[order[end++]];
        while (end < labels->count && strcmp(label, labels->items[order[end]]) == 0)
            end++;
        if (end - first > 1) {
            add_suffixes(trace, labels->items, order + first, end - first, kind);
            found = true;
        }
    }
    return found;
}

struct labels labels_make(const struct trace *trace)
{
    struct labels labels = {(char **)xcalloc(trace->function_count, sizeof(char *)),
                            trace->function_count};
    for (size_t i = 0; i < labels.count; i++) {
        const struct trace_function *function = &trace->functions[i];
        SCOPED(free_pointer) char *name = text_escape(*function->name ? function->name : "?");
        labels.items[i] =
            xasprintf("%s%s", name, function_is_inlined(function) ? " [inlined]" : "");
    }
    for (enum suffix kind = BY_SOURCE_NAME; tell_apart(trace, &labels, kind);)
        kind += kind < BY_NUMBER;
    return labels;
}

void labels_free(struct labels *labels)
{
    for (size_t i = 0; i < labels->count; i++)
        free(labels->items[i]);
    free((void *)labels->items);
    *labels = (struct labels){0};
}

char *thread_label(const struct trace *trace, uint32_t thread)
{
    const struct trace_thread *row = &trace->threads[thread];
    SCOPED(free_pointer) char *name = text_escape(row->name);
    return *name ? xasprintf("%s (%u)", name, row->tid) : xasprintf("thread %u", row->tid);
}
