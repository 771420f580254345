// The numbers in thrift_* calls are the field ids of parquet.thrift, in the struct that each
// function's comment names.
#include "export/parquet/file.h"

#include <xxhash.h>
#include <zstd.h>

#include "base/index.h"
#include "base/text.h"
#include "export/parquet/thrift.h"

enum { GROUP_ROWS = 1 << 17, GROUP_TEXT = 16 << 20, ZSTD_LEVEL = 1 };

// The values of parquet.thrift's enums.
enum { TYPE_INT64 = 2, TYPE_BYTE_ARRAY = 6 };
enum { CONVERTED_UTF8 = 0, CONVERTED_TIMESTAMP_MICROS = 10 };
enum { REPETITION_OPTIONAL = 1, CODEC_ZSTD = 6 };
enum { ENCODING_PLAIN = 0, ENCODING_RLE = 3, ENCODING_RLE_DICTIONARY = 8 };
enum { PAGE_DATA = 0, PAGE_DICTIONARY = 2 };

// A column's part of the open row group.
struct column {
    char *name;
    enum parquet_type type;
    uint8_t present[GROUP_ROWS / 8]; // a bit for each row that is not null
    VECTOR(int64_t) values;          // of those rows; for text, positions in the dictionary
    struct bytes dictionary;         // each text after its length
    struct index entries;            // by the hash of a text
    VECTOR(size_t) entry_at;
    bool last_present; // these two outlast the group, for parquet_repeat()
    int64_t last_value;
    char *last_text; // of the group before
};

struct parquet {
    FILE *out;
    uint64_t size;
    VECTOR(struct column) columns;
    size_t next_column;
    size_t rows, text_size; // in the open group
    uint64_t all_rows, group_count;
    struct bytes groups; // the footer's RowGroup structs
    struct bytes page, packed, header;
    ZSTD_CCtx *zstd;
};

static void put(struct parquet *file, const void *data, size_t size)
{
    fwrite(data, 1, size, file->out);
    file->size += size;
}

struct parquet *parquet_new(FILE *out)
{
    struct parquet *file = xcalloc(1, sizeof *file);
    file->out = out;
    if (!(file->zstd = ZSTD_createCCtx()))
        out_of_memory();
    put(file, "PAR1", 4);
    return file;
}

void parquet_add_column(struct parquet *file, const char *name, enum parquet_type type)
{
    assert(!file->all_rows && !file->rows && !file->next_column);
    vector_push(&file->columns, (struct column){.name = text_escape(name), .type = type});
}

// PageHeader, then the page. Returns what the two would take with no compression.
static uint64_t write_page(struct parquet *file, const struct bytes *page, unsigned kind,
                           size_t count, unsigned encoding)
{
    file->packed.size = file->header.size = 0;
    size_t room = ZSTD_compressBound(page->size);
    size_t size = ZSTD_compressCCtx(file->zstd, bytes_room(&file->packed, room), room, page->data,
                                    page->size, ZSTD_LEVEL);
    if (ZSTD_isError(size))
        out_of_memory();
    struct thrift header = {.out = &file->header};
    thrift_number(&header, 1, THRIFT_I32, kind);
    thrift_number(&header, 2, THRIFT_I32, page->size);
    thrift_number(&header, 3, THRIFT_I32, size);
    struct thrift details = thrift_struct(&header, kind == PAGE_DATA ? 5 : 7);
    thrift_number(&details, 1, THRIFT_I32, count);
    thrift_number(&details, 2, THRIFT_I32, encoding);
    if (kind == PAGE_DATA) {
        thrift_number(&details, 3, THRIFT_I32, ENCODING_RLE);
        thrift_number(&details, 4, THRIFT_I32, ENCODING_RLE);
    }
    thrift_end(&details);
    thrift_end(&header);
    put(file, file->header.data, file->header.size);
    put(file, file->packed.data, size);
    return file->header.size + page->size;
}

// The definition levels, after their size: one repeated run of 1, or else one bit-packed run.
static void encode_nulls(struct bytes *page, const struct column *column, size_t rows)
{
    bool all = column->values.count == rows;
    size_t bytes = (rows + 7) / 8;
    bytes_fixed(page, 0, 4);
    bytes_varint(page, all ? rows << 1 : bytes << 1 | 1);
    bytes_append(page, all ? (const uint8_t[]){1} : column->present, all ? 1 : bytes);
    uint32_t size = htole32((uint32_t)page->size - 4);
    memcpy(page->data, &size, 4);
}

// Positions in the dictionary are one bit-packed run, in whole bytes, which zstd packs best.
static void encode_values(struct bytes *page, const struct column *column)
{
    size_t count = column->values.count, entries = column->entry_at.count, width = 8, padding = 0;
    if (entries) {
        width = entries <= 1 << 8 ? 1 : entries <= 1 << 16 ? 2 : 3;
        padding = -count % 8;
        bytes_fixed(page, 8 * width, 1);
        bytes_varint(page, (count + padding) / 8 << 1 | 1);
    }
    uint8_t *out = bytes_room(page, (count + padding) * width + 8);
    for (size_t i = 0; i < count + padding; i++, out += width)
        memcpy(out, &(uint64_t){htole64(i < count ? (uint64_t)column->values.items[i] : 0)}, 8);
    page->size += (count + padding) * width;
}

