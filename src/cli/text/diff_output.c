#include "cli/text/diff_output.h"

#include <math.h>
#include <string.h>

#include "analysis/walk/saturate.h"
#include "base/text.h"
#include "cli/text/profile_text.h"
#include "symbols/names.h"

enum { NUMBERS_WIDTH = 100, NAME_IN_SENTENCE = 60 };
// Unless told, text shows every clear change, and fills up with others to this many rows.
enum { USUAL_ROWS = 15 };

static int64_t to_signed(double value)
{
    int64_t size = (int64_t)MIN(saturating_round(fabs(value)), (uint64_t)INT64_MAX);
    return value < 0 ? -size : size;
}

static const char *name_of(const struct diff *diff, const struct diff_row *row)
{
    return row ? diff_row_trace(diff, row)->functions[diff_row_function(row)].name : NULL;
}

char *diff_row_name(const struct diff *diff, const struct diff_row *row)
{
    return name_shorten(name_of(diff, row), NAME_IN_SENTENCE);
}

static bool knows_calls(const struct diff_row *row, enum diff_side side)
{
    const struct profile_function *own = side == DIFF_BEFORE ? row->before : row->after;
    const struct profile_function *other = side == DIFF_BEFORE ? row->after : row->before;
    return own ? !own->calls_unknown : other && !other->calls_unknown;
}

// One end of the interval, as a fraction of the amount before; NaN if there is none.
static double growth_limit(const struct diff *diff, const struct diff_change *amount, int sign)
{
    if (!diff->has_spread || amount->before <= 0)
        return NAN;
    return fmax((amount->change + sign * amount->margin) / amount->before, -1);
}

static void write_row(struct sheet *sheet, const struct diff *diff, const struct diff_row *row)
{
    const struct diff_change *amount = &row->amount;
    bool timed = diff->has_times;
    sheet_function(sheet, diff_row_trace(diff, row), diff_row_function(row));
    sheet_text(sheet, "verdict", diff_verdict_name(row->verdict));
    sheet_flag(sheet, "significant", amount->significant);
    sheet_number(sheet, "before_calls", knows_calls(row, DIFF_BEFORE),
                 saturating_round(row->calls[DIFF_BEFORE]));
    sheet_number(sheet, "after_calls", knows_calls(row, DIFF_AFTER),
                 saturating_round(row->calls[DIFF_AFTER]));
    sheet_number(sheet, "before_self_ns", timed, saturating_round(amount->before));
    sheet_number(sheet, "after_self_ns", timed, saturating_round(amount->after));
    sheet_number(sheet, "before_total_ns", timed, saturating_round(row->totals[DIFF_BEFORE]));
    sheet_number(sheet, "after_total_ns", timed, saturating_round(row->totals[DIFF_AFTER]));
    sheet_signed(sheet, "change_ns", timed, to_signed(amount->change));
    sheet_signed(sheet, "from_calls_ns", timed, to_signed(row->from_calls));
    sheet_signed(sheet, "from_cost_ns", timed, to_signed(amount->change - round(row->from_calls)));
    sheet_signed(sheet, "estimate_ns", timed, to_signed(amount->change));
    sheet_signed(sheet, "noise_ns", timed, to_signed(amount->noise));
    sheet_real(sheet, "growth", true, amount->growth);
    sheet_real(sheet, "growth_low", true, growth_limit(diff, amount, -1));
    sheet_real(sheet, "growth_high", true, growth_limit(diff, amount, 1));
    sheet_flag(sheet, "with_callees", row->with_callees);
    sheet_text(sheet, "compared_in", name_of(diff, row->compared_in));
    sheet_end_row(sheet);
}

static void write_side(struct json *json, const struct diff *diff, enum diff_side side)
{
    bool first = side == DIFF_BEFORE;
    const struct profile *profile = first ? diff->before : diff->after;
    json_begin_object(json, diff_side_name(side));
    json_string(json, "path", profile->trace->path);
    json_uint(json, "runs", diff->runs[side]);
    json_uint(json, "calls", profile->calls);
    json_uint_if(json, "total_ns", profile->has_times, profile->total);
    json_uint_if(json, "running_ns", diff->has_times,
                 saturating_round(first ? diff->whole.before : diff->whole.after));
    json_uint_if(json, "blocked_ns", diff->has_times && diff->has_waits,
                 saturating_round(first ? diff->blocked.before : diff->blocked.after));
    notices_json(json, profile->trace, profile);
    json_end_object(json);
}

