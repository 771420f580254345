// `fluoro xray graph-diff`: builds two call graphs, pairs up their functions by name and then their
// edges, and writes the union in Graphviz's language.
#include <math.h>
#include <stdlib.h>

#include "xray/commands/dot.h"

// A function or an edge, with its statistics before and after; NULL where it is missing.
struct item {
    const double *stats[2];
    const char *name;        // of a function; NULL for the caller of all roots
    uint32_t caller, callee; // of an edge
};

struct comparison {
    struct xray_input *inputs[2];
    struct xray_graph graphs[2];
    struct index vertex_numbers, edge_numbers;
    VECTOR(struct item) vertices;
    VECTOR(struct item) edges;
};

static uint32_t match_vertex(struct comparison *comparison, int side,
                             const struct xray_latency *vertex)
{
    struct xray_input *input = comparison->inputs[side];
    // Namesakes that nothing tells apart, such as a constructor's variants, pair up in turn.
    for (uint64_t key = vertex->function ? xray_identity(input, vertex->function) : 0;; key++) {
        uint32_t number = vector_intern(
            &comparison->vertices, &comparison->vertex_numbers, key,
            (struct item){.name = vertex->function ? xray_name(input, vertex->function) : NULL});
        struct item *item = &comparison->vertices.items[number];
        if (!item->stats[side]) {
            item->stats[side] = vertex->stats;
            return number;
        }
    }
}

ORDERING(compare_ids, struct xray_latency, COMPARE(a->function, b->function));

static void match(struct comparison *comparison, int side)
{
    struct xray_graph *graph = &comparison->graphs[side];
    vector_sort(&graph->vertices, compare_ids);
    SCOPED(index_free) struct index numbers = {0};
    for (size_t i = 0; i < graph->vertices.count; i++) {
        const struct xray_latency *vertex = &graph->vertices.items[i];
        index_put(&numbers, (uint32_t)vertex->function, match_vertex(comparison, side, vertex));
    }
    for (size_t i = 0; i < graph->edges.count; i++) {
        const struct xray_latency *edge = &graph->edges.items[i];
        struct item item = {.caller = index_get(&numbers, (uint32_t)edge->caller),
                            .callee = index_get(&numbers, (uint32_t)edge->function)};
        uint32_t number = vector_intern(&comparison->edges, &comparison->edge_numbers,
                                        xray_pair(item.caller, item.callee), item);
        comparison->edges.items[number].stats[side] = edge->stats;
    }
}

static bool is_compared(const struct item *item, int choice)
{
    return choice && item->stats[0] && item->stats[1];
}

static double change_of(const struct item *item, int choice)
{
    double before = item->stats[0][choice - 1];
    double after = item->stats[1][choice - 1];
    return before == after ? 0 : after / before - 1;
}

static void write_change(FILE *out, const struct item *item, int choice)
{
    double change = change_of(item, choice);
    if (isinf(change))
        fputs("INF", out);
    else
        fprintf(out, "%.2f%%", change * 100);
}

static struct dot_color color_of(const struct item *item, int choice)
{
    if (!item->stats[1])
        return (struct dot_color){"#FF0000"};
    if (!item->stats[0])
        return (struct dot_color){"#00FF00"};
    return choice ? dot_divergence(change_of(item, choice)) : (struct dot_color){"black"};
}

static void write_edge(FILE *out, const struct xray_settings *settings,
                       const struct comparison *comparison, const struct item *edge)
{
    const char *caller = comparison->vertices.items[edge->caller].name;
    const char *callee = comparison->vertices.items[edge->callee].name;
    fprintf(out, "F%u -> F%u [tooltip=\"", edge->caller, edge->callee);
    dot_write_name(out, caller ? caller : "F0", SIZE_MAX, false);
    fputs(" -> ", out);
    dot_write_name(out, callee ? callee : "F0", SIZE_MAX, false);
    fputs("\" label=\"", out);
    if (is_compared(edge, settings->edge_label))
        write_change(out, edge, settings->edge_label);
    double change =
        is_compared(edge, settings->edge_color) ? change_of(edge, settings->edge_color) : 0;
    struct dot_color color = color_of(edge, settings->edge_color);
    fprintf(out, "\" color=\"%s\" labelfontcolor=\"%s\" penwidth=%.2f]\n", color.text, color.text,
            isinf(change) ? 1 : fmax(1, change));
}

