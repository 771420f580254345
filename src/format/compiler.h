// Compiler spellings that the runtime and the tool share.
#pragma once

#define likely(x) __builtin_expect(!!(x), 1)
#define unlikely(x) __builtin_expect(!!(x), 0)
#define COLD __attribute__((cold, noinline))
#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define SCOPED(release) __attribute__((cleanup(release)))

// For sorting: negative, zero or positive.
#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

// Defines a function for qsort from an expression of two pointers, `a` and `b`, to items of `type`.
#define ORDERING(name, type, ...)                        \
    static int name(const void *left, const void *right) \
    {                                                    \
        type const *a = left, *b = right;                \
        return __VA_ARGS__;                              \
    }                                                    \
    static int name(const void *left, const void *right)

// Binary search: how many of `count` items come first, given a condition on the position `i` that
// holds for those and for no later one.
#define COUNT_LEADING(i, count, ...)              \
    __extension__({                               \
        size_t low_ = 0, high_ = (count);         \
        while (low_ < high_) {                    \
            size_t i = low_ + (high_ - low_) / 2; \
            if (__VA_ARGS__)                      \
                low_ = i + 1;                     \
            else                                  \
                high_ = i;                        \
        }                                         \
        low_;                                     \
    })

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
