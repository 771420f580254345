// fluoro tree: who calls whom, from the roots down or from each function up.
#include <stdlib.h>

#include "analysis/profile/bottom_up.h"
#include "analysis/walk/saturate.h"
#include "base/units.h"
#include "cli/input.h"
#include "cli/text/profile_text.h"
#include "cli/text/sheet.h"
#include "symbols/names.h"

// Deeper levels are numbered instead, or a deep stack would print mostly spaces.
enum { MAX_INDENT = 32, NUMBERS_WIDTH = 60 };
#define TERMINAL_MIN_SHARE 0.5

struct settings {
    struct input_settings input;
    struct selection_settings selection;
    int format;
    double min_share; // negative until given
    bool bottom_up, per_thread, inlined, raw, full_names;
};

struct view {
    const struct settings *settings;
    const struct profile *profile;
    const struct profile_node *nodes;
    size_t count;
    uint32_t cut_at;
    uint64_t *weights; // by node, with all that hangs under it
    uint64_t *waiting; // the same, for time off the processor
    double min_share;  // percent
    struct wait_columns waits;
    bool has_calls;
    bool *muted; // by function
};

static void view_free(struct view *view)
{
    free(view->weights);
    free(view->waiting);
    free(view->muted);
}

static void prepare(struct view *view)
{
    const struct settings *settings = view->settings;
    const struct profile *profile = view->profile;
    view->weights = xcalloc(view->count, sizeof *view->weights);
    view->waiting = xcalloc(view->count, sizeof *view->waiting);
    for (size_t i = view->count; i--;) {
        const struct profile_node *node = &view->nodes[i];
        accumulate(&view->weights[i], profile->has_times ? SELF_RUNNING(node) : node->calls);
        accumulate(&view->waiting[i], node->waiting);
        if (!settings->bottom_up && node->parent != TRACE_NONE) {
            accumulate(&view->weights[node->parent], view->weights[i]);
            accumulate(&view->waiting[node->parent], view->waiting[i]);
        }
    }
    view->waits = wait_columns_of(profile, false);
    view->has_calls = !profile_is_sampled_only(profile);
    view->min_share = settings->min_share;
    if (view->min_share < 0)
        view->min_share =
            settings->format == FORMAT_TEXT && terminal_width(stdout) ? TERMINAL_MIN_SHARE : 0;
    view->muted = xcalloc(profile->trace->function_count, sizeof *view->muted);
    for (size_t i = 0; i < profile->trace->mute_count; i++)
        view->muted[profile->trace->mutes[i].function] = true;
}

// No node outweighs its parent, so the parent of one that is shown is shown too.
static bool is_shown(const struct view *view, size_t node)
{
    return 100 * (double)view->weights[node] >=
               view->min_share * (double)profile_weight(view->profile) ||
           100 * (double)view->waiting[node] >
               view->min_share * (double)profile_elapsed(view->profile);
}

static bool is_bounded(const struct profile_node *node)
{
    return node->calls_unknown && node->most_calls != NO_BOUND;
}

// A frame that was only passed through has no self time to doubt.
static bool node_is_uncertain(const struct profile_node *node)
{
    return node->raw_self &&
           is_uncertain(!node->calls_unknown || is_bounded(node), node->samples,
                        saturating_sub(node->raw_self, node->self), SELF_RUNNING(node));
}

