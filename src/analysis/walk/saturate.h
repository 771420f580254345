// Arithmetic that stops at the ends of the range, for numbers that come from a file.
#pragma once

#include <stdint.h>

#include "format/compiler.h"

static inline uint64_t saturating_add(uint64_t a, uint64_t b)
{
    return a + b < a ? UINT64_MAX : a + b;
}

static inline uint64_t saturating_sub(uint64_t a, uint64_t b)
{
    return a > b ? a - b : 0;
}

static inline void accumulate(uint64_t *sum, uint64_t amount)
{
    *sum = saturating_add(*sum, amount);
}

// The nearest whole number. NaN gives 0.
static inline uint64_t saturating_round(double value)
{
    if (value >= 0x1p64)
        return UINT64_MAX;
    return value > 0 ? (uint64_t)__builtin_round(value) : 0;
}

// value * part / whole, where part <= whole; 0 of nothing.
static inline uint64_t share_of(uint64_t value, uint64_t part, uint64_t whole)
{
    return whole ? (uint64_t)((unsigned __int128)value * part / whole) : 0;
}
