#include "xray/commands/yaml_scalar.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "base/base64.h"
#include "base/text.h"
#include "format/compiler.h"

// Whether a YAML reader would take bare text for a number, a truth value or nothing.
static bool looks_typed(const char *bytes, size_t size)
{
    static const char *const words[] = {"null", "Null",  "NULL",  "true",  "True",
                                        "TRUE", "false", "False", "FALSE", ".nan",
                                        ".NaN", ".NAN",  ".inf",  ".Inf",  ".INF"};
    char text[512];
    if (size >= sizeof text)
        return false;
    memcpy(text, bytes, size);
    text[size] = '\0';
    for (size_t i = 0; i < COUNT_OF(words); i++)
        if (strcmp(text, words[i]) == 0)
            return true;
    if (text[0] == '0' && (text[1] == 'x' || text[1] == 'o'))
        return size > 2 &&
               strspn(text + 2, text[1] == 'o' ? "01234567" : "0123456789abcdefABCDEF") == size - 2;
    if (strspn(text, "0123456789.eE-") < size)
        return false;
    char *end;
    (void)strtod(text, &end);
    return end == text + size;
}

enum quoting { QUOTE_NONE, QUOTE_SINGLE, QUOTE_DOUBLE, QUOTE_BINARY };

// A comma needs quotes too, for it would end the value; llvm-xray leaves it bare.
static enum quoting quoting_of(const char *text, size_t size)
{
    enum quoting quoting = QUOTE_NONE;
    for (size_t at = 0, length; at < size; at += length) {
        uint32_t code;
        length = utf8_decode(text + at, size - at, &code);
        if (length == 0)
            return QUOTE_BINARY;
        if (code >= 0x7f || (code < ' ' && code != '\t'))
            quoting = QUOTE_DOUBLE;
        else if (!quoting && !isalnum((int)code) && !strchr("_-^. \t", (int)code))
            quoting = QUOTE_SINGLE;
    }
    if (!quoting && (size == 0 || strchr("- \t", text[0]) || strchr(" \t", text[size - 1]) ||
                     looks_typed(text, size)))
        return QUOTE_SINGLE;
    return quoting;
}

static void write_escaped(FILE *out, const char *text, size_t length, uint32_t code)
{
    static const struct {
        uint32_t code;
        char letter;
    } escapes[] = {{0, '0'},     {'\a', 'a'}, {'\b', 'b'}, {'\t', 't'},   {'\n', 'n'},
                   {'\v', 'v'},  {'\f', 'f'}, {'\r', 'r'}, {0x1b, 'e'},   {'"', '"'},
                   {'\\', '\\'}, {0x85, 'N'}, {0xa0, '_'}, {0x2028, 'L'}, {0x2029, 'P'}};
    for (size_t i = 0; i < COUNT_OF(escapes); i++) {
        if (escapes[i].code == code) {
            fprintf(out, "\\%c", escapes[i].letter);
            return;
        }
    }
    if (is_control_character(code) || code == 0xfeff || code == 0xfffe || code == 0xffff)
        fprintf(out, code <= 0xff ? "\\x%02X" : "\\u%04X", code);
    else
        fwrite_unlocked(text, 1, length, out);
}

void xray_yaml_write(FILE *out, const void *bytes, size_t size)
{
    const char *text = bytes;
    enum quoting quoting = quoting_of(text, size);
    static const char *const quotes[] = {"", "'", "\"", "\""};
    if (quoting == QUOTE_BINARY)
        fputs_unlocked("!!binary ", out);
    fputs_unlocked(quotes[quoting], out);
    if (quoting == QUOTE_BINARY)
        base64_write(out, text, size);
    for (size_t at = 0, length = 1; at < size && quoting != QUOTE_BINARY; at += length) {
        if (quoting == QUOTE_DOUBLE) {
            uint32_t code;
            length = utf8_decode(text + at, size - at, &code);
            write_escaped(out, text + at, length, code);
            continue;
        }
        if (text[at] == '\'')
            fputc_unlocked('\'', out);
        fputc_unlocked(text[at], out);
    }
    fputs_unlocked(quotes[quoting], out);
}
