// Numbers as people type and read them. Nothing here depends on the locale.
#pragma once

#include <stdint.h>

#include "base/error.h"

// Each takes the whole text, and fails with an ERR_USAGE that shows a good example.
bool parse_count(const char *text, uint64_t *count, struct error *err);
bool parse_size(const char *text, uint64_t *bytes, struct error *err);    // 4096, 64K, 1.5GiB
bool parse_duration(const char *text, uint64_t *ns, struct error *err);   // 250us, 1.5s, 2m, 0
bool parse_percent(const char *text, double *percent, struct error *err); // 5, 2.5%

// Returned by value: `printf("%s", format_size(n).text)`.
struct number_text {
    char text[32];
};

struct number_text format_digits(uint64_t value);           // 1234567
struct number_text format_count(uint64_t count);            // 1,234,567
struct number_text format_size(uint64_t bytes);             // 512 B, 1.50 MiB
struct number_text format_duration(uint64_t ns);            // 42 ns, 1.23 us, 45.6 ms, 789 s
struct number_text format_share(double part, double whole); // 12.3%; 0.0% of nothing

// For where printf would take most of the time. Returns the end of what it wrote, which has no NUL.
enum { DECIMAL_MAX_SIZE = 20 };
char *put_decimal(char *at, uint64_t value);

static inline const char *plural(uint64_t count)
{
    return count == 1 ? "" : "s";
}