void diff_write_sheet(const struct diff *diff, enum output_format format,
                      const struct diff_layout *layout, bool failed)
{
    struct sheet sheet;
    struct json *json = &sheet.json;
    sheet_begin(&sheet, format, "functions");
    write_row(&sheet, diff, &(struct diff_row){0});
    for (size_t i = 0; i < diff->row_count && (!layout->limit || i < layout->limit); i++)
        write_row(&sheet, diff, &diff->rows[i]);
    sheet_end(&sheet);
    if (format != FORMAT_JSON)
        return;
    json_string(json, "compared", diff->has_times ? "time" : "calls");
    json_string(json, "verdict", diff_verdict_name(diff->verdict));
    json_double(json, "growth", diff->whole.growth);
    json_double(json, "growth_low", growth_limit(diff, &diff->whole, -1));
    json_double(json, "growth_high", growth_limit(diff, &diff->whole, 1));
    json_double(json, "threshold", diff->has_spread || !diff->has_times ? NAN : diff->threshold);
    json_string(json, "per", name_of(diff, diff->per));
    json_uint_if(json, "per_calls", diff->per, saturating_round(diff->per_amount));
    json_uint_if(json, "per_ns", diff->per_amount && !diff->per,
                 saturating_round(diff->per_amount));
    json_double(json, "drift", diff->has_times ? 0 : NAN);
    json_bool(json, "failed", failed);
    write_side(json, diff, DIFF_BEFORE);
    write_side(json, diff, DIFF_AFTER);
    json_end_object(json);
}

static struct number_text format_amount(const struct diff *diff, double amount)
{
    return (diff->has_times ? format_duration : format_count)(saturating_round(fabs(amount)));
}

static void add_change(struct table *table, const struct diff *diff, double change)
{
    if (saturating_round(fabs(change)))
        table_format(table, "%c%s", change < 0 ? '-' : '+', format_amount(diff, change).text);
    else
        table_text(table, "0");
}

static void add_step(struct table *table, const char *before, const char *after, const char *mark)
{
    if (strcmp(before, after) == 0)
        table_format(table, "%s%s", after, mark);
    else
        table_format(table, "%s -> %s%s", before, after, mark);
}

static struct number_text format_calls(const struct diff_row *row, enum diff_side side)
{
    return knows_calls(row, side) ? format_count(saturating_round(row->calls[side]))
                                  : (struct number_text){"-"};
}

static bool knows_growth(const struct diff_row *row)
{
    return row->before && row->after && isfinite(row->amount.growth) && !row->compared_in;
}

struct number_text diff_format_growth(const struct diff_row *row)
{
    struct number_text growth = {"-"};
    if (knows_growth(row))
        snprintf(growth.text, sizeof growth.text, "%+.1f%%", 100 * row->amount.growth);
    return growth;
}

static void add_row(struct table *table, const struct diff *diff, const struct diff_row *row,
                    size_t width)
{
    const struct diff_change *amount = &row->amount;
    bool has_growth = knows_growth(row);
    table_text(table, diff_verdict_name(row->verdict));
    if (amount->significant)
        table_style(table, amount->change > 0 ? STYLE_RED : STYLE_GREEN);
    table_text(table, diff_format_growth(row).text);
    if (diff->has_spread)
        table_format(table, has_growth && amount->before > 0 ? "%+.1f%% to %+.1f%%" : "-",
                     100 * growth_limit(diff, amount, -1), 100 * growth_limit(diff, amount, 1));
    add_change(table, diff, amount->change);
    if (diff->has_times) {
        add_change(table, diff, row->from_calls);
        add_change(table, diff, amount->change - row->from_calls);
        add_step(table, format_amount(diff, amount->before).text,
                 format_amount(diff, amount->after).text,
                 row->with_callees || row->compared_in ? "^" : "");
    }
    add_step(table, format_calls(row, DIFF_BEFORE).text, format_calls(row, DIFF_AFTER).text, "");
    table_function(table, diff_row_trace(diff, row),
                   &(struct profile_function){.function = diff_row_function(row)}, width);
    table_location(table, diff_row_trace(diff, row), diff_row_function(row));
}

static void add_columns(struct table *table, const struct diff *diff)
{
    table_columns(table, "<Verdict", "Growth");
    if (diff->has_spread)
        table_column(table, "Interval", ALIGN_RIGHT);
    table_column(table, "Change", ALIGN_RIGHT);
    if (diff->has_times) {
        table_column(table, "By calls", ALIGN_RIGHT);
        table_column(table, "By cost", ALIGN_RIGHT);
        table_column(table, diff->has_waits ? "Running" : "Self", ALIGN_RIGHT);
    }
    table_columns(table, "Calls", "<Function", "<Location");
}

