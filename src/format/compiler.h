// Compiler spellings that the runtime and the tool share.
#pragma once

#define likely(x) __builtin_expect(!!(x), 1)
#define unlikely(x) __builtin_expect(!!(x), 0)
#define COLD __attribute__((cold, noinline))
#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define SCOPED(release) __attribute__((cleanup(release)))

// For sorting: negative, zero or positive.
#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

#define MIN(a, b)                          \
    __extension__({                        \
        __auto_type min_a_ = (a);          \
        __auto_type min_b_ = (b);          \
        min_a_ < min_b_ ? min_a_ : min_b_; \
    })
#define MAX(a, b)                          \
    __extension__({                        \
        __auto_type max_a_ = (a);          \
        __auto_type max_b_ = (b);          \
        max_a_ > max_b_ ? max_a_ : max_b_; \
    })