static void write_node(struct sheet *sheet, const struct view *view, size_t id,
                       const struct profile_node *node)
{
    const struct profile *profile = view->profile;
    sheet_number(sheet, "id", true, id);
    sheet_number(sheet, "parent", node->parent != TRACE_NONE, node->parent);
    sheet_number(sheet, "depth", true, node->depth);
    sheet_function(sheet, profile->trace, node->function);
    if (view->settings->per_thread)
        sheet_thread(sheet, profile->trace, node->thread);
    sheet_number(sheet, "calls", !node->calls_unknown, node->calls);
    sheet_number(sheet, "total_ns", profile->has_times, node->total);
    sheet_number(sheet, "self_ns", profile->has_times, node->self);
    sheet_number(sheet, "waiting_ns", profile->has_waits, node->waiting);
    sheet_number(sheet, "max_ns",
                 profile->trace->mode != MODE_COUNT && !node->calls_unknown &&
                     (node->raw_max || !node->raw_total),
                 node->max);
    sheet_number(sheet, "unfinished", true, node->unfinished);
    sheet_flag(sheet, "uncertain", node_is_uncertain(node));
    sheet_flag(sheet, "muted", node->function != TRACE_NONE && view->muted[node->function]);
    sheet_flag(sheet, "inlined", node->kind == FRAME_INLINED);
    sheet_number(sheet, "samples", true, node->samples);
    sheet_time_parts(sheet, profile, node->self, node->waiting, node->preempted);
    sheet_number(sheet, "total_running_ns", profile->has_waits, TOTAL_RUNNING(node));
    sheet_number(sheet, "calls_at_most", is_bounded(node), node->most_calls);
    sheet_flag(sheet, "holds_counted", node->holds_counted);
    sheet_flag(sheet, "bounded", trace_is_bounded(profile->trace, node->function));
    sheet_end_row(sheet);
}

static void write_sheet(const struct view *view)
{
    struct sheet sheet;
    sheet_begin(&sheet, view->settings->format, "nodes");
    write_node(&sheet, view, 0,
               &(struct profile_node){.function = TRACE_NONE, .thread = TRACE_NONE});
    for (size_t i = 0; i < view->count; i++)
        if (is_shown(view, i))
            write_node(&sheet, view, i, &view->nodes[i]);
    sheet_end(&sheet);
    if (sheet.format == FORMAT_JSON && view->settings->bottom_up)
        json_uint_if(&sheet.json, "cut_at_depth", view->cut_at, view->cut_at);
    sheet_finish(&sheet, view->profile);
}

static void add_columns(struct table *table, const struct view *view)
{
    table_column(table, "Share", ALIGN_RIGHT);
    if (view->profile->has_times) {
        table_column(table, "Total", ALIGN_RIGHT);
        table_wait_columns(table, view->waits);
    }
    if (view->has_calls)
        table_column(table, "Calls", ALIGN_RIGHT);
    table_column(table, view->settings->bottom_up ? "Function, and its callers" : "Function",
                 ALIGN_LEFT);
}

static void add_node(struct table *table, const struct view *view, size_t index, size_t width,
                     struct marks *marks)
{
    const struct profile *profile = view->profile;
    const struct profile_node *node = &view->nodes[index];
    table_text(table,
               format_share((double)view->weights[index], (double)profile_weight(profile)).text);
    if (profile->has_times) {
        table_call_time(table, node->total, false, trace_is_bounded(profile->trace, node->function),
                        marks);
        table_running(table, SELF_RUNNING(node), node_is_uncertain(node), node->holds_counted,
                      marks);
        table_waits(table, view->waits, node->waiting, node->preempted);
    }
    marks->bounded |= is_bounded(node);
    if (!node->calls_unknown)
        table_calls(table, node->calls, node->unfinished, marks);
    else if (is_bounded(node))
        table_format(table, "<=%s", format_count(node->most_calls).text);
    else if (view->has_calls)
        table_text(table, "-");

    char level[16] = "";
    if (node->depth > MAX_INDENT)
        snprintf(level, sizeof level, "[%u] ", node->depth + 1);
    bool muted = view->muted[node->function];
    SCOPED(free_pointer)
    char *name = name_shorten(profile->trace->functions[node->function].name, width);
    table_format(table, "%*s%s%s%s%s", 2 * MIN((int)node->depth, (int)MAX_INDENT), "", level, name,
                 profile->counted_in_callers && profile->counted[node->function]
                     ? " [time in callers]"
                     : kind_suffix(node->kind),
                 muted ? " [muted]" : "");
    if (muted)
        table_style(table, STYLE_YELLOW);
}

