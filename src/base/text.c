#include "base/text.h"

#include <locale.h>
#include <pthread.h>
#include <string.h>
#include <wchar.h>

#include "base/memory.h"

enum { LONGEST_ESCAPE = sizeof "\\u202e" };

size_t utf8_decode(const char *text, size_t size, uint32_t *code)
{
    static const uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
    const uint8_t *bytes = (const uint8_t *)text;
    *code = bytes[0];
    if (bytes[0] < 0x80)
        return 1;
    size_t length = 1 + (bytes[0] >= 0xc0) + (bytes[0] >= 0xe0) + (bytes[0] >= 0xf0);
    if (length == 1 || length > size || bytes[0] >= 0xf8)
        return 0;
    uint32_t value = bytes[0] & 0x7f >> length;
    for (size_t i = 1; i < length; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return 0;
        value = value << 6 | (bytes[i] & 0x3f);
    }
    if (value < smallest[length] || value > 0x10ffff || (value >= 0xd800 && value <= 0xdfff))
        return 0;
    *code = value;
    return length;
}

bool is_control_character(uint32_t code)
{
    return code < 0x20 || (code >= 0x7f && code <= 0x9f) || code == 0x200e || code == 0x200f ||
           (code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069) ||
           code == 0xfffe || code == 0xffff;
}

// The number of leading bytes that need no escape.
static size_t plain_length(const char *text, size_t size)
{
    size_t at = 0;
    while (at < size) {
        uint32_t code;
        size_t length = 1;
        if (text[at] < ' ' || text[at] > '~') {
            length = utf8_decode(text + at, size - at, &code);
            if (!length || is_control_character(code))
                break;
        }
        at += length;
    }
    return at;
}

// Spells out the character or stray byte that starts `text`, and returns its length there.
static size_t spell(const char *text, size_t size, char spelling[LONGEST_ESCAPE])
{
    uint32_t code;
    size_t length = MAX(utf8_decode(text, size, &code), (size_t)1);
    snprintf(spelling, LONGEST_ESCAPE, length == 1 ? "\\x%02x" : "\\u%04x", (uint16_t)code);
    return length;
}

void text_write_bytes(FILE *out, const void *bytes, size_t size)
{
    const char *text = bytes;
    for (size_t at = 0; at < size;) {
        size_t plain = plain_length(text + at, size - at);
        fwrite_unlocked(text + at, 1, plain, out);
        at += plain;
        if (at < size) {
            char spelling[LONGEST_ESCAPE];
            at += spell(text + at, size - at, spelling);
            fputs_unlocked(spelling, out);
        }
    }
}

void text_write(FILE *out, const char *text)
{
    text_write_bytes(out, text, strlen(text));
}

bool text_is_plain(const char *text, size_t size)
{
    return plain_length(text, size) == size;
}

char *text_escape(const char *text)
{
    size_t size = strlen(text);
    return text_is_plain(text, size) ? xstrdup(text) : text_escape_bytes(text, size);
}

char *text_escape_bytes(const void *bytes, size_t size)
{
    const char *text = bytes;
    char *escaped = xcalloc(size + 1, strlen("\\x00"));
    char *end = escaped;
    for (size_t at = 0; at < size;) {
        size_t plain = plain_length(text + at, size - at);
        end = mempcpy(end, text + at, plain);
        at += plain;
        if (at < size) {
            at += spell(text + at, size - at, end);
            end += strlen(end);
        }
    }
    return escaped;
}

static locale_t unicode_locale;

static void load_unicode_locale(void)
{
    unicode_locale = newlocale(LC_CTYPE_MASK, "C.UTF-8", (locale_t)0);
}

// Returns the columns of the character at `*text`, and steps over it.
static size_t take_character(const char **text)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    uint32_t code;
    size_t length = utf8_decode(*text, 4, &code); // the NUL ends a cut sequence
    *text += length ? length : 1;
    if (length < 2)
        return 1;
    pthread_once(&once, load_unicode_locale);
    locale_t previous = uselocale(unicode_locale);
    int width = wcwidth((wchar_t)code);
    uselocale(previous);
    return width < 0 ? 1 : (size_t)width;
}

size_t text_width(const char *escaped)
{
    size_t width = 0;
    while ((signed char)escaped[width] > 0)
        width++;
    for (escaped += width; *escaped;)
        width += take_character(&escaped);
    return width;
}

void text_elide(char *escaped, size_t width)
{
    static const char dots[3] = {'.', '.', '.'};
    size_t left = text_width(escaped);
    if (left <= width)
        return;
    size_t room = width - sizeof dots;
    size_t head_room = room / 2;
    size_t tail_room = room - head_room;
    size_t head = 0;
    const char *at = escaped;
    for (size_t used = 0; left > tail_room;) {
        size_t columns = take_character(&at);
        left -= columns;
        used += columns;
        if (used <= head_room)
            head = (size_t)(at - escaped);
    }
    memmove(escaped + head + sizeof dots, at, strlen(at) + 1);
    memcpy(escaped + head, dots, sizeof dots);
}

// Writes `text` escaped, with each of the `special` characters replaced.
static void write_replacing(FILE *out, const char *text, const char *special,
                            const char *const *replacements)
{
    while (*text) {
        size_t length = strcspn(text, special);
        text_write_bytes(out, text, length);
        text += length;
        if (*text)
            fputs_unlocked(replacements[strchr(special, *text++) - special], out);
    }
}

void csv_write(FILE *out, const char *text)
{
    const char *first = text + strspn(text, " ");
    bool formula = *first && strchr("=+-@", *first);
    const char *quote = formula || strpbrk(text, ",;\"") ? "\"" : "";
    fputs_unlocked(quote, out);
    if (formula)
        fputc_unlocked('\'', out);
    write_replacing(out, text, "\"", (const char *const[]){"\"\""});
    fputs_unlocked(quote, out);
}

void xml_write(FILE *out, const char *text)
{
    static const char *const entities[] = {"&amp;", "&lt;", "&gt;", "&quot;", "&#39;"};
    write_replacing(out, text, "&<>\"'", entities);
}

const char *path_base(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}
