#include "cli/text/source_listing.h"

#include <stdlib.h>
#include <string.h>

#include "analysis/walk/saturate.h"
#include "base/text.h"
#include "symbols/names.h"

enum { CONTEXT_LINES = 3, LONGEST_QUIET_STRETCH = 20, INLINED_NAME_WIDTH = 48 };

// Adds the lines from `first` up to but not including `end`, which have no samples.
static void add_quiet_lines(struct source_listing *listing, const struct source *source,
                            size_t first, size_t end)
{
    end = MIN(end, source->lines.count + 1);
    for (size_t number = first; number < end; number++) {
        if (end - first > LONGEST_QUIET_STRETCH && number == first + CONTEXT_LINES) {
            vector_push(&listing->rows, (struct listing_row){.text = ""});
            number = end - CONTEXT_LINES;
        }
        vector_push(&listing->rows,
                    (struct listing_row){.number = number, .text = source_line(source, number)});
    }
}

static char *name_inlined(const struct trace *trace, const struct annotated_line *line)
{
    SCOPED(free_pointer) char *name = name_bare(trace->functions[line->function].name);
    SCOPED(free_pointer) char *brief = name_shorten(name, INLINED_NAME_WIDTH);
    return line->file && line->line
               ? xasprintf("%s (%s:%u)", brief, source_short_path(line->file), line->line)
               : xasprintf("%s (no line)", brief);
}

// Where the function's text ends: at a closing brace that is indented as its first line is.
static size_t find_end(const struct source *source, size_t first, size_t last_sampled)
{
    size_t indent = strspn(source_line(source, first), " ");
    for (size_t number = last_sampled; number <= source->lines.count; number++) {
        const char *text = source_line(source, number);
        size_t spaces = strspn(text, " ");
        if ((spaces <= indent && text[spaces] == '}') || (number == first && strchr(text, '}')))
            return number + 1;
    }
    return last_sampled + 1 + CONTEXT_LINES;
}

size_t source_listing_make(struct source_listing *listing, const struct trace *trace,
                           const struct annotation *annotation, size_t first,
                           struct sources *sources)
{
    const struct annotated_line *line = &annotation->lines.items[first],
                                *end = annotation->lines.items + annotation->lines.count;
    const struct trace_function *function = &trace->functions[line->function];
    const struct source *source =
        sources && function->file ? sources_get(sources, function->file) : NULL;
    size_t next = MAX(function->line, 1U);
    *listing = (struct source_listing){.function = line->function};
    for (; line < end && (line->depth || line->function == listing->function); line++) {
        accumulate(&listing->self, line->self);
        accumulate(&listing->samples, line->samples);
        const char *text =
            sources && line->file ? source_line(sources_get(sources, line->file), line->line) : "";
        if (line->depth || !function->file || !line->file || !line->line ||
            strcmp(line->file, function->file) != 0) {
            vector_push(&listing->rows, (struct listing_row){line, 0, name_inlined(trace, line),
                                                             text + strspn(text, " ")});
            continue;
        }
        if (source)
            add_quiet_lines(listing, source, next, line->line);
        next = MAX(next, (size_t)line->line + 1);
        vector_push(&listing->rows, (struct listing_row){line, line->line, .text = text});
    }
    if (source)
        add_quiet_lines(listing, source, next, find_end(source, function->line, next - 1));
    return (size_t)(line - annotation->lines.items);
}

void source_listing_free(struct source_listing *listing)
{
    for (size_t i = 0; i < listing->rows.count; i++)
        free(listing->rows.items[i].inlined);
    free(listing->rows.items);
}

struct notices source_listing_doubts(const struct trace *trace, const struct sources *sources)
{
    struct notices doubts = {0};
    time_t recorded = (time_t)(trace->started_unix_ns / 1000000000);
    for (size_t i = 0; i < sources->all.count; i++) {
        const struct source *source = sources->all.items[i];
        if (!source->path)
            vector_push(
                &doubts,
                xasprintf("cannot read %s; --source-dir names the folder that it has moved to",
                          source->recorded));
        else if (recorded && source->changed > recorded)
            vector_push(&doubts,
                        xasprintf("%s is newer than the recording, so its lines may have moved",
                                  source->path));
    }
    return doubts;
}
