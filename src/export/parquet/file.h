// Writes one Parquet file with a flat schema, row by row.
//
// Every column may hold nulls. A row group has one page for each column, compressed with zstd, and
// text goes through a dictionary. Memory is bounded by one row group, and the footer's few dozen
// bytes for each column of each group. Write errors stay in the FILE.
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

enum parquet_type {
    PARQUET_INTEGER, // signed, of 64 bits
    PARQUET_TIME,    // microseconds since 1970, in UTC
    PARQUET_TEXT,
};

struct parquet;

struct parquet *parquet_new(FILE *out);
// All columns come before the first row.
void parquet_add_column(struct parquet *file, const char *name, enum parquet_type type);

// Each gives the value of the next column. The last column's value ends the row.
void parquet_integer(struct parquet *file, int64_t value);
// NULL is a null. Control characters and stray bytes are escaped, as in base/text.h.
void parquet_text(struct parquet *file, const char *text);
void parquet_null(struct parquet *file);
// The value that the column has in the row before, which must exist.
void parquet_repeat(struct parquet *file);

// Writes the last rows and the footer.
void parquet_finish(struct parquet *file);
// Takes the pointer's address, for SCOPED. NULL is fine.
void parquet_free(struct parquet **address);
