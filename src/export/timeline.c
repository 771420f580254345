#include "export/timeline.h"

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