static void print_text(const struct view *view)
{
    size_t width = name_width(stdout, NUMBERS_WIDTH, view->settings->full_names);
    size_t hidden = 0;
    struct marks marks = {0};
    print_headline(stdout, view->profile);
    putchar('\n');
    for (size_t at = 0; at < view->count;) {
        uint32_t thread = view->nodes[at].thread;
        SCOPED(table_free) struct table table = {0};
        add_columns(&table, view);
        for (; at < view->count && view->nodes[at].thread == thread; at++) {
            if (is_shown(view, at))
                add_node(&table, view, at, width, &marks);
            else
                hidden++;
        }
        if (table.cells.count) {
            print_thread_heading(stdout, view->profile->trace, thread);
            table_print(&table, stdout);
        }
    }
    if (!view->count)
        print_no_calls(view->profile->trace);
    if (hidden)
        printf("... and %s more under %g%%; --min-share 0 shows all\n", format_count(hidden).text,
               view->min_share);
    print_marks_key(stdout, &marks);
}

static int run(void *context, int count, char **operands, struct error *err)
{
    const struct settings *settings = context;
    struct profile_options options = {
        .raw = settings->raw, .inlined = settings->inlined, .per_thread = settings->per_thread};
    if (!selection_from_settings(&settings->selection, &options.selection, err))
        return STATUS_USAGE;
    uint32_t levels = options.selection.max_depth;
    if (settings->bottom_up)
        options.selection.max_depth = 0;
    SCOPED(trace_close)
    struct trace *trace =
        input_open_for(&settings->input, &options.selection, count, operands, err);
    SCOPED(profile_free)
    struct profile *profile = trace ? profile_build(trace, &options, err) : NULL;
    if (!profile)
        return STATUS_FAILED;

    SCOPED(view_free)
    struct view view = {settings, profile, profile->nodes, .count = profile->node_count};
    SCOPED(bottom_up_free) struct bottom_up inverted = {0};
    if (settings->bottom_up) {
        inverted = bottom_up_build(profile, levels);
        view.nodes = inverted.nodes;
        view.count = inverted.node_count;
        view.cut_at = inverted.cut_at;
    }
    prepare(&view);
    if (settings->format == FORMAT_TEXT)
        print_text(&view);
    else
        write_sheet(&view);
    notices_print(notices_stream(settings->format), trace, profile);
    crash_print(trace);
    if (view.cut_at)
        print_warning("the stacks are so deep that the chains of callers stop after %u levels; "
                      "--depth N asks for more",
                      view.cut_at);
    return STATUS_OK;
}

#define AT(field) offsetof(struct settings, field)
static const struct option options[] = {
    {"bottom-up", 'b', OPTION_FLAG, AT(bottom_up),
     .help = "start from each function and show its callers; --depth then counts from there"},
    {"min-share", 0, OPTION_PERCENT, AT(min_share), "PERCENT",
     .help =
         "hide branches that ran and waited for less (default: 0.5% on a terminal, otherwise 0)"},
    {"per-thread", 0, OPTION_FLAG, AT(per_thread), .help = "a tree for each thread"},
    GROUP_ROW(struct settings, selection, selection_options),
    INLINE_ROW(AT(inlined)),
    RAW_ROW(AT(raw)),
    FULL_NAMES_ROW(AT(full_names)),
    FORMAT_ROW(AT(format)),
    GROUP_ROW(struct settings, input, input_options),
    {0},
};

const struct command tree_command = {
    .name = "tree",
    .summary = "show the call tree, top-down or bottom-up",
    .usage = "[OPTIONS] [FILE...]",
    .description =
        "Shows who calls whom in a recording (default: fluoro.data), with equal stacks added up "
        "and the costliest first.\n\n"
        "In a bottom-up tree every function is a root with its callers beneath it. The numbers on "
        "a caller's line are those of the root, for the calls that came that way.",
    .examples = "# The first three levels\n"
                "fluoro tree --depth 3\n"
                "# What parse calls\n"
                "fluoro tree --function parse\n"
                "# The costliest functions, and who calls them\n"
                "fluoro tree --bottom-up --depth 2\n",
    .options = options,
    .settings_size = sizeof(struct settings),
    .defaults = &(const struct settings){.min_share = -1},
    .run = run,
};
