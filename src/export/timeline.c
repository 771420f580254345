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
