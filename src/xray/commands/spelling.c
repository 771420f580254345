#include "xray/commands/spelling.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "base/base64.h"
#include "base/memory.h"
#include "base/text.h"
#include "symbols/names.h"

struct respelling {
    const char *rest;
    VECTOR(char) text;
    VECTOR(size_t) closures; // for each that is open, where its number goes
};

static bool skip(struct respelling *name, const char *prefix)
{
    bool found = strncmp(name->rest, prefix, strlen(prefix)) == 0;
    name->rest += found ? strlen(prefix) : 0;
    return found;
}

static void insert(struct respelling *name, size_t at, const char *text)
{
    size_t size = strlen(text);
    vector_reserve(&name->text, name->text.count + size + 1);
    memmove(name->text.items + at + size, name->text.items + at, name->text.count - at);
    memcpy(name->text.items + at, text, size); // NOLINT(bugprone-not-null-terminated-result)
    name->text.count += size;
}

// {lambda(int)#1} is 'lambda'(int), and {lambda(int)#2} is 'lambda0'(int).
static bool respell_closure(struct respelling *name)
{
    bool lambda = skip(name, "{lambda");
    if (lambda || skip(name, "{unnamed type")) {
        insert(name, name->text.count, lambda ? "'lambda'" : "'unnamed'");
        vector_push(&name->closures, name->text.count - 1);
        return true;
    }
    if (name->rest[0] != '#' || name->closures.count == 0)
        return false;
    char *end;
    unsigned long number = strtoul(name->rest + 1, &end, 10);
    if (*end != '}')
        return false;
    SCOPED(free_pointer) char *digits = number > 1 ? xasprintf("%lu", number - 2) : xstrdup("");
    insert(name, name->closures.items[--name->closures.count], digits);
    name->rest = end + 1;
    return true;
}

static bool respell_word(struct respelling *name)
{
    static const char *const words[][2] = {
        {"decltype(nullptr)", "std::nullptr_t"},
        {"operator< <", "operator<<"},
        {"operator<< <", "operator<<<"},
    };
    for (size_t i = 0; i < COUNT_OF(words); i++) {
        if (skip(name, words[i][0])) {
            insert(name, name->text.count, words[i][1]);
            return true;
        }
    }
    if (strncmp(name->rest, "auto:", 5) == 0 && isdigit((unsigned char)name->rest[5])) {
        insert(name, name->text.count, "auto");
        name->rest += 5 + strspn(name->rest + 5, "0123456789");
        return true;
    }
    bool closes = name->text.count && name->text.items[name->text.count - 1] == '>';
    return closes && strncmp(name->rest, " >", 2) == 0 && skip(name, " ");
}

char *xray_llvm_spelling(const char *name, const char *symbol)
{
    if (symbol[1] != 'Z' && symbol[1] != 'R')
        return xstrdup(symbol);
    struct respelling respelling = {.rest = name};
    const char *clone = strstr(name, " [clone .");
    while (*respelling.rest && respelling.rest != clone)
        if (!respell_closure(&respelling) && !respell_word(&respelling))
            vector_push(&respelling.text, *respelling.rest++);
    vector_push(&respelling.text, '\0');
    free(respelling.closures.items);
    const char *suffix = strchr(symbol, '.');
    if (!suffix || symbol_is_rust(symbol) || strncmp(name, "_Z", 2) == 0)
        return respelling.text.items;
    SCOPED(free_pointer) char *bare = respelling.text.items;
    return xasprintf("%s (%s)", bare, suffix);
}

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
