#include "base/units.h"

#include <math.h>
#include <string.h>
#include <strings.h>

#include "format/compiler.h"

struct unit {
    const char *name;
    uint64_t scale;
};

// A decimal number, exactly: whole + fraction / divisor.
struct decimal {
    uint64_t whole, fraction, divisor;
    bool overflow;
};

static bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

// Returns what follows the number and any spaces, or NULL if `text` starts with no number.
static const char *read_decimal(const char *text, struct decimal *number)
{
    *number = (struct decimal){.divisor = 1};
    if (!is_digit(text[0]) && !(text[0] == '.' && is_digit(text[1])))
        return NULL;
    for (; is_digit(*text); text++) {
        number->overflow |= __builtin_mul_overflow(number->whole, 10, &number->whole);
        number->overflow |= __builtin_add_overflow(number->whole, *text - '0', &number->whole);
    }
    if (*text == '.') {
        for (text++; is_digit(*text); text++) {
            if (number->divisor <= UINT64_MAX / 100) {
                number->fraction = number->fraction * 10 + (uint64_t)(*text - '0');
                number->divisor *= 10;
            }
        }
    }
    return text + strspn(text, " ");
}

static bool scale_decimal(const char *text, const struct decimal *number, uint64_t scale,
                          uint64_t *value, struct error *err)
{
    unsigned __int128 part = (unsigned __int128)number->fraction * scale + number->divisor / 2;
    unsigned __int128 product = (unsigned __int128)number->whole * scale + part / number->divisor;
    if (number->overflow || product > INT64_MAX)
        return error_set(err, ERR_USAGE, "'%s' is too large", text);
    if (!product && number->fraction)
        return error_set(err, ERR_USAGE, "'%s' is too small", text);
    *value = (uint64_t)product;
    return true;
}

bool parse_count(const char *text, uint64_t *count, struct error *err)
{
    struct decimal number;
    if (text[strspn(text, "0123456789")] || !read_decimal(text, &number))
        return error_set(err, ERR_USAGE, "'%s' is not a whole number, such as 10", text);
    return scale_decimal(text, &number, 1, count, err);
}

bool parse_size(const char *text, uint64_t *bytes, struct error *err)
{
    static const char prefixes[] = "KMGT";
    struct decimal number;
    const char *unit = read_decimal(text, &number);
    uint64_t scale = 1;
    for (size_t i = 0; unit && scale == 1 && prefixes[i]; i++) {
        if (strncasecmp(unit, &prefixes[i], 1) == 0) {
            scale = (uint64_t)1 << 10 * (i + 1);
            unit += strcasecmp(unit + 1, "iB") == 0 ? 2 : 1;
        }
    }
    if (!unit || (*unit && strcasecmp(unit, "B") != 0) || (scale == 1 && number.fraction))
        return error_set(err, ERR_USAGE, "'%s' is not a size, such as 512K, 64M or 1.5G", text);
    return scale_decimal(text, &number, scale, bytes, err);
}

bool parse_duration(const char *text, uint64_t *ns, struct error *err)
{
    static const struct unit units[] = {
        {"ns", 1},          {"us", 1000},         {"\u00b5s", 1000},
        {"\u03bcs", 1000},  {"ms", 1000000},      {"s", 1000000000},
        {"m", 60000000000}, {"min", 60000000000}, {"h", 3600000000000},
    };
    struct decimal number;
    const char *unit = read_decimal(text, &number);
    if (unit && !*unit) {
        if (!number.whole && !number.fraction && !number.overflow)
            return scale_decimal(text, &number, 1, ns, err);
        return error_set(err, ERR_USAGE, "'%s' needs a unit: ns, us, ms, s, m or h, as in %sms",
                         text, text);
    }
    for (size_t i = 0; unit && i < COUNT_OF(units); i++)
        if (strcmp(unit, units[i].name) == 0)
            return scale_decimal(text, &number, units[i].scale, ns, err);
    return error_set(err, ERR_USAGE, "'%s' is not a duration, such as 250us, 10ms or 1.5s", text);
}

bool parse_percent(const char *text, double *percent, struct error *err)
{
    struct decimal number;
    const char *unit = read_decimal(text, &number);
    if (!unit || (*unit && strcmp(unit, "%") != 0))
        return error_set(err, ERR_USAGE, "'%s' is not a percentage, such as 5%% or 2.5%%", text);
    if (number.overflow)
        return error_set(err, ERR_USAGE, "'%s' is too large", text);
    *percent = (double)number.whole + (double)number.fraction / (double)number.divisor;
    return true;
}

static struct number_text format_whole(uint64_t value, bool grouped)
{
    char reversed[sizeof(struct number_text)];
    size_t length = 0;
    do {
        if (grouped && length % 4 == 3)
            reversed[length++] = ',';
        reversed[length++] = (char)('0' + value % 10);
    } while (value /= 10);
    struct number_text out = {""};
    for (size_t i = 0; i < length; i++)
        out.text[i] = reversed[length - 1 - i];
    return out;
}

struct number_text format_digits(uint64_t value)
{
    return format_whole(value, false);
}

struct number_text format_count(uint64_t count)
{
    return format_whole(count, true);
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
