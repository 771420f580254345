// `fluoro xray stack`: adds each trace to one forest of call stacks, and prints the top stacks or
// all.
#include <inttypes.h>
#include <string.h>

#include "base/text.h"
#include "xray/commands/input.h"
#include "xray/statistics/forest.h"

enum { TOP_STACKS = 10, NAME_WIDTH = 60 };

enum { FORMAT_HUMAN, FORMAT_FLAME };
static const char *const formats[] = {"human", "flame", NULL};
enum { BY_TIME, BY_COUNT };
static const char *const aggregations[] = {"time", "count", NULL};

// The forest's functions are indexes of `labels`, since each recording numbers its own.
struct stacks {
    struct xray_input *input;
    struct xray_forest forest;
    struct xray_threads carry;
    struct index identities;
    VECTOR(char *) labels; // escaped
    struct xray_node_list path;
};

static int32_t label_of(void *context, int32_t function)
{
    struct stacks *stacks = context;
    struct xray_input *input = stacks->input;
    bool ours = input->log->format == XRAY_FORMAT_NONE;
    uint32_t number = vector_intern(&stacks->labels, &stacks->identities,
                                    ours ? xray_identity(input, function) : (uint32_t)function,
                                    text_escape(xray_name(input, function)));
    return (int32_t)number;
}

static bool report_mismatch(void *context, const struct xray_thread *thread,
                            const struct xray_record *record, struct error *err)
{
    struct xray_input *input = context;
    error_set(
        err, ERR_DATA,
        "Found record {FuncId: \"%.512s\", ThreadId: \"%u\", RecordType: \"Fn Exit\"} with no "
        "matching function entry%s",
        xray_name(input, record->function), thread->tid,
        input->settings.keep_going ? "" : "; -k goes on past it");
    if (!input->settings.keep_going)
        return false;
    xray_say("%s", err->message);
    *err = (struct error){0};
    return true;
}

static bool add_trace(struct stacks *stacks, const struct xray_settings *settings, const char *path,
                      struct error *err)
{
    struct xray_input *input = stacks->input;
    bool counts_alone = settings->all_stacks && settings->aggregation == BY_COUNT;
    bool added = xray_input_open_trace(input, path, err) &&
                 xray_input_need_stat(input, counts_alone ? STAT_COUNT : STAT_SUM, err);
    if (added) {
        struct xray_walk walk = {
            .log = input->log,
            .carry = &stacks->carry,
            .matching = MATCH_OR_UNWIND,
            .mismatch = report_mismatch,
            .context = input,
        };
        added = xray_forest_add(&stacks->forest, &walk, label_of, stacks, err);
        if (xray_is_profile(input->log) && !settings->all_stacks)
            xray_say(
                "%s is a profile: a stack counts as a leaf only if none of its calls had callees",
                path);
    }
    xray_input_close_trace(input);
    return added;
}

// Fills stacks->path with a node and its callers, the thread last.
static void find_path(struct stacks *stacks, uint32_t node)
{
    stacks->path.count = 0;
    for (; node != TRACE_NONE; node = stacks->forest.nodes.items[node].parent)
        vector_push(&stacks->path, node);
}

static void write_flame(struct stacks *stacks, const struct xray_settings *settings, uint32_t leaf)
{
    const struct xray_node *nodes = stacks->forest.nodes.items;
    find_path(stacks, leaf);
    size_t at = stacks->path.count - 1;
    if (!settings->aggregate_threads)
        printf("thread_%u;", (uint32_t)nodes[stacks->path.items[at]].function);
    while (at--) {
        for (const char *c = stacks->labels.items[nodes[stacks->path.items[at]].function]; *c; c++)
            putchar_unlocked(*c == ';' ? ':' : *c);
        putchar_unlocked(';');
    }
    const struct xray_node *node = &nodes[leaf];
    printf(" %" PRIu64 "\n", settings->aggregation == BY_COUNT
                                 ? node->leaves.count + node->others.count
                                 : node->leaves.ticks + node->others.ticks);
}

static void write_stack(struct stacks *stacks, uint32_t leaf)
{
    printf("%-5s %-*s %12s %16s\n", "lvl", NAME_WIDTH, "function", "count", "sum");
    find_path(stacks, leaf);
    for (size_t at = stacks->path.count - 1; at--;) {
        const struct xray_node *node = &stacks->forest.nodes.items[stacks->path.items[at]];
        const struct xray_calls *calls = at ? &node->others : &node->leaves;
        const char *label = stacks->labels.items[node->function];
        SCOPED(free_pointer)
        char *shown = strlen(label) > NAME_WIDTH
                          ? xasprintf("%.*s...", xray_cut(label, NAME_WIDTH - 3), label)
                          : xstrdup(label);
        printf("#%-4u %-*s %12" PRIu64 " %16" PRIu64 "\n", node->depth - 1, NAME_WIDTH, shown,
               calls->count, calls->ticks);
    }
}

