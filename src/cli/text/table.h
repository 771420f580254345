// Text in aligned columns. Add the columns, then the cells row by row. Zero is an empty table.
#pragma once

#include <stdint.h>

#include "base/memory.h"
#include "base/pool.h"
#include "cli/usage/terminal.h"

enum alignment { ALIGN_RIGHT, ALIGN_LEFT };

struct table_column {
    const char *title;
    enum alignment alignment;
    size_t width;
};

struct table_cell {
    const char *text;
    uint32_t width;
    enum style style;
};

struct table {
    const char *indent; // before each line; may be NULL
    VECTOR(struct table_column) columns;
    VECTOR(struct table_cell) cells;
    struct pool strings;
};

// If every title is empty, the table has no heading.
void table_column(struct table *table, const char *title, enum alignment alignment);
// Adds several. A title that starts with '<' is aligned left.
#define table_columns(table, ...) \
    table_add_columns((table), (const char *const[]){__VA_ARGS__, NULL})
void table_add_columns(struct table *table, const char *const *titles);
// The text is copied and escaped.
void table_text(struct table *table, const char *text);
__attribute__((format(printf, 2, 3))) void table_format(struct table *table, const char *format,
                                                        ...);
void table_count(struct table *table, uint64_t count);
void table_duration(struct table *table, uint64_t ns);
// Styles the cell that was added last.
void table_style(struct table *table, enum style style);

void table_print(const struct table *table, FILE *out);
void table_free(struct table *table);
