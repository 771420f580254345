// `fluoro xray account`: a table of each function's calls and their durations.
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "xray/commands/input.h"

enum { FORMAT_TEXT, FORMAT_CSV };
static const char *const formats[] = {"text", "csv", NULL};

// Between the first and the last lie the statistics, in their order.
enum { SORT_ID, SORT_NAME = STAT_KINDS + 1 };
static const char *const sort_keys[] = {"funcid", "count", "min", "med",  "90p",
                                        "99p",    "max",   "sum", "func", NULL};
static const char *const orders[] = {"asc", "dsc", NULL};

struct sorting {
    const struct xray_settings *settings;
    struct xray_input *input;
    const struct xray_latency *rows;
};

static int compare_rows(const void *left, const void *right, void *context)
{
    const struct sorting *sorting = context;
    const struct xray_latency *a = &sorting->rows[*(const size_t *)left];
    const struct xray_latency *b = &sorting->rows[*(const size_t *)right];
    int key = sorting->settings->sort;
    int order;
    if (key == SORT_ID)
        order = (a->function > b->function) - (a->function < b->function);
    else if (key == SORT_NAME)
        order =
            strcmp(xray_name(sorting->input, a->function), xray_name(sorting->input, b->function));
    else
        order = (a->stats[key - 1] > b->stats[key - 1]) - (a->stats[key - 1] < b->stats[key - 1]);
    if (order == 0)
        return (a > b) - (a < b);
    return sorting->settings->order ? -order : order;
}

// Always quoted, as llvm-xray's are. Text that a spreadsheet would run gets an apostrophe first.
static void write_field(FILE *out, const char *text)
{
    SCOPED(free_pointer) char *escaped = text_escape(text);
    char first = escaped[strspn(escaped, " ")];
    bool is_address = strncmp(text, "@(", 2) == 0 &&
                      strcmp(text + 2 + strspn(text + 2, "0123456789abcdef"), ")") == 0;
    fputs(first && strchr("=+-@", first) && !is_address ? ",\"'" : ",\"", out);
    for (const char *at = escaped; *at; at++) {
        if (*at == '"')
            fputc('"', out);
        fputc(*at, out);
    }
    fputc('"', out);
}

static void write_row(FILE *out, int format, struct xray_input *input,
                      const struct xray_latency *row)
{
    const double *of = row->stats;
    SCOPED(free_pointer) char *location = xray_location(input, row->function);
    fprintf(out,
            format == FORMAT_CSV ? "%d,%.0f,%e,%e,%e,%e,%e,%e"
                                 : "%9d %10.0f [%9.6f, %9.6f, %9.6f, %9.6f, %9.6f] %9.6f  ",
            row->function, of[STAT_COUNT], of[STAT_MIN], of[STAT_MEDIAN], of[STAT_90P],
            of[STAT_99P], of[STAT_MAX], of[STAT_SUM]);
    if (format == FORMAT_CSV) {
        write_field(out, location);
        write_field(out, xray_name(input, row->function));
    } else {
        text_write(out, location);
        fputs(": ", out);
        text_write(out, xray_name(input, row->function));
    }
    fputc('\n', out);
}

static void write_table(FILE *out, const struct xray_settings *settings, struct xray_input *input,
                        const struct xray_latencies *account)
{
    SCOPED(free_pointer) size_t *order = xcalloc(account->count + 1, sizeof *order);
    for (size_t i = 0; i < account->count; i++)
        order[i] = i;
    qsort_r(order, account->count, sizeof *order, compare_rows,
            &(struct sorting){settings, input, account->items});
    if (settings->format == FORMAT_CSV)
        fputs("funcid,count,min,median,90%ile,99%ile,max,sum,debug,function\n", out);
    else
        fprintf(out,
                "Functions with latencies: %zu\n%9s %10s [%9s, %9s, %9s, %9s, %9s] %9s  %-12s\n",
                account->count, "funcid", "count", "min", "med", "90p", "99p", "max", "sum",
                "function");
    for (size_t i = 0; i < account->count && (i < settings->top || settings->top == 0); i++)
        write_row(out, settings->format, input, &account->items[order[i]]);
}

static bool run(const struct xray_settings *settings, struct xray_input *input, FILE *out,
                struct error *err)
{
    if (!xray_input_open(input, settings, err) || !xray_input_need_stat(input, STAT_MAX, err))
        return false;
    SCOPED(xray_latencies_free) struct xray_latencies account = {0};
    struct xray_walk walk = xray_input_walk(input);
    if (!xray_account_build(&account, &walk, settings->recursive_only, err))
        return false;
    write_table(out, settings, input, &account);
    if (xray_is_profile(input->log))
        xray_say("%s is a profile: min, med, 90p and 99p come from histograms, and are within 7%%",
                 input->trace->path);
    return true;
}

static const struct option options[] = {
    XRAY_OUTPUT_ROW,
    XRAY_MAP_ROWS("instr_map"),
    XRAY_KEEP_GOING_ROW,
    XRAY_DEDUCE_ROW,
    XRAY_CHOICE("format", 'f', format, "FORMAT", formats, "text (the default) or csv"),
    XRAY_CHOICE("sort", 's', sort, "KEY", sort_keys, "what to sort by"),
    XRAY_CHOICE("sortorder", 'r', order, "ORDER", orders, "asc (the default) or dsc"),
    XRAY_OPTION("top", 'p', OPTION_COUNT, top, "N", "show the first N rows"),
    XRAY_FLAG("recursive-calls-only", 0, recursive_only, "count only the calls of a recursion"),
    {0},
};

const struct xray_subcommand xray_account_subcommand = {
    .command =
        {
            .name = "xray account",
            .summary = "show each function's calls and their durations",
            .usage = "[OPTIONS] TRACE",
            .description =
                "Times are seconds, and include callees. Calls that never end are left out.",
            .examples = "fluoro xray account xray-log.app.AbC123 -m ./app -s sum -r dsc -p 10",
            .options = options,
        },
    .operand_count = 1,
    .run = run,
};