static void print_amount(FILE *out, const struct diff *diff, const char *what,
                         const struct diff_change *amount)
{
    fprintf(out, "%s %s -> %s", what, format_amount(diff, amount->before).text,
            format_amount(diff, amount->after).text);
    if (isfinite(amount->growth))
        fprintf(out, ", %+.1f%%", 100 * amount->growth);
    if (!isnan(growth_limit(diff, amount, 1)))
        fprintf(out, " (%d%% interval %+.1f%% to %+.1f%%)", DIFF_CONFIDENCE_PERCENT,
                100 * growth_limit(diff, amount, -1), 100 * growth_limit(diff, amount, 1));
    fputs(".\n", out);
}

static void print_basis(FILE *out, const struct diff *diff)
{
    if (diff->per) {
        SCOPED(free_pointer) char *name = diff_row_name(diff, diff->per);
        SCOPED(free_pointer) char *escaped = text_escape(name);
        uint64_t calls = saturating_round(diff->per_amount);
        fprintf(out, "Amounts are for %s call%s of %s; --per names another measure of work.\n",
                format_count(calls).text, plural(calls), escaped);
    } else if (diff->per_amount) {
        fprintf(out, "Amounts are for %s of recording; --per compares for equal work.\n",
                format_duration(saturating_round(diff->per_amount)).text);
    } else if (diff->before->trace->runs > 1 || diff->after->trace->runs > 1) {
        fputs("Amounts are means for one run.\n", out);
    }
    if (!diff->has_spread && diff->has_times)
        fprintf(out,
                "With one measurement of each, the threshold for a change is %g%% and %s. `record "
                "--runs 5` measures the noise instead.\n",
                100 * diff->threshold, format_duration(DIFF_LEAST_NS).text);
}

void diff_print_verdict(FILE *out, const struct diff *diff)
{
    static const char *const verdicts[] = {[DIFF_SAME] = "shows no clear change",
                                           [DIFF_SLOWER] = "is slower",
                                           [DIFF_FASTER] = "is faster",
                                           [DIFF_MORE_CALLS] = "makes more calls",
                                           [DIFF_FEWER_CALLS] = "makes fewer calls"};
    enum style style = !diff->whole.significant ? STYLE_BOLD
                       : diff->whole.change > 0 ? STYLE_RED
                                                : STYLE_GREEN;
    fprintf(out, "%sThe program %s%s: ", terminal_style(out, style), verdicts[diff->verdict],
            terminal_style(out, STYLE_PLAIN));
    print_amount(out, diff,
                 !diff->has_times  ? "calls"
                 : diff->has_waits ? "running time"
                                   : "time",
                 &diff->whole);
    if (diff->blocked.significant)
        print_amount(out, diff, "Its threads were blocked for", &diff->blocked);
    print_basis(out, diff);
}

void diff_print_text(const struct diff *diff, const struct diff_layout *layout)
{
    diff_print_verdict(stdout, diff);
    fputs("\nBefore: ", stdout);
    print_headline(stdout, diff->before);
    fputs("\nAfter:  ", stdout);
    print_headline(stdout, diff->after);
    fputs("\n\n", stdout);

    SCOPED(table_free) struct table table = {0};
    add_columns(&table, diff);
    size_t width = name_width(stdout, NUMBERS_WIDTH, layout->full_names), shown = 0, same = 0;
    bool moved = false;
    for (const struct diff_row *row = diff->rows; row < diff->rows + diff->row_count; row++) {
        if (row->verdict == DIFF_SAME && !layout->all) {
            same++;
        } else if (layout->limit ? shown < layout->limit
                                 : layout->all || row->amount.significant || shown < USUAL_ROWS) {
            add_row(&table, diff, row, width);
            moved |= row->with_callees || row->compared_in;
            shown++;
        }
    }
    if (shown)
        table_print(&table, stdout);
    else
        puts(diff->has_times ? "No change beyond noise in any one function."
                             : "No change in calls.");
    if (shown + same < diff->row_count)
        printf("... and %s more; --all with no --limit shows them\n",
               format_count(diff->row_count - shown - same).text);
    if (shown && same)
        printf("... and %s unchanged; --all shows them\n", format_count(same).text);
    if (moved)
        puts("^ Time moved between caller and callee, as by inlining, so the two are judged "
             "together, in the caller's row.");
}
