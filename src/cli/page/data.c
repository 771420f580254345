#include "cli/page/data.h"

#include <stdlib.h>
#include <xxhash.h>
#include <zlib.h>

#include "base/base64.h"
#include "base/strings.h"
#include "base/text.h"

enum { DEFLATE_LEVEL = 3 }; // higher levels take several times as long to save a few percent

static void write_part(FILE *out, const char *name, const void *bytes, size_t size)
{
    uLongf packed_size = compressBound(size);
    SCOPED(free_pointer) uint8_t *packed = xmalloc(packed_size);
    if (compress2(packed, &packed_size, bytes, size, DEFLATE_LEVEL) != Z_OK)
        out_of_memory(); // its only way to fail, given room for the bound
    fprintf(out, "<script type=\"text/plain\" data-part=\"%s\">", name);
    base64_write(out, packed, packed_size);
    fputs("</script>\n", out);
}

void page_columns_write(FILE *out, struct page_column *columns, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        write_part(out, columns[i].name, columns[i].bytes.items, columns[i].bytes.count);
        free(columns[i].bytes.items);
        columns[i] = (struct page_column){0};
    }
}

struct json *page_json_open(struct page_json *part)
{
    *part = (struct page_json){.json.compact = true};
    part->json.out = string_stream(&part->text, &part->size);
    return &part->json;
}

char *page_json_close(struct page_json *part)
{
    if (fclose(part->json.out) != 0)
        out_of_memory();
    return part->text;
}

void page_json_write(FILE *out, const char *name, struct page_json *part)
{
    SCOPED(free_pointer) char *text = page_json_close(part);
    write_part(out, name, text, part->size);
}

void page_text(struct json *json, const char *key, const char *text)
{
    SCOPED(free_pointer) char *escaped = text_escape(text ? text : "");
    json_string(json, key, escaped);
}

void page_texts(struct json *json, const char *key, char *const *texts, size_t count)
{
    json_begin_array(json, key);
    for (size_t i = 0; i < count; i++)
        page_text(json, NULL, texts[i]);
    json_end_array(json);
}

uint32_t page_strings_add(struct page_strings *strings, const char *line)
{
    uint32_t number =
        index_intern(&strings->by_hash, XXH3_64bits(line, strlen(line)), strings->count);
    if (number == strings->count) {
        bytes_append(&strings->text, line, strlen(line));
        bytes_append(&strings->text, "\n", 1);
        strings->count++;
    }
    return number;
}

void page_strings_write(FILE *out, const char *name, struct page_strings *strings)
{
    write_part(out, name, strings->text.data, strings->text.size);
    bytes_free(&strings->text);
    index_free(&strings->by_hash);
}