static void write_vertex(FILE *out, const struct xray_settings *settings, const struct item *vertex,
                         size_t number)
{
    if (!vertex->name) {
        fprintf(out, "F%zu [label=\"F0\"]\n", number);
        return;
    }
    bool labelled = is_compared(vertex, settings->vertex_label);
    fprintf(out, "F%zu [label=\"%s", number, labelled ? "{" : "");
    dot_write_name(out, vertex->name, settings->label_length, settings->vertex_label);
    if (labelled) {
        fputc('|', out);
        write_change(out, vertex, settings->vertex_label);
        fputc('}', out);
    }
    fprintf(out, "\" color=\"%s\"]\n", color_of(vertex, settings->vertex_color).text);
}

static void free_comparison(struct comparison *comparison)
{
    xray_graph_free(&comparison->graphs[0]);
    xray_graph_free(&comparison->graphs[1]);
    index_free(&comparison->vertex_numbers);
    index_free(&comparison->edge_numbers);
    free(comparison->vertices.items);
    free(comparison->edges.items);
}

static bool run(const struct xray_settings *settings, struct xray_input *before, FILE *out,
                struct error *err)
{
    SCOPED(xray_input_close) struct xray_input after = {0};
    SCOPED(free_comparison) struct comparison comparison = {.inputs = {before, &after}};
    for (int side = 0; side < 2; side++) {
        struct xray_input *input = comparison.inputs[side];
        if (!xray_input_open_map(input, settings, side ? &settings->second : &settings->first,
                                 err) ||
            !xray_input_open_trace(input, settings->operands.items[side], err) ||
            !dot_build_graph(&comparison.graphs[side], input, settings, err))
            return false;
        match(&comparison, side);
    }
    fprintf(out, "digraph xrayDiff {\n%s", settings->vertex_label ? "node [shape=record]\n" : "");
    for (size_t i = 0; i < comparison.edges.count; i++)
        write_edge(out, settings, &comparison, &comparison.edges.items[i]);
    for (size_t i = 0; i < comparison.vertices.count; i++)
        write_vertex(out, settings, &comparison.vertices.items[i], i);
    fputs("}\n", out);
    xray_input_close_trace(before); // so that its warnings come first
    return true;
}

#define ROWS_FOR_ONE(n, member, file)                                                         \
    XRAY_OPTION("instr-map-" n, 0, OPTION_FILE, member.map, "FILE", "-m for " file " alone"), \
        XRAY_FLAG("keep-going-" n, 0, member.keep_going, "-k for " file " alone"),            \
        XRAY_FLAG("deduce-sibling-calls-" n, 0, member.deduce, "-d for " file " alone"),      \
        XRAY_OPTION("m" n, 0, OPTION_FILE, member.map, "FILE", "the same as --instr-map-" n), \
        XRAY_FLAG("k" n, 0, member.keep_going, "the same as --keep-going-" n),                \
        XRAY_FLAG("d" n, 0, member.deduce, "the same as --deduce-sibling-calls-" n)

static const struct option options[] = {
    XRAY_OUTPUT_ROW,
    XRAY_MAP_ROWS("instr-map"),
    XRAY_KEEP_GOING_ROW,
    XRAY_DEDUCE_ROW,
    ROWS_FOR_ONE("1", first, "BEFORE"),
    ROWS_FOR_ONE("2", second, "AFTER"),
    XRAY_CHOICE("edge-label", 'e', edge_label, "STAT", dot_stat_choices,
                "whose change to write on edges"),
    XRAY_CHOICE("vertex-label", 'v', vertex_label, "STAT", dot_stat_choices,
                "whose change to write on functions"),
    XRAY_CHOICE("edge-color", 'c', edge_color, "STAT", dot_stat_choices,
                "whose change to colour edges by"),
    XRAY_CHOICE("vertex-color", 'b', vertex_color, "STAT", dot_stat_choices,
                "whose change to colour functions by"),
    XRAY_OPTION("vertex-label-trun", 't', OPTION_COUNT, label_length, "N",
                "cut names to N characters (default 40)"),
    {0},
};

const struct xray_subcommand xray_graph_diff_subcommand = {
    .command =
        {
            .name = "xray graph-diff",
            .summary = "write the changes between two call graphs for Graphviz",
            .usage = "[OPTIONS] BEFORE AFTER",
            .description = "Functions are matched by name. What only BEFORE has is red, and what "
                           "only AFTER has is green.",
            .examples =
                "fluoro xray graph-diff old.log new.log --m1 ./old --m2 ./new -e sum -c sum",
            .options = options,
        },
    .operand_count = 2,
    .run = run,
};
