// What `fluoro record` and FLUORO_OPTIONS must agree on: the modes' names, the limits, and how
// counts, sizes and durations are written. The runtime uses this too, so it calls no library.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// In the order of enum arena_mode and enum trace_mode.
#define MODE_NAMES "profile", "count", "trace", "flight"

#define LEAST_MEMORY (UINT64_C(16) << 10)
#define MOST_MEMORY (UINT64_C(8) << 30)
#define MEMORY_RANGE "between 16K and 8G"

// The memory for one process's buffers, unless the user gives another size.
// The rings or queues of all of a recording's processes share this many times one's memory.
enum { SHARED_LIMIT = 5 };

static inline uint64_t default_memory(bool flight)
{
    return (uint64_t)(flight ? 64 : 256) << 20;
}

enum quantity { QUANTITY_COUNT, QUANTITY_SIZE, QUANTITY_DURATION };
enum quantity_result {
    QUANTITY_OK,
    QUANTITY_MALFORMED,
    QUANTITY_NO_UNIT,
    QUANTITY_TOO_LARGE,
    QUANTITY_TOO_SMALL, // above zero, but less than half of the smallest unit
};

// A decimal number, exactly: whole + fraction / divisor.
struct decimal {
    uint64_t whole, fraction, divisor;
    bool overflow;
};

static inline bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

// Returns what follows the number, or NULL if `text` starts with no number.
static inline const char *decimal_read(const char *text, struct decimal *number)
{
    *number = (struct decimal){.divisor = 1};
    if (!is_digit(text[0]) && !(text[0] == '.' && is_digit(text[1])))
        return NULL;
    for (; is_digit(*text); text++) {
        number->overflow |= __builtin_mul_overflow(number->whole, 10, &number->whole);
        number->overflow |= __builtin_add_overflow(number->whole, *text - '0', &number->whole);
    }
    for (text += *text == '.'; is_digit(*text); text++) {
        if (number->divisor <= UINT64_MAX / 100) {
            number->fraction = number->fraction * 10 + (uint64_t)(*text - '0');
            number->divisor *= 10;
        }
    }
    while (*text == ' ')
        text++;
    return text;
}

// The bytes in a unit such as K, kB or MiB, in either case; 0 if it is none.
static inline uint64_t size_unit(const char *unit)
{
    enum { LOWER_CASE = 0x20 };
    uint64_t scale = 1;
    for (size_t i = 0; scale == 1 && i < 4; i++) {
        if ((*unit | LOWER_CASE) == "kmgt"[i]) {
            scale = UINT64_C(1) << 10 * (i + 1);
            unit += (unit[1] | LOWER_CASE) == 'i' && unit[2] ? 2 : 1;
        }
    }
    return unit[(*unit | LOWER_CASE) == 'b'] ? 0 : scale;
}

// The nanoseconds in a unit of time; 0 if it is none.
static inline uint64_t duration_unit(const char *unit)
{
    static const struct {
        char name[4];
        uint64_t scale;
    } units[] = {
        {"ns", 1},          {"us", 1000},         {"\u00b5s", 1000},
        {"\u03bcs", 1000},  {"ms", 1000000},      {"s", 1000000000},
        {"m", 60000000000}, {"min", 60000000000}, {"h", 3600000000000},
    };
    for (size_t i = 0; i < sizeof units / sizeof *units; i++)
        for (size_t at = 0; unit[at] == units[i].name[at]; at++)
            if (!unit[at])
                return units[i].scale;
    return 0;
}

// Reads the whole of `text` as a number of items, bytes or nanoseconds, up to INT64_MAX.
static inline enum quantity_result quantity_read(const char *text, enum quantity kind,
                                                 uint64_t *value)
{
    struct decimal number;
    const char *unit = decimal_read(text, &number);
    if (!unit)
        return QUANTITY_MALFORMED;
    uint64_t scale = 1;
    if (kind == QUANTITY_SIZE) {
        scale = size_unit(unit);
        scale = scale == 1 && number.fraction ? 0 : scale;
    } else if (kind == QUANTITY_COUNT) {
        for (; *text; text++)
            scale &= is_digit(*text);
    } else if (*unit) {
        scale = duration_unit(unit);
    } else if (number.whole || number.fraction || number.overflow) {
        return QUANTITY_NO_UNIT;
    }
    if (!scale)
        return QUANTITY_MALFORMED;
    // Digits that cannot matter go first, so that the fraction's product fits in 64 bits.
    bool fractional = number.fraction;
    while (number.divisor > UINT64_MAX / 2 / scale)
        number.fraction /= 10, number.divisor /= 10;
    uint64_t part = (number.fraction * scale + number.divisor / 2) / number.divisor, product;
    if (number.overflow || __builtin_mul_overflow(number.whole, scale, &product) ||
        product > INT64_MAX - part)
        return QUANTITY_TOO_LARGE;
    if (!(product + part) && fractional)
        return QUANTITY_TOO_SMALL;
    *value = product + part;
    return QUANTITY_OK;
}