// Of equal stacks, the later in `list` ranks first.
static void write_top(struct stacks *stacks, const struct xray_node_list *list, bool by_count)
{
    struct {
        uint64_t value;
        uint32_t node;
    } top[TOP_STACKS + 1];
    size_t count = 0;
    for (size_t i = 0; i < list->count; i++) {
        const struct xray_calls *leaves = &stacks->forest.nodes.items[list->items[i]].leaves;
        if (leaves->count == 0)
            continue;
        uint64_t value = by_count ? leaves->count : leaves->ticks;
        size_t at = count;
        for (; at && top[at - 1].value <= value; at--)
            top[at] = top[at - 1];
        top[at].value = value;
        top[at].node = list->items[i];
        count = MIN(count + 1, (size_t)TOP_STACKS);
    }
    printf("Top %d Stacks by leaf %s:\n\n", TOP_STACKS, by_count ? "count" : "sum");
    for (size_t i = 0; i < count; i++) {
        printf("%s: %" PRIu64 "\n", by_count ? "Count" : "Sum", top[i].value);
        write_stack(stacks, top[i].node);
        putchar('\n');
    }
    putchar('\n');
}

static void write_summary(struct stacks *stacks, const struct xray_node_list *list)
{
    size_t unique = 0;
    for (size_t i = 0; i < list->count; i++)
        unique += stacks->forest.nodes.items[list->items[i]].leaves.count > 0;
    printf("\nUnique Stacks: %zu\n", unique);
    write_top(stacks, list, false);
    write_top(stacks, list, true);
}

static void write_stacks(struct stacks *stacks, const struct xray_settings *settings)
{
    SCOPED(vector_free) struct xray_node_list threads = {0};
    SCOPED(vector_free) struct xray_node_list list = {0};
    bool apart = settings->per_thread && !settings->all_stacks;
    xray_forest_threads(&stacks->forest, &threads);
    for (size_t i = 0; i < threads.count; i++) {
        xray_forest_below(&stacks->forest, threads.items[i], &list);
        if (!apart)
            continue;
        printf("Thread %u:\n", (uint32_t)stacks->forest.nodes.items[threads.items[i]].function);
        write_summary(stacks, &list);
        putchar('\n');
        list.count = 0;
    }
    if (settings->all_stacks) {
        for (size_t i = 0; i < list.count && !ferror(stdout); i++)
            write_flame(stacks, settings, list.items[i]);
    } else if (!apart) {
        write_summary(stacks, &list);
    }
}

static bool check_options(const struct xray_settings *settings, struct error *err)
{
    if (settings->per_thread && settings->aggregate_threads)
        return error_set(err, ERR_USAGE,
                         "--per-thread-stacks and --aggregate-threads exclude each other");
    if (settings->all_stacks != (settings->format == FORMAT_FLAME))
        return error_set(err, ERR_USAGE, "--all-stacks and --stack-format=flame need each other");
    return true;
}

static void free_stacks(struct stacks *stacks)
{
    xray_forest_free(&stacks->forest);
    index_free(&stacks->identities);
    vector_free(&stacks->path);
    xray_threads_free(&stacks->carry);
    vector_free_each(&stacks->labels);
}

static bool run(const struct xray_settings *settings, struct xray_input *input, FILE *out,
                struct error *err)
{
    (void)out; // there is no -o, so it is stdout
    SCOPED(free_stacks) struct stacks stacks = {.input = input};
    if (!check_options(settings, err) ||
        !xray_input_open_map(input, settings, &settings->input, err))
        return false;
    size_t added = 0;
    for (size_t i = 0; i < settings->operands.count; i++) {
        if (add_trace(&stacks, settings, settings->operands.items[i], err)) {
            added++;
            continue;
        }
        if (!settings->input.keep_going || (added == 0 && i + 1 == settings->operands.count))
            return false;
        xray_say("%s", err->message);
        *err = (struct error){0};
    }
    if (settings->aggregate_threads) {
        SCOPED(xray_forest_free) struct xray_forest apart = stacks.forest;
        stacks.forest = (struct xray_forest){0};
        xray_forest_merge_threads(&apart, &stacks.forest);
    }
    write_stacks(&stacks, settings);
    return true;
}

static const struct option options[] = {
    XRAY_MAP_ROWS("instr_map"),
    XRAY_KEEP_GOING_ROW,
    XRAY_FLAG("per-thread-stacks", 0, per_thread, "show each thread's top stacks"),
    XRAY_FLAG("aggregate-threads", 0, aggregate_threads, "add up equal stacks of all threads"),
    XRAY_FLAG("all-stacks", 0, all_stacks, "print every stack; needs --stack-format=flame"),
    XRAY_FLAG("all", 0, all_stacks, "the same as --all-stacks"),
    XRAY_CHOICE("stack-format", 0, format, "FORMAT", formats, "human (the default) or flame"),
    XRAY_CHOICE("aggregation-type", 0, aggregation, "VALUE", aggregations,
                "what flame prints: time (the default) or count"),
    {0},
};

const struct xray_subcommand xray_stack_subcommand = {
    .command =
        {
            .name = "xray stack",
            .summary = "show the call stacks with the most time and the most calls",
            .usage = "[OPTIONS] TRACE...",
            .description =
                "Times are ticks, and include callees, in the flame format too. For the "
                "self times that flame graphs expect, use `fluoro export --format folded`.",
            .examples = "fluoro xray stack xray-log.app.AbC123 -m ./app --aggregate-threads",
            .options = options,
        },
    .run = run,
};
