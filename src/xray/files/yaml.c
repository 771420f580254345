#include "xray/files/yaml.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <strings.h>

#include "base/memory.h"

enum { DELETE = 0x7f };

static bool starts_with(const uint8_t *text, const uint8_t *end, const char *prefix)
{
    return (size_t)(end - text) >= strlen(prefix) && memcmp(text, prefix, strlen(prefix)) == 0;
}

static bool is_wide(const uint8_t *text, size_t size)
{
    return starts_with(text, text + size, "\xff\xfe") || starts_with(text, text + size, "\xfe\xff");
}

static bool detect_narrow(const uint8_t *text, const uint8_t *end)
{
    bool commented = false;
    if (starts_with(text, end, "\xef\xbb\xbf"))
        text += 3;
    while (text < end) {
        if (*text == '#' || starts_with(text, end, "%YAML")) {
            commented = true;
            while (text < end && *text != '\n' && *text != '\r')
                text++;
        } else if (starts_with(text, end, "---")) {
            text += 3;
        } else if (isspace(*text) || *text == '{' || *text == '"' || *text == '\'') {
            text++;
        } else {
            return starts_with(text, end, "header") || starts_with(text, end, "records");
        }
    }
    return commented; // they may run past what we were shown
}

bool xray_yaml_detect(const uint8_t *head, size_t size)
{
    if (!is_wide(head, size))
        return detect_narrow(head, head + size);
    SCOPED(free_pointer) uint8_t *narrow = xmalloc(size / 2);
    size_t low = head[0] == 0xfe;
    for (size_t i = 1; i < size / 2; i++)
        narrow[i - 1] = head[2 * i + low];
    return detect_narrow(narrow, narrow + size / 2 - 1);
}

// llvm-xray leaves DEL bare in quoted payloads, where YAML forbids it; this spells it \x7F. It also
// ends the text at any other forbidden byte: libyaml would fail there, but it decodes far ahead of
// its events, and so would lose the records before.
static size_t mend(uint8_t *text, size_t *size)
{
    size_t deletes = 0;
    for (size_t i = 0; i < *size; i++) {
        deletes += text[i] == DELETE;
        if (text[i] < ' ' && !strchr("\t\n\r", text[i] ? text[i] : ' '))
            *size = MAX(i, (size_t)1);
    }
    if (*size == 1 && text[0] != DELETE)
        return 1;
    size_t total = *size + 3 * deletes;
    for (size_t from = *size, to = total; to > from;) {
        if (text[--from] == DELETE) {
            to -= 4;
            memcpy(text + to, (const char[]){'\\', 'x', '7', 'F'}, 4);
        } else {
            text[--to] = text[from];
        }
    }
    return total;
}

static int read_more(void *context, unsigned char *buffer, size_t size, size_t *filled)
{
    struct yaml_input *in = context;
    ssize_t got = trace_pread(in->file, buffer, size / 4, in->offset, in->err);
    if (got < 0)
        return 0;
    size_t taken = (size_t)got;
    if (in->offset == 0)
        in->wide = is_wide(buffer, taken);
    *filled = in->wide ? taken : mend(buffer, &taken);
    in->offset += taken;
    return 1;
}

bool yaml_input_start(struct yaml_input *in)
{
    if (!yaml_parser_initialize(&in->parser))
        return error_set(in->err, ERR_IO, "out of memory");
    yaml_parser_set_input(&in->parser, read_more, in);
    do {
        if (!yaml_next(in))
            return false;
    } while (in->event.type == YAML_STREAM_START_EVENT ||
             in->event.type == YAML_DOCUMENT_START_EVENT);
    return true;
}

void yaml_input_free(struct yaml_input *in)
{
    yaml_event_delete(&in->event);
    yaml_parser_delete(&in->parser);
}

bool yaml_next(struct yaml_input *in)
{
    yaml_event_delete(&in->event);
    if (yaml_parser_parse(&in->parser, &in->event))
        return true;
    if (in->err->kind)
        return false;
    in->broken = true;
    const yaml_parser_t *parser = &in->parser;
    yaml_mark_t mark = parser->error == YAML_READER_ERROR ? parser->mark : parser->problem_mark;
    return error_set(in->err, ERR_DATA, "%s:%zu: bad YAML: %s", in->file->path, mark.line + 1,
                     parser->problem ? parser->problem : "out of memory");
}

bool yaml_fail(struct yaml_input *in, const char *format, ...)
{
    SCOPED(free_pointer) char *problem = FORMATTED(format);
    error_set(in->err, ERR_DATA, "%s:%zu: %s", in->file->path, in->event.start_mark.line + 1,
              problem);
    return false;
}

// The current event as the value of `key`, or NULL.
static const char *scalar_text(struct yaml_input *in, const char *key)
{
    if (in->event.type == YAML_SCALAR_EVENT)
        return (const char *)in->event.data.scalar.value;
    yaml_fail(in, "%s must be a single value", key);
    return NULL;
}

