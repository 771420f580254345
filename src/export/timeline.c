#include "export/timeline.h"

#include <stdlib.h>

#include "base/text.h"

char *timeline_text(const void *bytes, size_t size)
{
    VECTOR(char) text = {0};
    vector_reserve(&text, size * strlen("\\x00") + 1);
    for (size_t at = 0; at < size;) {
        SCOPED(free_pointer) char *piece = xasprintf("%.*s", (int)(size - at), (char *)bytes + at);
        SCOPED(free_pointer) char *escaped = *piece ? text_escape(piece) : xstrdup("\\x00");
        text.count = (size_t)(stpcpy(text.items + text.count, escaped) - text.items);
        at += *piece ? strlen(piece) : 1;
    }
    return text.items;
}

char *timeline_quote(const char *escaped)
{
    char *quoted = xmalloc(2 * strlen(escaped) + sizeof "\"\"");
    char *at = PUT_LITERAL(quoted, "\"");
    for (; *escaped; *at++ = *escaped++)
        if (*escaped == '"' || *escaped == '\\')
            *at++ = '\\';
    *PUT_LITERAL(at, "\"") = '\0';
    return quoted;
}

char *put_decimal(char *at, uint64_t value)
{
    char digits[DECIMAL_MAX_SIZE];
    size_t first = sizeof digits;
    do
        digits[--first] = (char)('0' + value % 10);
    while (value /= 10);
    return mempcpy(at, digits + first, sizeof digits - first);
}
