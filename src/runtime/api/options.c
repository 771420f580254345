#include "runtime/api/options.h"

#include "format/compiler.h"
#include "format/counter.h"
#include "runtime/os/say.h"
#include "runtime/os/text.h"

#define KIB UINT64_C(1024)
#define MIB (KIB * KIB)
#define GIB (KIB * MIB)
#define DEFAULT_OUTPUT "fluoro-%p.data"

enum { MOST_FRACTION = 1000000000 };

struct unit {
    const char *suffix;
    uint64_t factor;
};

static const struct unit counts[] = {{"", 1}, {0}};
static const struct unit sizes[] = {{"", 1},      {"B", 1},     {"K", KIB},   {"k", KIB},
                                    {"KiB", KIB}, {"M", MIB},   {"MiB", MIB}, {"m", MIB},
                                    {"G", GIB},   {"GiB", GIB}, {"g", GIB},   {0}};
static const struct unit durations[] = {
    {"ns", 1}, {"us", 1000}, {"ms", 1000000}, {"s", NS_PER_SECOND}, {"m", 60 * NS_PER_SECOND}, {0}};

static bool is_digit(char character)
{
    return character >= '0' && character <= '9';
}

// A decimal number, perhaps with a fraction, and then one of `units`.
static bool read_quantity(const char *text, const struct unit *units, uint64_t *result)
{
    uint64_t digits = 0, fraction = 1;
    bool point = false;
    if (!is_digit(*text))
        return false;
    for (; is_digit(*text) || (*text == '.' && !point && units != counts); text++) {
        if (*text == '.')
            point = true;
        else if (digits > UINT64_MAX / 10 - 1 || fraction == MOST_FRACTION)
            return false;
        else
            digits = digits * 10 + (uint64_t)(*text - '0'), fraction *= point ? 10 : 1;
    }
    while (units->suffix && !text_equal(text, units->suffix))
        units++;
    if (!units->suffix || digits / fraction >= INT64_MAX / units->factor)
        return false;
    *result = scale(digits, units->factor, fraction);
    return true;
}

static bool read_within(const char *text, const struct unit *units, uint64_t least, uint64_t most,
                        uint64_t *result)
{
    uint64_t value;
    if (!read_quantity(text, units, &value) || value < least || value > most)
        return false;
    *result = value;
    return true;
}

static bool set_mode(struct api_options *options, const char *value)
{
    static const char *const names[] = {"profile", "count", "trace", "flight"};
    for (size_t mode = 0; mode < COUNT_OF(names); mode++) {
        if (text_equal(value, names[mode])) {
            options->mode = (enum arena_mode)mode;
            return true;
        }
    }
    return false;
}

static bool set_output(struct api_options *options, const char *value)
{
    options->output[0] = '\0';
    text_append(options->output, sizeof options->output, value);
    return true;
}

static bool set_memory(struct api_options *options, const char *value)
{
    return read_within(value, sizes, 16 * KIB, 8 * GIB, &options->memory);
}

static bool set_depth(struct api_options *options, const char *value)
{
    return read_within(value, counts, 1, UINT32_MAX, &options->depth);
}

static bool set_min_time(struct api_options *options, const char *value)
{
    return read_within(value, text_equal(value, "0") ? counts : durations, 0, NS_PER_SECOND * 86400,
                       &options->min_time);
}

static const struct {
    const char *key;
    bool (*set)(struct api_options *, const char *value);
    const char *expected;
} rows[] = {
    {"mode", set_mode, "profile, count, trace or flight"},
    {"output", set_output, "a path"},
    {"memory", set_memory, "a size from 16K to 8G"},
    {"depth", set_depth, "a number above zero"},
    {"min-time", set_min_time, "a duration with its unit, such as 10us"},
};

static bool is_separator(char character)
{
    return character == ' ' || character == ',' || character == '\t' || character == '\n';
}

// Copies the next item without its quotes. Returns false if it is too long or a quote is left open.
static bool take_item(const char **text, char *item, size_t size)
{
    size_t length = 0;
    char quote = 0;
    for (; **text && (quote || !is_separator(**text)); ++*text) {
        if (quote ? **text == quote : **text == '"' || **text == '\'')
            quote ^= **text;
        else if (length++ < size - 1)
            item[length - 1] = **text;
    }
    item[MIN(length, size - 1)] = '\0';
    return !quote && length < size;
}

static bool apply(struct api_options *options, const char *item, const char *source)
{
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        const char *rest = text_after(item, rows[i].key);
        if (!rest || *rest != '=')
            continue;
        if (rows[i].set(options, rest + 1))
            return true;
        say_as_fluoro("%s: '%s' is wrong: %s takes %s", source, item, rows[i].key,
                      rows[i].expected);
        return false;
    }
    say_as_fluoro("%s: '%s' is no option: use mode=, output=, memory=, depth= or min-time=", source,
                  item);
    return false;
}

bool api_options_parse(struct api_options *options, const char *text, const char *source)
{
    static char item[PATH_MAX];
    bool good = true;
    options->mode = ARENA_PROFILE;
    options->memory = options->depth = options->min_time = 0;
    set_output(options, DEFAULT_OUTPUT);
    while (*text) {
        if (is_separator(*text)) {
            text++;
        } else if (take_item(&text, item, sizeof item)) {
            good &= apply(options, item, source);
        } else {
            say_as_fluoro("%s: '%.*s' is too long, or lacks its closing quote", source, 60, item);
            good = false;
        }
    }
    if (options->min_time && options->mode == ARENA_COUNT) {
        say_as_fluoro("%s: min-time needs a clock, which count mode does not read", source);
        options->min_time = 0;
        good = false;
    }
    if (!options->memory)
        options->memory = (options->mode == ARENA_FLIGHT ? 64 : 256) * MIB;
    return good;
}

static void describe(char *text, size_t size, const char *option, uint64_t value, const char *unit)
{
    if (!value)
        return;
    text_append(text, size, *text ? option : option + 1);
    text_append_number(text, size, value);
    text_append(text, size, unit);
}

void api_options_describe(const struct api_options *options, char *text, size_t size)
{
    bool whole = options->min_time % 1000 == 0;
    text[0] = '\0';
    describe(text, size, " --depth ", options->depth, "");
    describe(text, size, " --min-time ", options->min_time / (whole ? 1000 : 1),
             whole ? "us" : "ns");
    describe(text, size, " --memory ", options->memory / KIB, "K");
}
