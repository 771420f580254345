// Folded stacks: `main;parse;next_token 1234`, a stack a line. The format has no comments.
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "export/stacks.h"

struct line {
    VECTOR(char);
};

// Readers split at semicolons, trim the line, and take a number before the weight for a second one.
static bool would_be_misread(const char *label, const char *at)
{
    return *at == ';' || (*at == '#' && at == label) ||
           (*at == ' ' && (at == label || !at[1 + strspn(at + 1, "0123456789.")]));
}

static void append_frame(struct line *line, const char *label)
{
    vector_reserve(line, line->count + strlen(label) * strlen("\\x00") + sizeof ";");
    if (line->count)
        line->items[line->count++] = ';';
    for (const char *at = label; *at; at++) {
        if (would_be_misread(label, at))
            line->count += (size_t)snprintf(line->items + line->count, sizeof "\\x00", "\\x%02x",
                                            (unsigned char)*at);
        else
            line->items[line->count++] = *at;
    }
}

static void write_folded(struct export_job *job)
{
    SCOPED(stacks_free) struct stacks stacks = stacks_build(job, SPELLED_MAX_DEPTH);
    SCOPED(free_pointer) size_t *lengths = xcalloc(stacks.levels + 1, sizeof *lengths);
    struct line line = {0};
    for (size_t i = 0; i < stacks.count && !ferror(job->out); i++) {
        const struct profile_node *stack = &stacks.items[i];
        SCOPED(free_pointer) char *label = stack_label(job, stack);
        line.count = lengths[stack->depth];
        append_frame(&line, label);
        lengths[stack->depth + 1] = line.count;
        if (stack->function == TRACE_NONE)
            continue;
        fwrite_unlocked(line.items, 1, line.count, job->out);
        fprintf(job->out, " %" PRIu64 "\n", stack_weight(job, stack));
    }
    free(line.items);
}

const struct export_format folded_format = {
    "folded", .one_weight = true, .threads = THREADS_ON_REQUEST, .write_profile = write_folded};
