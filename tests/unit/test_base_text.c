#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdlib.h>

#include <cmocka.h>

#include "base/json.h"
#include "base/memory.h"
#include "base/text.h"
#include "base/units.h"

struct parse_case {
    const char *text;
    uint64_t value;
};

static void check_parser(bool (*parse)(const char *, uint64_t *, struct error *),
                         const struct parse_case *good, const char *const *bad)
{
    struct error err = {0};
    uint64_t value;
    for (; good->text; good++) {
        assert_true(parse(good->text, &value, &err));
        assert_int_equal(value, good->value);
    }
    for (; *bad; bad++) {
        if (parse(*bad, &value, &err))
            fail_msg("'%s' was accepted", *bad);
        assert_int_equal(err.kind, ERR_USAGE);
    }
}

static void numbers_parse_exactly(void **state)
{
    (void)state;
    check_parser(parse_duration,
                 (struct parse_case[]){{"0", 0},
                                       {"7ns", 7},
                                       {"1.5us", 1500},
                                       {"2\u00b5s", 2000},
                                       {".1ms", 100000},
                                       {"1.000000001s", 1000000001},
                                       {"2m", 120000000000},
                                       {"3 h", 10800000000000},
                                       {0}},
                 (const char *[]){"", "5", "0.5", "ms", "-1s", "1e3s", "1.5.2s", "1ss", "0.1ns",
                                  "9999999999s", "18446744073709551616ns", NULL});
    check_parser(parse_size,
                 (struct parse_case[]){{"4096", 4096},
                                       {"12B", 12},
                                       {"64k", 65536},
                                       {"1.5M", 1572864},
                                       {"2GiB", 2147483648},
                                       {"1MB", 1048576},
                                       {0}},
                 (const char *[]){"", "M", "-1M", "1.5", "1X", "1KM", "1iB", "99999999T", NULL});
    check_parser(parse_count, (struct parse_case[]){{"0", 0}, {"010", 10}, {0}},
                 (const char *[]){"", "-1", "1.0", "1k", " 1", "99999999999999999999", NULL});

    struct error err;
    double percent;
    assert_true(parse_percent("2.5%", &percent, &err) && percent == 2.5);
    assert_true(parse_percent("40", &percent, &err) && percent == 40);
    assert_false(parse_percent("nan", &percent, &err) || parse_percent("-1%", &percent, &err));
}

static void numbers_keep_three_digits(void **state)
{
    (void)state;
    assert_string_equal(format_duration(999).text, "999 ns");
    assert_string_equal(format_duration(1000).text, "1.00 us");
    assert_string_equal(format_duration(9999).text, "10.0 us");
    assert_string_equal(format_duration(999999).text, "1.00 ms");
    assert_string_equal(format_duration(UINT64_MAX).text, "18446744074 s");
    assert_string_equal(format_size(1536).text, "1.50 KiB");
    assert_string_equal(format_count(999).text, "999");
    assert_string_equal(format_count(UINT64_MAX).text, "18,446,744,073,709,551,615");
    assert_string_equal(format_share(1, 0).text, "0.0%");
}

static void check_writer(void (*write)(FILE *, const char *), const char *text,
                         const char *expected)
{
    SCOPED(free_pointer) char *written = NULL;
    size_t size;
    FILE *out = open_memstream(&written, &size);
    write(out, text);
    fclose(out);
    assert_string_equal(written, expected);
}

static void write_escaped(FILE *out, const char *text)
{
    SCOPED(free_pointer) char *escaped = text_escape(text);
    fputs(escaped, out);
}

static void write_script(FILE *out, const char *text)
{
    struct json json = {out, .compact = true, .in_script = true};
    json_begin_array(&json, NULL);
    json_string(&json, NULL, text);
    json_double(&json, NULL, 1 / (double)!text);
    json_end_array(&json);
}

static void names_stay_text(void **state)
{
    (void)state;
    static const char hostile[] = "\033[2J\n\xff\xc0\x80\xed\xa0\x80\xc2\x9b\u00e9\xe2\x80";
    static const char spelled[] =
        "\\x1b[2J\\x0a\\xff\\xc0\\x80\\xed\\xa0\\x80\\u009b\u00e9\\xe2\\x80";
    check_writer(text_write, hostile, spelled);
    check_writer(write_escaped, hostile, spelled);
    check_writer(csv_write, "plain", "plain");
    check_writer(csv_write, "f(a, \"b\")", "\"f(a, \"\"b\"\")\"");
    check_writer(csv_write, " =cmd()", "\"' =cmd()\"");
    check_writer(xml_write, "<a b='&'>\1", "&lt;a b=&#39;&amp;&#39;&gt;\\x01");
    check_writer(write_script, "</script>\"\\\xff\u2028",
                 "[\"\\u003c/script>\\\"\\\\\\ufffd\\u2028\",null]\n");
}

static void width_counts_columns(void **state)
{
    (void)state;
    assert_int_equal(text_width("a\u65e5e\u0301"), 4);
    char plain[] = "abcdefghijkl";
    text_elide(plain, 9);
    assert_string_equal(plain, "abc...jkl");
    char wide[] = "\u65e5\u672c\u8a9e\u65e5\u672c\u8a9e";
    text_elide(wide, 9);
    assert_string_equal(wide, "\u65e5...\u8a9e");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(numbers_parse_exactly),
        cmocka_unit_test(numbers_keep_three_digits),
        cmocka_unit_test(names_stay_text),
        cmocka_unit_test(width_counts_columns),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