// Reads the current scalar from `text` to its end. It is decimal, or has a prefix as llvm-xray
// takes them: 0x, 0b, 0o or 0.
static bool parse_number(const struct yaml_input *in, const char *text, uint64_t *value)
{
    const yaml_char_t *stop = in->event.data.scalar.value + in->event.data.scalar.length;
    const char *digits = text + (text[0] == '+');
    int base = 0;
    if (digits[0] == '0' && (digits[1] == 'b' || digits[1] == 'o')) {
        base = digits[1] == 'b' ? 2 : 8;
        digits += 2;
    }
    char *end;
    errno = 0;
    *value = strtoull(digits, &end, base);
    return isdigit((unsigned char)digits[0]) && end == (const char *)stop && errno == 0;
}

// The machines that Fluoro runs on are little-endian.
static bool store(const struct yaml_key *key, void *member, uint64_t value)
{
    memcpy(member, &value, key->size);
    return true;
}

bool yaml_number(struct yaml_input *in, const struct yaml_key *key, void *member)
{
    const char *text = scalar_text(in, key->name);
    uint64_t value, most = key->most ? key->most : UINT64_MAX >> (64 - 8 * key->size);
    if (text && parse_number(in, text, &value) && value <= most)
        return store(key, member, value);
    return text && yaml_fail(in, "%s must be a whole number from 0 to %" PRIu64 ", not '%.40s'",
                             key->name, most, text);
}

bool yaml_id(struct yaml_input *in, const struct yaml_key *key, void *member)
{
    const char *text = scalar_text(in, key->name);
    bool negative = text && text[0] == '-'; // as ids from object 128 up are printed
    uint64_t value;
    if (text && parse_number(in, text + negative, &value) && value <= UINT32_MAX)
        return store(key, member, negative ? -value : value);
    return text && yaml_fail(in, "%s must be a function id, not '%.40s'", key->name, text);
}

bool yaml_flag(struct yaml_input *in, const struct yaml_key *key, void *member)
{
    static const char *const words[] = {"false", "true", "no", "yes", "off", "on", "n", "y"};
    const char *text = scalar_text(in, key->name);
    for (size_t i = 0; text && i < COUNT_OF(words); i++)
        if (strcasecmp(text, words[i]) == 0)
            return store(key, member, i % 2);
    return text && yaml_fail(in, "%s must be true or false, not '%.40s'", key->name, text);
}

// Looks the current scalar up in a table whose rows each start with a name, and whose last name is
// NULL. Returns the row's number, or -1.
static int look_up(struct yaml_input *in, const char *what, const void *rows, size_t row_size)
{
    const char *text = scalar_text(in, what), *name;
    if (!text)
        return -1;
#define NAME(row) (*(const char *const *)((const char *)rows + (row)*row_size))
    for (size_t i = 0; (name = NAME(i)); i++)
        if (text[0] == name[0] && strcmp(text, name) == 0)
            return (int)i;
    char list[256] = "";
    for (size_t i = 0, at = 0; NAME(i) && at < sizeof list; i++)
        at += (size_t)snprintf(list + at, sizeof list - at, "%s%s", i ? ", " : "", NAME(i));
    yaml_fail(in, "unknown %s '%.40s'; use one of %s", what, text, list);
    return -1;
}

bool yaml_choice(struct yaml_input *in, const struct yaml_key *key, void *member)
{
    int choice = look_up(in, key->name, (const void *)key->choices, sizeof *key->choices);
    return choice >= 0 && store(key, member, (uint64_t)choice);
}

bool yaml_bytes(struct yaml_input *in, const struct yaml_key *key, void *member)
{
    struct bytes *bytes = member;
    const char *text = scalar_text(in, key->name);
    if (!text)
        return false;
    bytes->size = 0;
    bytes_append(bytes, text, in->event.data.scalar.length + 1);
    bytes->size--;
    return true;
}

bool yaml_mapping(struct yaml_input *in, const char *what, const struct yaml_key *keys,
                  unsigned required, void *target)
{
    if (in->event.type != YAML_MAPPING_START_EVENT)
        return yaml_fail(in, "%s must be a mapping, with keys such as '%s'", what, keys->name);
    for (unsigned seen = 0; yaml_next(in);) {
        if (in->event.type == YAML_MAPPING_END_EVENT) {
            unsigned missing = required & ~(in->seen = seen);
            return !missing ||
                   yaml_fail(in, "%s lacks '%s'", what, keys[__builtin_ctz(missing)].name);
        }
        int number = look_up(in, "key", keys, sizeof *keys);
        if (number < 0)
            return false;
        const struct yaml_key *key = &keys[number];
        if (seen & 1U << number)
            return yaml_fail(in, "%s has '%s' twice", what, key->name);
        seen |= 1U << number;
        if (!yaml_next(in) || !key->read(in, key, (char *)target + key->offset))
            return false;
    }
    return false;
}

bool yaml_list(struct yaml_input *in, const char *what,
               bool (*item)(struct yaml_input *in, void *context), void *context)
{
    if (in->event.type == YAML_SCALAR_EVENT && in->event.data.scalar.length == 0)
        return true;
    if (in->event.type != YAML_SEQUENCE_START_EVENT)
        return yaml_fail(in, "%s must be a list", what);
    while (yaml_next(in)) {
        if (in->event.type == YAML_SEQUENCE_END_EVENT)
            return true;
        if (!item(in, context))
            return false;
    }
    return false;
}