// Statistics, by which an engine skips the groups that lie outside a range of numbers or times.
static void describe_values(struct thrift *statistics, const struct column *column, size_t rows)
{
    thrift_number(statistics, 3, THRIFT_I64, rows - column->values.count);
    if (column->type != PARQUET_TEXT && column->values.count) {
        int64_t least = INT64_MAX, most = INT64_MIN;
        for (size_t i = 0; i < column->values.count; i++) {
            least = MIN(least, column->values.items[i]);
            most = MAX(most, column->values.items[i]);
        }
        thrift_binary(statistics, 5, &(uint64_t){htole64((uint64_t)most)}, 8);
        thrift_binary(statistics, 6, &(uint64_t){htole64((uint64_t)least)}, 8);
    }
    thrift_end(statistics);
}

static unsigned physical_type(const struct column *column)
{
    return column->type == PARQUET_TEXT ? TYPE_BYTE_ARRAY : TYPE_INT64;
}

// Writes the pages, and adds ColumnChunk and ColumnMetaData to the footer. Returns the size
// unpacked.
static uint64_t write_column(struct parquet *file, const struct column *column)
{
    size_t entries = column->entry_at.count;
    uint64_t start = file->size, unpacked = 0;
    if (entries)
        unpacked = write_page(file, &column->dictionary, PAGE_DICTIONARY, entries, ENCODING_PLAIN);
    uint64_t data_at = file->size;
    file->page.size = 0;
    encode_nulls(&file->page, column, file->rows);
    encode_values(&file->page, column);
    unpacked += write_page(file, &file->page, PAGE_DATA, file->rows,
                           entries ? ENCODING_RLE_DICTIONARY : ENCODING_PLAIN);

    struct thrift chunk = {.out = &file->groups};
    thrift_number(&chunk, 2, THRIFT_I64, start);
    struct thrift meta = thrift_struct(&chunk, 3);
    thrift_number(&meta, 1, THRIFT_I32, physical_type(column));
    static const unsigned encodings[] = {ENCODING_PLAIN, ENCODING_RLE, ENCODING_RLE_DICTIONARY};
    thrift_list(&meta, 2, THRIFT_I32, 2 + !!entries);
    for (size_t i = 0; i < 2U + !!entries; i++)
        bytes_varint(meta.out, zigzag_encode(encodings[i]));
    thrift_list(&meta, 3, THRIFT_BINARY, 1);
    thrift_item(&meta, column->name, strlen(column->name));
    thrift_number(&meta, 4, THRIFT_I32, CODEC_ZSTD);
    thrift_number(&meta, 5, THRIFT_I64, file->rows);
    thrift_number(&meta, 6, THRIFT_I64, unpacked);
    thrift_number(&meta, 7, THRIFT_I64, file->size - start);
    thrift_number(&meta, 9, THRIFT_I64, data_at);
    if (entries)
        thrift_number(&meta, 11, THRIFT_I64, start);
    struct thrift statistics = thrift_struct(&meta, 12);
    describe_values(&statistics, column, file->rows);
    thrift_end(&meta);
    thrift_end(&chunk);
    return unpacked;
}

static void empty_column(struct column *column)
{
    if (column->type == PARQUET_TEXT && column->last_present) {
        struct cursor entry = cursor_make(column->dictionary.data, column->dictionary.size);
        entry.at = column->entry_at.items[column->last_value];
        int size = (int)cursor_u32(&entry);
        free(column->last_text);
        column->last_text = xasprintf("%.*s", size, (const char *)entry.base + entry.at);
    }
    memset(column->present, 0, sizeof column->present);
    column->values.count = column->entry_at.count = column->dictionary.size = 0;
    index_free(&column->entries);
}

// RowGroup.
static void write_group(struct parquet *file)
{
    struct thrift group = {.out = &file->groups};
    uint64_t unpacked = 0;
    thrift_list(&group, 1, THRIFT_STRUCT, file->columns.count);
    for (size_t i = 0; i < file->columns.count; i++) {
        unpacked += write_column(file, &file->columns.items[i]);
        empty_column(&file->columns.items[i]);
    }
    thrift_number(&group, 2, THRIFT_I64, unpacked);
    thrift_number(&group, 3, THRIFT_I64, file->rows);
    thrift_end(&group);
    file->all_rows += file->rows;
    file->group_count++;
    file->rows = file->text_size = 0;
}

static void add_value(struct parquet *file, bool present, int64_t value)
{
    struct column *column = &file->columns.items[file->next_column];
    column->last_present = present;
    column->last_value = value;
    if (present) {
        column->present[file->rows / 8] |= 1U << file->rows % 8;
        vector_push(&column->values, value);
    }
    if (++file->next_column < file->columns.count)
        return;
    file->next_column = 0;
    if (++file->rows == GROUP_ROWS || file->text_size >= GROUP_TEXT)
        write_group(file);
}

