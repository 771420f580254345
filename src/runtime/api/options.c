#include "runtime/api/options.h"

#include "format/compiler.h"
#include "format/counter.h"
#include "format/options.h"
#include "runtime/os/key_values.h"
#include "runtime/os/say.h"
#include "runtime/os/text.h"

#define DEFAULT_OUTPUT "fluoro-%p.data"

static bool read_within(const char *text, enum quantity kind, uint64_t least, uint64_t most,
                        uint64_t *result)
{
    uint64_t value;
    if (quantity_read(text, kind, &value) != QUANTITY_OK || value < least || value > most)
        return false;
    *result = value;
    return true;
}

static bool set_mode(struct api_options *options, const char *value)
{
    static const char *const names[] = {MODE_NAMES};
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
    return read_within(value, QUANTITY_SIZE, LEAST_MEMORY, MOST_MEMORY, &options->memory);
}

static bool set_depth(struct api_options *options, const char *value)
{
    return read_within(value, QUANTITY_COUNT, 1, UINT32_MAX, &options->depth);
}

static bool set_min_time(struct api_options *options, const char *value)
{
    return read_within(value, QUANTITY_DURATION, 0, NS_PER_SECOND * 86400, &options->min_time);
}

static const struct {
    const char *key;
    bool (*set)(struct api_options *, const char *value);
    const char *expected;
} rows[] = {
    {"mode", set_mode, "profile, count, trace or flight"},
    {"output", set_output, "a path"},
    {"memory", set_memory, "a size " MEMORY_RANGE},
    {"depth", set_depth, "a number above zero"},
    {"min-time", set_min_time, "a duration with its unit, such as 10us"},
};

static bool apply(struct api_options *options, const struct key_value *pair, const char *source)
{
    static char value[PATH_MAX];
    int shown = (int)MIN(pair->item.size, (size_t)100);
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        if (!slice_is(pair->key, rows[i].key))
            continue;
        if (pair->well_formed && slice_copy(value, sizeof value, pair->value) &&
            rows[i].set(options, value))
            return true;
        say_as_fluoro("%s: '%.*s' is wrong: %s= takes %s, with any quotes closed", source, shown,
                      pair->item.start, rows[i].key, rows[i].expected);
        return false;
    }
    say_as_fluoro("%s: '%.*s' is no option: use mode=, output=, memory=, depth= or min-time=",
                  source, shown, pair->item.start);
    return false;
}

bool api_options_parse(struct api_options *options, const char *text, const char *source)
{
    bool good = true;
    options->mode = ARENA_PROFILE;
    options->memory = options->depth = options->min_time = 0;
    set_output(options, DEFAULT_OUTPUT);
    struct key_value pair;
    for (struct slice rest = slice_of(text, SIZE_MAX); key_value_next(&rest, 0, &pair);)
        good &= apply(options, &pair, source);
    if (options->min_time && options->mode == ARENA_COUNT) {
        say_as_fluoro("%s: min-time needs a clock, which count mode does not read", source);
        options->min_time = 0;
        good = false;
    }
    if (!options->memory)
        options->memory = default_memory(options->mode == ARENA_FLIGHT);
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
    describe(text, size, " --memory ", options->memory >> 10, "K");
}
