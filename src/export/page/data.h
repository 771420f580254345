// How data travels in the page: as named parts, each deflated and in base64, so that no byte of a
// recording can be taken for markup. A part is JSON, or a column of LEB128 numbers.
// viewer/src/columns.js reads them. Write errors stay in the FILE.
#pragma once

#include "base/cursor.h"
#include "base/json.h"
#include "base/memory.h"

struct page_column {
    const char *name;
    bool steps; // holds each number as its distance from the one before, which packs times better
    uint64_t last;
    VECTOR(uint8_t) bytes;
};

static inline void page_column_add(struct page_column *column, uint64_t value)
{
    vector_reserve(&column->bytes, column->bytes.count + VARINT_MAX_SIZE);
    uint8_t *end = varint_put(column->bytes.items + column->bytes.count,
                              column->steps ? zigzag_encode(value - column->last) : value);
    column->bytes.count = (size_t)(end - column->bytes.items);
    column->last = value;
}

// Adds one value to each of an array of columns.
#define PAGE_ROW(columns, ...)                                                     \
    do {                                                                           \
        const uint64_t row_[] = {__VA_ARGS__};                                     \
        _Static_assert(COUNT_OF(row_) == COUNT_OF(columns), "a value per column"); \
        for (size_t at_ = 0; at_ < COUNT_OF(row_); at_++)                          \
            page_column_add(&(columns)[at_], row_[at_]);                           \
    } while (0)

// Writes columns and frees their bytes.
void page_columns_write(FILE *out, struct page_column *columns, size_t count);

// Collects a JSON part. It must not move between these two calls.
struct page_json {
    struct json json;
    char *text;
    size_t size;
};
struct json *page_json_open(struct page_json *part);
void page_json_write(FILE *out, const char *name, struct page_json *part);

// A string as the page shows it: escaped as for a terminal. NULL gives an empty one.
void page_text(struct json *json, const char *key, const char *text);
