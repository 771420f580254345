#include "analysis/walk/labels.h"

#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "base/text.h"

// What may tell the function from a namesake; `rank` counts the namesakes before it. May be NULL.
typedef char *suffix_maker(const struct trace *trace, uint32_t function, size_t rank);

static const char *source_of(const struct trace_function *function)
{
    return function->unit ? function->unit : function->file;
}

static char *in_parentheses(const char *place)
{
    SCOPED(free_pointer) char *escaped = place && *place ? text_escape(place) : NULL;
    return escaped ? xasprintf(" (%s)", escaped) : NULL;
}

static char *by_source_name(const struct trace *trace, uint32_t function, size_t rank)
{
    (void)rank;
    const char *source = source_of(&trace->functions[function]);
    return in_parentheses(source ? path_base(source) : NULL);
}

static char *by_object(const struct trace *trace, uint32_t function, size_t rank)
{
    (void)rank;
    uint32_t object = trace->functions[function].object;
    return in_parentheses(object == TRACE_NONE ? "span" : path_base(trace->objects[object].path));
}

static char *by_source_path(const struct trace *trace, uint32_t function, size_t rank)
{
    (void)rank;
    return in_parentheses(source_of(&trace->functions[function]));
}

static char *by_number(const struct trace *trace, uint32_t function, size_t rank)
{
    (void)trace;
    (void)function;
    return rank ? xasprintf(" #%zu", rank + 1) : NULL;
}

static int compare_labels(const void *a, const void *b, void *context)
{
    char **labels = context;
    uint32_t left = *(const uint32_t *)a, right = *(const uint32_t *)b;
    int order = strcmp(labels[left], labels[right]);
    return order ? order : (left > right) - (left < right);
}

// Gives each of a group of namesakes its suffix, unless that is the same for all.
static void add_suffixes(const struct trace *trace, char **labels, const uint32_t *group,
                         size_t count, suffix_maker *make)
{
    SCOPED(free_pointer) char *first = make(trace, group[0], 0);
    bool differ = false;
    for (size_t i = 1; i < count && !differ; i++) {
        SCOPED(free_pointer) char *suffix = make(trace, group[i], i);
        differ = strcmp(first ? first : "", suffix ? suffix : "") != 0;
    }
    for (size_t i = 0; i < count && differ; i++) {
        SCOPED(free_pointer) char *suffix = make(trace, group[i], i);
        SCOPED(free_pointer) char *before = labels[group[i]];
        labels[group[i]] = xasprintf("%s%s", before, suffix ? suffix : "");
    }
}

// Returns whether there were namesakes.
static bool tell_apart(const struct trace *trace, struct labels *labels, suffix_maker *make)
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
            add_suffixes(trace, labels->items, order + first, end - first, make);
            found = true;
        }
    }
    return found;
}

struct labels labels_make(const struct trace *trace)
{
    static suffix_maker *const makers[] = {by_source_name, by_object, by_source_path, by_number};
    struct labels labels = {(char **)xcalloc(trace->function_count, sizeof(char *)),
                            trace->function_count};
    for (size_t i = 0; i < labels.count; i++) {
        const struct trace_function *function = &trace->functions[i];
        SCOPED(free_pointer) char *name = text_escape(*function->name ? function->name : "?");
        labels.items[i] =
            xasprintf("%s%s", name, function_is_inlined(function) ? " [inlined]" : "");
    }
    for (size_t step = 0; tell_apart(trace, &labels, makers[step]);)
        step += step + 1 < COUNT_OF(makers);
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