void parquet_integer(struct parquet *file, int64_t value)
{
    assert(file->columns.items[file->next_column].type != PARQUET_TEXT);
    add_value(file, true, value);
}

void parquet_null(struct parquet *file)
{
    add_value(file, false, 0);
}

// The text's position in the dictionary. Texts whose hashes collide take the keys that follow.
static uint32_t intern(struct parquet *file, struct column *column, const char *text)
{
    uint32_t size = (uint32_t)strlen(text), stored_size = htole32(size), entry;
    for (uint64_t key = XXH3_64bits(text, size);
         (entry = index_intern(&column->entries, key, column->entry_at.count)) <
         column->entry_at.count;
         key++) {
        const uint8_t *stored = column->dictionary.data + column->entry_at.items[entry];
        if (memcmp(stored, &stored_size, 4) == 0 && memcmp(stored + 4, text, size) == 0)
            return entry;
    }
    vector_push(&column->entry_at, column->dictionary.size);
    bytes_fixed(&column->dictionary, size, 4);
    bytes_append(&column->dictionary, text, size);
    file->text_size += size;
    return entry;
}

void parquet_text(struct parquet *file, const char *text)
{
    struct column *column = &file->columns.items[file->next_column];
    assert(column->type == PARQUET_TEXT);
    SCOPED(free_pointer)
    char *escaped = text && !text_is_plain(text, strlen(text)) ? text_escape(text) : NULL;
    add_value(file, text, text ? intern(file, column, escaped ? escaped : text) : 0);
}

void parquet_repeat(struct parquet *file)
{
    const struct column *column = &file->columns.items[file->next_column];
    if (column->type == PARQUET_TEXT && column->last_present && !file->rows)
        parquet_text(file, column->last_text);
    else
        add_value(file, column->last_present, column->last_value);
}

// A list of SchemaElement: the root, then the columns.
static void describe_schema(struct thrift *footer, const struct parquet *file)
{
    thrift_list(footer, 2, THRIFT_STRUCT, file->columns.count + 1);
    struct thrift root = {.out = footer->out};
    thrift_binary(&root, 4, "fluoro", strlen("fluoro"));
    thrift_number(&root, 5, THRIFT_I32, file->columns.count);
    thrift_end(&root);
    for (size_t i = 0; i < file->columns.count; i++) {
        const struct column *column = &file->columns.items[i];
        struct thrift element = {.out = footer->out};
        thrift_number(&element, 1, THRIFT_I32, physical_type(column));
        thrift_number(&element, 3, THRIFT_I32, REPETITION_OPTIONAL);
        thrift_binary(&element, 4, column->name, strlen(column->name));
        if (column->type != PARQUET_INTEGER)
            thrift_number(&element, 6, THRIFT_I32,
                          column->type == PARQUET_TEXT ? CONVERTED_UTF8
                                                       : CONVERTED_TIMESTAMP_MICROS);
        thrift_end(&element);
    }
}

// FileMetaData.
void parquet_finish(struct parquet *file)
{
    assert(!file->next_column);
    if (file->rows)
        write_group(file);
    SCOPED(bytes_free) struct bytes bytes = {0};
    struct thrift footer = {.out = &bytes};
    thrift_number(&footer, 1, THRIFT_I32, 1);
    describe_schema(&footer, file);
    thrift_number(&footer, 3, THRIFT_I64, file->all_rows);
    thrift_list(&footer, 4, THRIFT_STRUCT, file->group_count);
    bytes_append(&bytes, file->groups.data, file->groups.size);
    thrift_binary(&footer, 6, "fluoro", strlen("fluoro"));
    // Readers trust the statistics only of columns that declare the order of their type.
    thrift_list(&footer, 7, THRIFT_STRUCT, file->columns.count);
    for (size_t i = 0; i < file->columns.count; i++) {
        struct thrift order = {.out = &bytes}, by_type = thrift_struct(&order, 1);
        thrift_end(&by_type);
        thrift_end(&order);
    }
    thrift_end(&footer);
    bytes_fixed(&bytes, bytes.size, 4);
    put(file, bytes.data, bytes.size);
    put(file, "PAR1", 4);
}

void parquet_free(struct parquet **address)
{
    struct parquet *file = *address;
    if (!file)
        return;
    for (size_t i = 0; i < file->columns.count; i++) {
        struct column *column = &file->columns.items[i];
        free(column->name);
        free(column->values.items);
        free(column->entry_at.items);
        free(column->last_text);
        bytes_free(&column->dictionary);
        index_free(&column->entries);
    }
    free(file->columns.items);
    bytes_free(&file->groups);
    bytes_free(&file->page);
    bytes_free(&file->packed);
    bytes_free(&file->header);
    ZSTD_freeCCtx(file->zstd);
    free(file);
    *address = NULL;
}
