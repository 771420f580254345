// How data travels in the page: as named parts, each deflated and in base64, so that no byte of a
// recording can be taken for markup. A part is JSON, lines of text, or a column of LEB128 numbers.
// viewer/src/columns.js reads them. Write errors stay in the FILE.
#pragma once

#include "base/bytes.h"
#include "base/cursor.h"
#include "base/index.h"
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

// For a column whose numbers may be unknown.
static inline uint64_t page_optional(bool known, uint64_t value)
{
    return known && value != UINT64_MAX ? value + 1 : 0;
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
// Returns what was written to its stream, which need not be JSON. The caller frees it.
char *page_json_close(struct page_json *part);
void page_json_write(FILE *out, const char *name, struct page_json *part);

// A string as the page shows it: escaped as for a terminal. NULL gives an empty one.
void page_text(struct json *json, const char *key, const char *text);
void page_texts(struct json *json, const char *key, char *const *texts, size_t count);

// Lines of text, each kept once. Zero is empty.
struct page_strings {
    struct bytes text;
    struct index by_hash;
    uint32_t count;
};
// Returns the number of the line, which must be escaped already.
uint32_t page_strings_add(struct page_strings *strings, const char *line);
// Writes them and frees them.
void page_strings_write(FILE *out, const char *name, struct page_strings *strings);
