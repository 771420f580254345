// A flame graph as a plain SVG picture, with details in tooltips. It holds no script, so it shows
// wherever an image does.
#include <string.h>

#include "base/memory.h"
#include "base/text.h"
#include "base/units.h"
#include "export/stacks.h"

enum {
    WIDTH = 1200,
    MARGIN = 10,
    HEADING = 52,
    ROW = 17,
    NOTE_COLUMNS = 160,
    SHORTEST_LABEL = 3,
    MANY_FRAMES = 50000, // beyond this, those too narrow to see are left out
};
static const double CHARACTER_WIDTH = 7.25, TEXT_INSET = 3, VISIBLE_WIDTH = 0.05;

struct picture {
    struct export_job *job;
    const struct stacks *stacks;
    struct profile_node all; // the lowest frame, whose `calls` are those of all
    double scale;            // pixels for a unit of weight
    double narrow;           // the width under which frames are left out
    uint32_t bottom;         // the top edge of the lowest row
};

static uint64_t all_calls(const struct picture *picture, const struct profile_node *stack)
{
    const struct stacks *stacks = picture->stacks;
    return stack == &picture->all ? stack->calls : stacks->all_calls[stack - stacks->items];
}

static uint64_t total_weight(const struct picture *picture, const struct profile_node *stack)
{
    const struct profile_node whole = {
        .calls = all_calls(picture, stack), .self = stack->total, .waiting = stack->total_waiting};
    return stack_weight(picture->job, &whole);
}

static double width_of(const struct picture *picture, const struct profile_node *stack)
{
    return (double)total_weight(picture, stack) * picture->scale;
}

// Warm colours, by name, so that a function looks the same in every graph.
static uint32_t colour_of(const char *label)
{
    uint32_t hash = 0;
    for (; *label; label++)
        hash = (hash + (uint8_t)*label) * 0x9e3779b1U;
    return (235 + (hash >> 24) % 20) << 16 | (125 + (hash >> 16) % 90) << 8 |
           (60 + (hash >> 8) % 45);
}

static void write_tooltip(const struct picture *picture, const struct profile_node *stack,
                          const char *label)
{
    FILE *out = picture->job->out;
    uint64_t calls = stack->function == TRACE_NONE ? all_calls(picture, stack) : stack->calls;
    fputs("<title>", out);
    xml_write(out, label);
    fputs(" (", out);
    if (!stack->calls_unknown && (calls || stack->function != TRACE_NONE))
        fprintf(out, "%s call%s, ", format_count(calls).text, plural(calls));
    if (picture->job->profile->has_times)
        fprintf(out, "%s, self %s, ", format_duration(TOTAL_RUNNING(stack)).text,
                format_duration(SELF_RUNNING(stack)).text);
    if (stack->total_waiting)
        fprintf(out, "waiting %s, ", format_duration(stack->total_waiting).text);
    if (stack->calls_unknown && stack->self && stack->samples < FEW_SAMPLES)
        fputs("few samples, ", out);
    fprintf(out, "%s)</title>",
            format_share((double)total_weight(picture, stack),
                         (double)total_weight(picture, &picture->all))
                .text);
}

// Cuts `label` to what fits, with ".." for the rest.
static void shorten(char *label, size_t columns)
{
    size_t size = strlen(label);
    if (text_width(label) <= columns)
        return;
    for (size = MIN(size, columns) - strlen(".."); size && (label[size] & 0xc0) == 0x80;)
        size--;
    memcpy(label + size, "..", sizeof "..");
}

static void write_frame(const struct picture *picture, const struct profile_node *stack,
                        char *label, double x, uint32_t row)
{
    FILE *out = picture->job->out;
    double width = width_of(picture, stack);
    uint32_t y = picture->bottom - row * ROW;
    fputs("<g>", out);
    write_tooltip(picture, stack, label);
    fprintf(out, "<rect x=\"%.2f\" y=\"%u\" width=\"%.2f\" height=\"%d\" rx=\"2\" fill=\"#%06x\"/>",
            x, y, width, ROW - 1, stack->function == TRACE_NONE ? 0xd0d4da : colour_of(label));
    double columns = (width - 2 * TEXT_INSET) / CHARACTER_WIDTH;
    if (columns >= SHORTEST_LABEL) {
        shorten(label, (size_t)columns);
        fprintf(out, "<text x=\"%.2f\" y=\"%u\">", x + TEXT_INSET, y + ROW - 5);
        xml_write(out, label);
        fputs("</text>", out);
    }
    fputs("</g>\n", out);
}

