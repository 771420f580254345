// A subcommand of `fluoro xray`: a table of options as for any command, read by llvm-xray's rules.
#pragma once

#include <stdio.h>

#include "cli/usage/command.h"

// What can differ between the two inputs of graph-diff.
struct xray_input_settings {
    const char *map;
    bool keep_going, deduce;
};

// The options of all subcommands. A choice is its index, and the first is the default.
struct xray_settings {
    struct text_list operands, libraries;
    const char *output;
    struct xray_input_settings input, first, second;
    unsigned own_options; // which of `first` and `second` were given, and so do not follow `input`

    int format, sort, order, aggregation;
    int edge_label, vertex_label, edge_color, vertex_color;
    uint64_t top, label_length;
    bool symbolize, demangle, no_demangle, sort_records, recursive_only, verify;
    bool per_thread, aggregate_threads, all_stacks;
};

struct xray_input;

struct xray_subcommand {
    struct command command; // for its options and help alone; the name starts with "xray "
    size_t operand_count;   // 0: one or more
    // `input` is not yet open; the caller closes it, and commits `out` after a success.
    bool (*run)(const struct xray_settings *settings, struct xray_input *input, FILE *out,
                struct error *err);
};

extern const struct xray_subcommand xray_account_subcommand, xray_convert_subcommand,
    xray_extract_subcommand, xray_fdr_dump_subcommand, xray_graph_subcommand,
    xray_graph_diff_subcommand, xray_stack_subcommand;

#define XRAY_OPTION(name_, letter_, type_, member, value_, help_)                             \
    {                                                                                         \
        .name = (name_), .letter = (letter_), .type = (type_),                                \
        .offset = offsetof(struct xray_settings, member), .value = (value_), .help = (help_), \
    }
#define XRAY_FLAG(name, letter, member, help) \
    XRAY_OPTION(name, letter, OPTION_FLAG, member, NULL, help)
#define XRAY_CHOICE(name_, letter_, member, value_, choices_, help_)                          \
    {                                                                                         \
        .name = (name_), .letter = (letter_), .type = OPTION_CHOICE,                          \
        .offset = offsetof(struct xray_settings, member), .value = (value_), .help = (help_), \
        .choices = (choices_),                                                                \
    }

#define XRAY_OUTPUT_ROW \
    XRAY_OPTION("output", 'o', OPTION_FILE, output, "FILE", "write here, not to standard output")
#define XRAY_MAP_ROWS(name)                                                                    \
    XRAY_OPTION(name, 'm', OPTION_FILE, input.map, "FILE",                                     \
                "the program, or its map in YAML, which names the functions"),                 \
        XRAY_OPTION("library", 0, OPTION_FILES, libraries, "FILE",                             \
                    "each instrumented library, in the order of loading (default: those that " \
                    "the program links)")
#define XRAY_KEEP_GOING_ROW \
    XRAY_FLAG("keep-going", 'k', input.keep_going, "report an exit that has no entry, and go on")
#define XRAY_DEDUCE_ROW                                  \
    XRAY_FLAG("deduce-sibling-calls", 'd', input.deduce, \
              "let an exit end the frames above its own, as after an exception")
#define XRAY_DEMANGLE_ROWS                                              \
    XRAY_FLAG("demangle", 0, demangle, "demangle names (the default)"), \
        XRAY_FLAG("no-demangle", 0, no_demangle, "show symbols as they are")

// Parses the words after the subcommand's name, and runs it or prints its help.
bool xray_run(const struct xray_subcommand *subcommand, int count, char **words, struct error *err);

// "llvm-xray: ..." on stderr. Adds the newline, and escapes the text.
__attribute__((format(printf, 1, 2))) void xray_say(const char *format, ...);
