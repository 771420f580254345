#include "runtime/xray/options.h"

#define ROW(group, name, key, type, fallback, meaning) \
    {GROUP_##group, TYPE_##type, #key, meaning, fallback},
const struct option_row option_rows[OPTIONS] = {XRAY_OPTIONS(ROW)};

const char *const mode_names[GROUPS] = {"", "xray-basic", "xray-fdr", "xray-profiling"};

static bool parse_flag(struct slice text, uint64_t *value)
{
    *value = slice_is(text, "1") || slice_is(text, "yes") || slice_is(text, "true");
    return *value || slice_is(text, "0") || slice_is(text, "no") || slice_is(text, "false");
}

// An empty number is 0. No option has a use for a negative one.
static bool parse_number(struct slice text, uint64_t *value)
{
    bool signed_ = text.size && (*text.start == '+' || *text.start == '-');
    *value = 0;
    for (size_t i = signed_; i < text.size; i++) {
        unsigned digit = (unsigned char)text.start[i] - '0';
        if (digit > 9 || *value > ((uint64_t)INT64_MAX - digit) / 10)
            return false;
        *value = *value * 10 + digit;
    }
    return !signed_ || (text.size > 1 && (*text.start == '+' || !*value));
}

static bool parse_mode(struct slice text, uint64_t *value)
{
    for (*value = 0; *value < GROUPS; ++*value)
        if (slice_is(text, mode_names[*value]))
            return true;
    return false;
}

static bool parse_value(struct options *options, enum option option, struct slice text)
{
    uint64_t *value = &options->values[option];
    switch (option_rows[option].type) {
    case TYPE_FLAG:
        return parse_flag(text, value);
    case TYPE_NUMBER:
        return parse_number(text, value);
    case TYPE_POSITIVE:
        return parse_number(text, value) && *value;
    case TYPE_PAGE:
        return parse_number(text, value) && !(*value & (*value - 1));
    case TYPE_MODE:
        return parse_mode(text, value);
    case TYPE_PREFIX:
        return slice_copy(options->prefix, sizeof options->prefix, text);
    }
    return false;
}

static void reset(struct options *options, enum option option)
{
    options->values[option] = option_rows[option].fallback;
    options->given[option] = false;
    if (option == OPTION_PREFIX)
        slice_copy(options->prefix, sizeof options->prefix, slice_of(DEFAULT_PREFIX, SIZE_MAX));
}

void options_reset(struct options *options, enum option_group group)
{
    for (enum option option = 0; option < OPTIONS; option++)
        if (option_rows[option].group == group)
            reset(options, option);
}

static void set(struct options *options, enum option_group group, struct slice key,
                struct slice value, const struct options_host *host)
{
    for (enum option option = 0; option < OPTIONS; option++) {
        if (option_rows[option].group != group || !slice_is(key, option_rows[option].key))
            continue;
        options->given[option] = parse_value(options, option, value);
        if (!options->given[option]) {
            reset(options, option);
            host->bad(&option_rows[option], value);
        }
        return;
    }
    if (slice_is(key, "include") || slice_is(key, "include_if_exists"))
        host->include(value, slice_is(key, "include"));
    else
        host->unknown(key);
}

void options_parse(struct options *options, enum option_group group, const char *text, size_t size,
                   const struct options_host *host)
{
    struct key_value pair;
    for (struct slice rest = slice_of(text, size); key_value_next(&rest, ':', &pair);) {
        if (pair.well_formed)
            set(options, group, pair.key, pair.value, host);
        else
            host->bad(NULL, pair.item);
    }
}
