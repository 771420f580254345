#include "base/strings.h"

#include <ctype.h>
#include <limits.h>
#include <string.h>

#include "base/memory.h"

const char *after_prefix(const char *text, const char *prefix)
{
    size_t length = strlen(prefix);
    return strncmp(text, prefix, length) == 0 ? text + length : NULL;
}

bool has_suffix(const char *text, const char *suffix)
{
    size_t length = strlen(text), wanted = strlen(suffix);
    return length >= wanted && strcmp(text + length - wanted, suffix) == 0;
}

const char *skip_bom(const char *text)
{
    return after_prefix(text, "\xef\xbb\xbf") ?: text;
}

bool listed(const char *word, const char *list)
{
    size_t wanted = strlen(word);
    while (*list) {
        size_t length = strcspn(list, " ");
        if (length == wanted && memcmp(list, word, length) == 0)
            return true;
        list += length + (list[length] == ' ');
    }
    return false;
}

char *trimmed(const char *text, size_t size)
{
    while (size && isspace((unsigned char)text[size - 1]))
        size--;
    for (; size && isspace((unsigned char)*text); size--)
        text++;
    return xasprintf("%.*s", (int)size, text);
}

char *shell_word(const char *text)
{
    static const char plain[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789%+,-./:=@_";
    if (*text && !text[strspn(text, plain)])
        return xstrdup(text);
    char *word = xcalloc(strlen(text) + 1, strlen("'\\''")), *end = stpcpy(word, "'");
    for (; *text; text++)
        end = *text == '\'' ? stpcpy(end, "'\\''") : mempcpy(end, text, 1);
    *end = '\'';
    return word;
}

void string_append(char **text, const char *format, ...)
{
    SCOPED(free_pointer) char *before = *text;
    SCOPED(free_pointer) char *more = FORMATTED(format);
    *text = xasprintf("%s%s", before ? before : "", more);
}

FILE *string_stream(char **text, size_t *size)
{
    FILE *stream = open_memstream(text, size);
    if (!stream)
        out_of_memory();
    return stream;
}

unsigned edit_distance(const char *a, size_t a_size, const char *b, size_t b_size, unsigned most)
{
    if (a_size > b_size + most || b_size > a_size + most)
        return UINT_MAX;
    unsigned rows[3][LONGEST_WORD + 1];
    for (unsigned j = 0; j <= b_size; j++)
        rows[0][j] = j;
    for (unsigned i = 1; i <= a_size; i++) {
        unsigned *row = rows[i % 3], least = i;
        const unsigned *above = rows[(i + 2) % 3], *higher = rows[(i + 1) % 3];
        row[0] = i;
        for (unsigned j = 1; j <= b_size; j++) {
            unsigned gap = MIN(above[j], row[j - 1]) + 1;
            row[j] = MIN(gap, above[j - 1] + (a[i - 1] != b[j - 1]));
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                row[j] = MIN(row[j], higher[j - 2] + 1);
            least = MIN(least, row[j]);
        }
        if (least > most)
            return UINT_MAX;
    }
    unsigned distance = rows[a_size % 3][b_size];
    return distance <= most ? distance : UINT_MAX;
}
