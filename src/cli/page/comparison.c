
#include "analysis/walk/saturate.h"
#include "cli/page/parts.h"
#include "cli/text/diff_output.h"

static int sign_of(const struct diff_change *amount)
{
    return !amount->significant ? 0 : amount->change > 0 ? 1 : -1;
}

static void write_row(struct json *json, const struct diff_row *row,
                      struct page_functions *functions)
{
    json_begin_object(json, NULL);
    json_uint(json, "fn",
              row->after ? page_function_number(functions, row->after->function)
                         : index_get(&functions->before_numbers, row->before->function));
    json_string(json, "verdict", diff_verdict_name(row->verdict));
    json_double(json, "sign", sign_of(&row->amount));
    json_uint(json, "before", saturating_round(row->amount.before));
    json_uint(json, "after", saturating_round(row->amount.after));
    struct number_text growth = diff_format_growth(row);
    json_string(json, "change", strcmp(growth.text, "-") == 0 ? "" : growth.text);
    json_end_object(json);
}

void page_comparison_write(FILE *out, const struct diff *diff, struct page_functions *functions)
{
    struct page_json part, verdict;
    struct json *json = page_json_open(&part);
    diff_print_verdict(page_json_open(&verdict)->out, diff);
    SCOPED(free_pointer) char *text = page_json_close(&verdict);
    char *rest = text;
    json_begin_object(json, NULL);
    json_string(json, "verdict", strsep(&rest, "\n"));
    json_double(json, "sign", sign_of(&diff->whole));
    json_begin_array(json, "remarks");
    while (rest && *rest)
        json_string(json, NULL, strsep(&rest, "\n"));
    json_end_array(json);
    json_begin_array(json, "rows");
    for (size_t i = 0; i < diff->row_count; i++)
        write_row(json, &diff->rows[i], functions);
    json_end_array(json);
    json_end_object(json);
    page_json_write(out, "comparison", &part);
}