static void write_frames(const struct picture *picture, const struct stacks *stacks)
{
    SCOPED(free_pointer) uint64_t *offsets = xcalloc(stacks->levels + 1, sizeof *offsets);
    char all[] = "all";
    write_frame(picture, &picture->all, all, MARGIN, 0);
    for (size_t i = 0; i < stacks->count; i++) {
        const struct profile_node *stack = &stacks->items[i];
        uint64_t offset = offsets[stack->depth + 1] = offsets[stack->depth];
        offsets[stack->depth] += total_weight(picture, stack);
        if (width_of(picture, stack) < picture->narrow)
            continue;
        SCOPED(free_pointer) char *label = stack_label(picture->job, stack);
        write_frame(picture, stack, label, MARGIN + (double)offset * picture->scale,
                    stack->depth + 1);
    }
}

static struct picture lay_out(struct export_job *job, const struct stacks *stacks)
{
    struct picture picture = {job, stacks, .all = {.function = TRACE_NONE}};
    for (size_t i = 0; i < stacks->count; i++) {
        picture.all.calls += stacks->items[i].calls;
        picture.all.total += stacks->items[i].self;
        picture.all.total_waiting += stacks->items[i].waiting;
        picture.all.calls_unknown |=
            stacks->items[i].kind == FRAME_CALL && stacks->items[i].calls_unknown;
    }
    picture.scale = (WIDTH - 2 * MARGIN) / MAX((double)total_weight(&picture, &picture.all), 1.0);
    picture.narrow = stacks->count > MANY_FRAMES ? VISIBLE_WIDTH : 0;
    uint32_t rows = 0;
    size_t hidden = 0;
    for (size_t i = 0; i < stacks->count; i++) {
        if (width_of(&picture, &stacks->items[i]) < picture.narrow)
            hidden++;
        else
            rows = MAX(rows, stacks->items[i].depth + 1);
    }
    if (hidden)
        export_remark(job, xasprintf("Left out: %s frame%s too narrow to see, whose callers keep "
                                     "their width. --function enlarges a part.",
                                     format_count(hidden).text, plural(hidden)));
    picture.bottom = HEADING + rows * ROW;
    return picture;
}

// Takes over `text`.
static void write_line(FILE *out, const char *class, uint32_t y, char *text)
{
    SCOPED(free_pointer) char *owned = text;
    fprintf(out, "<text class=\"%s\" x=\"%d\" y=\"%u\">", class, MARGIN, y);
    xml_write(out, owned);
    fputs("</text>\n", out);
}

// Breaks the notes into lines at spaces.
static struct notices wrap_notes(const struct export_job *job)
{
    SCOPED(vector_free_each) struct notices notes = export_notes(job);
    struct notices lines = {0};
    for (size_t i = 0; i < notes.count; i++) {
        for (const char *at = notes.items[i]; *at; at += *at == ' ') {
            size_t size = strlen(at);
            const char *space = size > NOTE_COLUMNS ? memrchr(at, ' ', NOTE_COLUMNS) : NULL;
            size = space ? (size_t)(space - at) : size;
            vector_push(&lines, xasprintf("%.*s", (int)size, at));
            at += size;
        }
    }
    return lines;
}

static void write_flamegraph(struct export_job *job)
{
    const char *const measures[] = {[WEIGHT_RUNNING] =
                                        job->profile->has_waits ? "its running time" : "its time",
                                    [WEIGHT_WAITING] = "its waiting time",
                                    [WEIGHT_TIME] = "its time",
                                    [WEIGHT_CALLS] = "its number of calls"};
    SCOPED(stacks_free) struct stacks stacks = stacks_build(job, SPELLED_MAX_DEPTH);
    struct picture picture = lay_out(job, &stacks);
    SCOPED(vector_free_each) struct notices notes = wrap_notes(job);
    uint32_t footer = picture.bottom + 2 * ROW;
    uint32_t height = footer + (uint32_t)notes.count * ROW;
    fprintf(job->out,
            "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n"
            "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%d\" height=\"%u\" "
            "viewBox=\"0 0 %d %u\" font-family=\"monospace\" font-size=\"12\">\n"
            "<style>g:hover rect{stroke:#000} .title{font-size:16px;font-weight:bold} "
            ".note{fill:#555}</style>\n"
            "<rect width=\"100%%\" height=\"100%%\" fill=\"#fff\"/>\n",
            WIDTH, height, WIDTH, height);
    write_line(job->out, "title", 22, export_title(job));
    write_line(job->out, "note", 40,
               xasprintf("A frame's width is %s, callees included. Point at one for details.",
                         measures[job->options.weight]));
    write_frames(&picture, &stacks);
    for (uint32_t i = 0; i < notes.count; i++)
        write_line(job->out, "note", footer + i * ROW, xstrdup(notes.items[i]));
    fputs("</svg>\n", job->out);
}

const struct export_format flamegraph_format = {"flamegraph", .one_weight = true,
                                                .threads = THREADS_ON_REQUEST,
                                                .write_profile = write_flamegraph};
