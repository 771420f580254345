#include "base/units.h"

#include <math.h>
#include <string.h>

#include "format/compiler.h"
#include "format/options.h"

struct unit {
    const char *name;
    uint64_t scale;
};

// `wanted` says what the text should have been.
static bool parse(const char *text, enum quantity kind, const char *wanted, uint64_t *value,
                  struct error *err)
{
    enum quantity_result result = quantity_read(text, kind, value);
    if (result == QUANTITY_MALFORMED)
        return error_set(err, ERR_USAGE, "'%s' is not %s", text, wanted);
    if (result == QUANTITY_NO_UNIT)
        return error_set(err, ERR_USAGE, "'%s' needs a unit: ns, us, ms, s, m or h, as in %sms",
                         text, text);
    return result == QUANTITY_OK || error_set(err, ERR_USAGE, "'%s' is too %s", text,
                                              result == QUANTITY_TOO_LARGE ? "large" : "small");
}

bool parse_count(const char *text, uint64_t *count, struct error *err)
{
    return parse(text, QUANTITY_COUNT, "a whole number, such as 10", count, err);
}

bool parse_size(const char *text, uint64_t *bytes, struct error *err)
{
    return parse(text, QUANTITY_SIZE, "a size, such as 512K, 64M or 1.5G", bytes, err);
}

bool parse_duration(const char *text, uint64_t *ns, struct error *err)
{
    return parse(text, QUANTITY_DURATION, "a duration, such as 250us, 10ms or 1.5s", ns, err);
}

bool parse_percent(const char *text, double *percent, struct error *err)
{
    struct decimal number;
    const char *unit = decimal_read(text, &number);
    if (!unit || (*unit && strcmp(unit, "%") != 0))
        return error_set(err, ERR_USAGE, "'%s' is not a percentage, such as 5%% or 2.5%%", text);
    if (number.overflow)
        return error_set(err, ERR_USAGE, "'%s' is too large", text);
    *percent = (double)number.whole + (double)number.fraction / (double)number.divisor;
    return true;
}

char *put_decimal(char *at, uint64_t value)
{
    char *end = at + 1;
    for (uint64_t power = 10; end < at + DECIMAL_MAX_SIZE && value >= power; power *= 10)
        end++;
    for (char *digit = end; digit > at; value /= 10)
        *--digit = (char)('0' + value % 10);
    return end;
}

struct number_text format_digits(uint64_t value)
{
    struct number_text out = {""};
    put_decimal(out.text, value);
    return out;
}

struct number_text format_count(uint64_t count)
{
    struct number_text digits = format_digits(count), out = {""};
    char *end = out.text;
    for (size_t i = 0, length = strlen(digits.text); i < length; i++) {
        if (i && (length - i) % 3 == 0)
            *end++ = ',';
        *end++ = digits.text[i];
    }
    return out;
}

// `digits` with a point before its last `decimals`, then `suffix`. Large tables call this millions
// of times, which is too often for printf.
static struct number_text format_fixed(uint64_t digits, size_t decimals, const char *suffix)
{
    static const uint64_t divisors[] = {1, 10, 100};
    struct number_text out = format_digits(digits / divisors[decimals]);
    char *end = out.text + strlen(out.text);
    if (decimals)
        *end++ = '.';
    while (decimals--)
        *end++ = (char)('0' + digits / divisors[decimals] % 10);
    memcpy(end, suffix, strlen(suffix) + 1);
    return out;
}

// Three significant digits, in the first unit that needs no more. The smallest has no fractions.
static struct number_text format_scaled(uint64_t value, const struct unit *units, size_t count)
{
    size_t unit = 0;
    while (unit + 1 < count && (double)value >= 999.5 * (double)units[unit].scale)
        unit++;
    double scaled = (double)value / (double)units[unit].scale;
    size_t decimals = 0;
    for (; unit && decimals < 2 && scaled < 99.95; decimals++)
        scaled *= 10;
    return format_fixed((uint64_t)llround(scaled), decimals, units[unit].name);
}

struct number_text format_size(uint64_t bytes)
{
    static const struct unit units[] = {
        {" B", 1},         {" KiB", 1 << 10},           {" MiB", 1 << 20},
        {" GiB", 1 << 30}, {" TiB", (uint64_t)1 << 40},
    };
    return format_scaled(bytes, units, COUNT_OF(units));
}

struct number_text format_duration(uint64_t ns)
{
    static const struct unit units[] = {
        {" ns", 1}, {" us", 1000}, {" ms", 1000000}, {" s", 1000000000}};
    return format_scaled(ns, units, COUNT_OF(units));
}

struct number_text format_share(double part, double whole)
{
    double permille = whole > 0 ? 1000 * part / whole : 0;
    return format_fixed((uint64_t)llround(fmin(fmax(permille, 0), 1e18)), 1, "%");
}
