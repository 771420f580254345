// The text of XRAY_OPTIONS and its three siblings. The parser belongs to the runtime, which is
// never sanitized, so it is compiled in here.
#include "fuzz.h"

#define options_parse xray_options_parse // the command line has a parser of that name too
#include "runtime/os/key_values.c"       // NOLINT(bugprone-suspicious-include)
#include "runtime/xray/options.c"        // NOLINT(bugprone-suspicious-include)

static struct slice input;

static void check_span(struct slice span)
{
    REQUIRE(span.start >= input.start && span.start + span.size <= input.start + input.size);
    REQUIRE(!memchr(span.start, '\0', span.size));
}

static void on_bad(const struct option_row *row, struct slice text)
{
    REQUIRE(row || text.size);
    check_span(text);
}

static void on_include(struct slice path, bool required)
{
    (void)required;
    check_span(path);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const struct options_host host = {on_bad, check_span, on_include};
    static struct options options;
    input = (struct slice){(const char *)data, size};
    for (enum option_group group = 0; group < GROUPS; group++) {
        options_reset(&options, group);
        options_parse(&options, group, input.start, size, &host);
    }
    for (enum option option = 0; option < OPTIONS; option++) {
        const struct option_row *row = &option_rows[option];
        uint64_t value = options.values[option];
        REQUIRE(options.given[option] || value == row->fallback);
        REQUIRE(value <= (row->type == TYPE_FLAG ? 1 : INT64_MAX));
        REQUIRE(value || row->type != TYPE_POSITIVE);
    }
    REQUIRE(options.values[OPTION_MODE] < GROUPS);
    REQUIRE(memchr(options.prefix, '\0', sizeof options.prefix));
    return 0;
}
