#include "runtime/xray/options.h"

#define ROW(group, name, key, type, fallback, meaning) \
    {GROUP_##group, TYPE_##type, #key, meaning, fallback},
const struct option_row option_rows[OPTIONS] = {XRAY_OPTIONS(ROW)};

const char *const mode_names[GROUPS] = {"", "xray-basic", "xray-fdr", "xray-profiling"};

static bool is(struct span span, const char *word)
{
    for (size_t i = 0; i < span.size; i++)
        if (span.start[i] != word[i])
            return false;
    return !word[span.size];
}

static bool parse_flag(struct span text, uint64_t *value)
{
    *value = is(text, "1") || is(text, "yes") || is(text, "true");
    return *value || is(text, "0") || is(text, "no") || is(text, "false");
}

// An empty number is 0. No option has a use for a negative one.
static bool parse_number(struct span text, uint64_t *value)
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

static bool parse_mode(struct span text, uint64_t *value)
{
    for (*value = 0; *value < GROUPS; ++*value)
        if (is(text, mode_names[*value]))
            return true;
    return false;
}

static bool parse_prefix(struct options *options, struct span text)
{
    if (text.size >= sizeof options->prefix)
        return false;
    for (size_t i = 0; i < text.size; i++)
        options->prefix[i] = text.start[i];
    options->prefix[text.size] = '\0';
    return true;
}

static bool parse_value(struct options *options, enum option option, struct span text)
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
        return parse_prefix(options, text);
    }
    return false;
}

static void reset(struct options *options, enum option option)
{
    options->values[option] = option_rows[option].fallback;
    options->given[option] = false;
    if (option == OPTION_PREFIX)
        parse_prefix(options, (struct span){DEFAULT_PREFIX, sizeof DEFAULT_PREFIX - 1});
}

void options_reset(struct options *options, enum option_group group)
{
    for (enum option option = 0; option < OPTIONS; option++)
        if (option_rows[option].group == group)
            reset(options, option);
}

static void set(struct options *options, enum option_group group, struct span key,
                struct span value, const struct options_host *host)
{
    for (enum option option = 0; option < OPTIONS; option++) {
        if (option_rows[option].group != group || !is(key, option_rows[option].key))
            continue;
        options->given[option] = parse_value(options, option, value);
        if (!options->given[option]) {
            reset(options, option);
            host->bad(&option_rows[option], value);
        }
        return;
    }
    if (is(key, "include") || is(key, "include_if_exists"))
        host->include(value, is(key, "include"));
    else
        host->unknown(key);
}

static bool is_separator(char c)
{
    return c == ' ' || c == '\t' || c == '\n' || c == '\r' || c == ',' || c == ':';
}

static void skip(struct span *rest, size_t size)
{
    rest->start += size;
    rest->size -= size;
}

// Takes everything before `stop`, or before a separator unless it is `quoted`.
static struct span take(struct span *rest, char stop, bool quoted)
{
    struct span taken = {rest->start, 0};
    while (taken.size < rest->size && taken.start[taken.size] != stop &&
           (quoted || !is_separator(taken.start[taken.size])))
        taken.size++;
    skip(rest, taken.size);
    return taken;
}

// Fails on an open quote, and then takes one word, so that the items after it still count.
static bool take_value(struct span *rest, struct span *value)
{
    bool quoted = rest->size && (*rest->start == '"' || *rest->start == '\'');
    if (quoted) {
        struct span inside = {rest->start + 1, rest->size - 1};
        *value = take(&inside, *rest->start, true);
        if (inside.size) {
            skip(rest, value->size + 2);
            return true;
        }
    }
    *value = take(rest, '\0', false);
    return !quoted;
}

void options_parse(struct options *options, enum option_group group, const char *text, size_t size,
                   const struct options_host *host)
{
    struct span rest = {text, 0};
    while (rest.size < size && text[rest.size])
        rest.size++;
    while (rest.size) {
        if (is_separator(*rest.start)) {
            skip(&rest, 1);
            continue;
        }
        struct span key = take(&rest, '=', false), value;
        bool assigns = rest.size && *rest.start == '=';
        skip(&rest, assigns);
        if (assigns && take_value(&rest, &value) && key.size)
            set(options, group, key, value, host);
        else
            host->bad(NULL, (struct span){key.start, (size_t)(rest.start - key.start)});
    }
}
