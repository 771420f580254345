#include "cli/text/table.h"

#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "base/units.h"

enum { GUTTER = 2 };

void table_column(struct table *table, const char *title, enum alignment alignment)
{
    vector_push(&table->columns, (struct table_column){title, alignment, text_width(title)});
}

void table_add_columns(struct table *table, const char *const *titles)
{
    for (; *titles; titles++)
        table_column(table, *titles + (**titles == '<'),
                     **titles == '<' ? ALIGN_LEFT : ALIGN_RIGHT);
}

void table_text(struct table *table, const char *text)
{
    struct table_column *column = &table->columns.items[table->cells.count % table->columns.count];
    SCOPED(free_pointer)
    char *escaped = text_is_plain(text, strlen(text)) ? NULL : text_escape(text);
    struct table_cell cell = {.text = pool_string(&table->strings, escaped ? escaped : text)};
    cell.width = (uint32_t)text_width(cell.text);
    column->width = MAX(column->width, (size_t)cell.width);
    vector_push(&table->cells, cell);
}

void table_format(struct table *table, const char *format, ...)
{
    SCOPED(free_pointer) char *text = FORMATTED(format);
    table_text(table, text);
}

void table_count(struct table *table, uint64_t count)
{
    table_text(table, format_count(count).text);
}

void table_duration(struct table *table, uint64_t ns)
{
    table_text(table, format_duration(ns).text);
}

void table_style(struct table *table, enum style style)
{
    table->cells.items[table->cells.count - 1].style = style;
}

// Spaces are `owed` until text follows them, so no line ends in one.
static void print_cell(FILE *out, const struct table_column *column, struct table_cell cell,
                       size_t *owed)
{
    const char *text = cell.text;
    size_t padding = column->width - cell.width;
    if (*text) {
        *owed += column->alignment == ALIGN_RIGHT ? padding : 0;
        for (; *owed; --*owed)
            putc_unlocked(' ', out);
        if (cell.style)
            fprintf(out, "%s%s%s", terminal_style(out, cell.style), text,
                    terminal_style(out, STYLE_PLAIN));
        else
            fputs_unlocked(text, out);
    }
    if (column->width)
        *owed += GUTTER + (*text && column->alignment == ALIGN_RIGHT ? 0 : padding);
}

// The heading, if `cells` is NULL.
static void print_row(const struct table *table, const struct table_cell *cells, FILE *out)
{
    size_t owed = 0;
    fputs_unlocked(table->indent ? table->indent : "", out);
    for (size_t i = 0; i < table->columns.count; i++) {
        const struct table_column *column = &table->columns.items[i];
        print_cell(out, column,
                   cells ? cells[i]
                         : (struct table_cell){column->title, (uint32_t)text_width(column->title),
                                               STYLE_BOLD},
                   &owed);
    }
    putc_unlocked('\n', out);
}

void table_print(const struct table *table, FILE *out)
{
    size_t columns = table->columns.count;
    bool titled = false;
    for (size_t i = 0; i < columns; i++)
        titled |= *table->columns.items[i].title != '\0';
    if (titled)
        print_row(table, NULL, out);
    for (size_t at = 0; columns && at + columns <= table->cells.count; at += columns)
        print_row(table, &table->cells.items[at], out);
}

void table_free(struct table *table)
{
    pool_free(&table->strings);
    free(table->cells.items);
    free(table->columns.items);
    *table = (struct table){0};
}
