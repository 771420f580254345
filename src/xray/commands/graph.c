// `fluoro xray graph`: the call graph in Graphviz's language.
#include <math.h>

#include "xray/commands/dot.h"

static void write_stat(FILE *out, const double *stats, int choice)
{
    if (choice)
        fprintf(out, choice - 1 == STAT_COUNT ? "%.0f" : "%e", stats[choice - 1]);
}

static void write_color(FILE *out, const double *stats, const double *max, int choice)
{
    if (choice)
        fprintf(out, " color=\"%s\"", dot_heat(sqrt(stats[choice - 1] / max[choice - 1])).text);
}

static void write_graph(FILE *out, const struct xray_settings *settings, struct xray_input *input,
                        const struct xray_graph *graph)
{
    bool records = settings->vertex_label;
    fputs(records ? "digraph xray {\nnode [shape=record];\n" : "digraph xray {\n", out);
    for (size_t i = 0; i < graph->edges.count; i++) {
        const struct xray_latency *edge = &graph->edges.items[i];
        fprintf(out, "F%u -> F%u [label=\"", (uint32_t)edge->caller, (uint32_t)edge->function);
        write_stat(out, edge->stats, settings->edge_label);
        fputc('"', out);
        write_color(out, edge->stats, graph->edges.max, settings->edge_color);
        fputs("];\n", out);
    }
    for (size_t i = 0; i < graph->vertices.count; i++) {
        const struct xray_latency *vertex = &graph->vertices.items[i];
        if (vertex->function == 0)
            continue;
        fprintf(out, "F%u [label=\"%s", (uint32_t)vertex->function, records ? "{" : "");
        dot_write_name(out, xray_name(input, vertex->function), settings->label_length, records);
        fputs(records ? "|" : "", out);
        write_stat(out, vertex->stats, settings->vertex_label);
        fputs(records ? "}\"" : "\"", out);
        write_color(out, vertex->stats, graph->vertices.max, settings->vertex_color);
        fputs("];\n", out);
    }
    fputs("}\n", out);
}

static bool run(const struct xray_settings *settings, struct xray_input *input, FILE *out,
                struct error *err)
{
    SCOPED(xray_graph_free) struct xray_graph graph = {0};
    if (!xray_input_open(input, settings, err) || !dot_build_graph(&graph, input, settings, err))
        return false;
    write_graph(out, settings, input, &graph);
    return true;
}

static const struct option options[] = {
    XRAY_OUTPUT_ROW,
    XRAY_MAP_ROWS("instr_map"),
    XRAY_KEEP_GOING_ROW,
    XRAY_DEDUCE_ROW,
    XRAY_CHOICE("edge-label", 'e', edge_label, "STAT", dot_stat_choices, "what to write on edges"),
    XRAY_CHOICE("vertex-label", 'v', vertex_label, "STAT", dot_stat_choices,
                "what to write on functions"),
    XRAY_CHOICE("color-edges", 'c', edge_color, "STAT", dot_stat_choices,
                "what to colour edges by"),
    XRAY_CHOICE("color-vertices", 'b', vertex_color, "STAT", dot_stat_choices,
                "what to colour functions by"),
    {0},
};

const struct xray_subcommand xray_graph_subcommand = {
    .command =
        {
            .name = "xray graph",
            .summary = "write the call graph for Graphviz",
            .usage = "[OPTIONS] TRACE",
            .description = "F0 is the caller of all roots. Times are seconds, and include callees.",
            .examples = "fluoro xray graph xray-log.app.AbC123 -m ./app -e sum -c sum | dot -Tsvg",
            .options = options,
        },
    .operand_count = 1,
    .run = run,
};
