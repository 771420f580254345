// The processor's counter, which the runtime and the recorder must read alike.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// Set to "monotonic", this keeps Fluoro off the counter.
#define CLOCK_VARIABLE "FLUORO_CLOCK"
// Lists the clocks that the kernel trusts. It drops the counter on seeing it stop or disagree
// between processors.
#define CLOCK_SOURCES "/sys/devices/system/clocksource/clocksource0/available_clocksource"

#define NS_PER_SECOND UINT64_C(1000000000)

#if defined(__x86_64__)
#define COUNTER_NAME "tsc"

static inline uint64_t counter_read(void)
{
    return __builtin_ia32_rdtsc();
}
#elif defined(__aarch64__)
#define COUNTER_NAME "arch_sys_counter"

// Without the barrier, the generic timer may be read long before the instructions that precede it.
static inline uint64_t counter_read(void)
{
    uint64_t ticks;
    __asm__ volatile("isb\n\tmrs %0, cntvct_el0" : "=r"(ticks));
    return ticks;
}
#endif

// Whether the text of CLOCK_SOURCES names the counter.
static inline bool counter_listed(const char *sources)
{
    for (const char *word = sources; *word; word++) {
        size_t same = 0;
        while (COUNTER_NAME[same] && word[same] == COUNTER_NAME[same])
            same++;
        if (!COUNTER_NAME[same] && word[same] <= ' ' && (word == sources || word[-1] == ' '))
            return true;
    }
    return false;
}

// A time namespace shifts CLOCK_MONOTONIC, but not the times in the kernel's records. Both sides
// take the shift off, so that all of them agree. The file shows the shift of the namespace that
// children get, which is a process's own unless it has just made a new one.
#define CLOCK_SHIFTS "/proc/self/timens_offsets"

// Reads its first line: "monotonic SECONDS NANOSECONDS", with the seconds perhaps negative.
static inline uint64_t clock_shift_listed(const char *text)
{
    uint64_t parts[2] = {0, 0};
    bool negative = false;
    for (size_t part = 0; *text && *text != '\n' && part < 2; text++) {
        negative |= *text == '-';
        if (*text >= '0' && *text <= '9') {
            parts[part] = parts[part] * 10 + (uint64_t)(*text - '0');
            part += text[1] <= ' ';
        }
    }
    return (negative ? -parts[0] : parts[0]) * NS_PER_SECOND + parts[1];
}

// The counter and a system clock at one instant.
struct counter_reading {
    uint64_t ticks, ns;
};

// Keeps the tightest of several tries, since any one can be interrupted.
static inline struct counter_reading counter_compare(uint64_t (*system_ns)(void))
{
    struct counter_reading best = {0};
    uint64_t tightest = UINT64_MAX;
    for (int i = 0; i < 8; i++) {
        uint64_t before = counter_read();
        uint64_t ns = system_ns();
        uint64_t width = counter_read() - before;
        if (width < tightest) {
            tightest = width;
            best = (struct counter_reading){before + width / 2, ns};
        }
    }
    return best;
}

// value * numerator / denominator, for a denominator under 2^63, with no help from libgcc.
static inline uint64_t scale(uint64_t value, uint64_t numerator, uint64_t denominator)
{
    unsigned __int128 product = (unsigned __int128)value * numerator;
    if (product >> 64 == 0)
        return (uint64_t)product / denominator;
    uint64_t quotient = 0;
    uint64_t rest = (uint64_t)(product >> 64) % denominator;
    for (int bit = 63; bit >= 0; bit--) {
        rest = rest << 1 | ((uint64_t)product >> bit & 1);
        quotient = quotient << 1 | (rest >= denominator);
        rest -= rest >= denominator ? denominator : 0;
    }
    return quotient;
}

static inline uint64_t counter_frequency(struct counter_reading from, struct counter_reading to)
{
    return scale(to.ticks - from.ticks, NS_PER_SECOND, to.ns > from.ns ? to.ns - from.ns : 1);
}
