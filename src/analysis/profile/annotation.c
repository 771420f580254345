#include "analysis/profile/annotation.h"

#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#include "analysis/profile/sample_tree.h"
#include "analysis/walk/saturate.h"
#include "base/index.h"

// What a frame of the batch at hand means for the annotation.
struct frame_role {
    uint32_t host;      // the function into which it was inlined, or its own
    uint32_t line;      // its annotated line, or NO_INDEX
    uint32_t called_at; // the annotated line that made the innermost call around it, or NO_INDEX
};

struct builder {
    struct annotation *annotation;
    const bool *wanted;
    struct sample_filter filter;
    struct index line_at;
    VECTOR(struct frame_role) roles;
    double *sampled, *measured; // self time, by function
    bool is_last_pass;
};

static uint32_t line_of(struct builder *builder, uint32_t parent,
                        const struct trace_stack_frame *frame)
{
    uint64_t key[] = {parent, frame->function, (uintptr_t)frame->file, frame->line};
    size_t count = builder->annotation->lines.count;
    uint32_t at = index_intern(&builder->line_at, XXH3_64bits(key, sizeof key), count);
    if (at == count)
        vector_push(&builder->annotation->lines,
                    (struct annotated_line){.parent = parent,
                                            .function = frame->function,
                                            .line = frame->line,
                                            .file = frame->file});
    return at;
}

static void assign_roles(struct builder *builder, const struct trace_samples *batch)
{
    builder->roles.count = 0;
    for (size_t i = 0; i < batch->frame_count; i++) {
        const struct trace_stack_frame *frame = &batch->frames[i];
        struct frame_role role = {frame->function, NO_INDEX, NO_INDEX};
        if (frame->parent != TRACE_NONE)
            role = builder->roles.items[frame->parent];
        if (frame->kind != STACK_INLINED)
            role = (struct frame_role){frame->function, NO_INDEX,
                                       role.line != NO_INDEX ? role.line : role.called_at};
        if (role.line != NO_INDEX || builder->wanted[frame->function])
            role.line = line_of(builder, role.line, frame);
        vector_push(&builder->roles, role);
    }
}

// The first pass finds each function's sampled time, and the second scales that to the profile's.
static bool take_batch(void *context, const struct trace_samples *batch)
{
    struct builder *builder = context;
    assign_roles(builder, batch);
    struct annotated_line *lines = builder->annotation->lines.items;
    for (size_t i = 0; i < batch->sample_count; i++) {
        const struct trace_sample *sample = &batch->samples[i];
        if (sample->in_probe || !sample_filter_keeps(&builder->filter, sample))
            continue;
        const struct frame_role *role = &builder->roles.items[sample->frame];
        double time = (double)sample->count * (double)batch->sampling.period;
        if (!builder->is_last_pass) {
            builder->sampled[role->host] += time;
        } else if (role->line != NO_INDEX) {
            time *= builder->measured[role->host] / builder->sampled[role->host];
            accumulate(&lines[role->line].self, saturating_round(time));
            accumulate(&lines[role->line].samples, sample->count);
        } else if (role->called_at != NO_INDEX) {
            accumulate(&lines[role->called_at].callees, saturating_round(time));
        }
    }
    return true;
}

static int by_place(const struct profile_node *a, const struct profile_node *b, const void *context)
{
    const struct annotated_line *lines = context, *x = &lines[a->function],
                                *y = &lines[b->function];
    if (x->function != y->function)
        return COMPARE(x->function, y->function);
    int order = strcmp(x->file ? x->file : "", y->file ? y->file : "");
    return order ? order : COMPARE(x->line, y->line);
}

// Adds up the inlined lines, drops the lines with no samples, and sorts the rest.
static void finish(struct annotation *annotation)
{
    size_t count = annotation->lines.count;
    SCOPED(free_pointer) struct annotated_line *lines = annotation->lines.items;
    SCOPED(free_pointer) struct profile_node *shape = xcalloc(count, sizeof *shape);
    for (size_t i = count; i--;) {
        struct annotated_line *line = &lines[i];
        shape[i] = (struct profile_node){.parent = line->parent, .function = (uint32_t)i};
        accumulate(&line->all_self, line->self);
        accumulate(&line->all_samples, line->samples);
        accumulate(&line->all_callees, line->callees);
        if (line->parent == TRACE_NONE)
            continue;
        accumulate(&lines[line->parent].all_self, line->all_self);
        accumulate(&lines[line->parent].all_samples, line->all_samples);
        accumulate(&lines[line->parent].all_callees, line->all_callees);
    }
    nodes_sort(shape, count, by_place, lines);
    *annotation = (struct annotation){0};
    SCOPED(free_pointer) uint32_t *moved = xcalloc(count, sizeof *moved);
    for (size_t i = 0; i < count; i++) {
        struct annotated_line line = lines[shape[i].function];
        if (!line.all_samples && !line.all_callees)
            continue;
        moved[shape[i].function] = (uint32_t)annotation->lines.count;
        line.parent = line.parent == TRACE_NONE ? TRACE_NONE : moved[line.parent];
        line.depth = line.parent == TRACE_NONE ? 0 : annotation->lines.items[line.parent].depth + 1;
        vector_push(&annotation->lines, line);
    }
}

bool annotation_build(struct annotation *annotation, const struct profile *profile,
                      const struct selection *selection, const bool *wanted, struct error *err)
{
    struct trace *trace = profile->trace;
    SCOPED(filter_free) struct filter filter = {0};
    if (!filter_init(&filter, trace, selection, err))
        return false;
    SCOPED(free_pointer) double *sampled = xcalloc(trace->function_count, sizeof *sampled);
    SCOPED(free_pointer) double *measured = xcalloc(trace->function_count, sizeof *measured);
    for (size_t i = 0; i < profile->function_count; i++) {
        const struct profile_function *row = &profile->functions[i];
        measured[row->function] += (double)saturating_sub(row->self, row->waiting);
    }
    struct builder builder = {annotation, wanted, sample_filter_make(trace, &filter),
                              .sampled = sampled, .measured = measured};
    bool ok = trace_read_samples(trace, take_batch, &builder, err);
    builder.is_last_pass = true;
    ok = ok && trace_read_samples(trace, take_batch, &builder, err);
    finish(annotation);
    sample_filter_free(&builder.filter);
    index_free(&builder.line_at);
    free(builder.roles.items);
    return ok;
}
