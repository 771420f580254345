// Moments of the calendar as people type them. Values are nanoseconds since 1970, in UTC.
#pragma once

#include "base/units.h"

uint64_t moment_now(void);
// Takes 2026-03-01, 2026-03-01 14:05, 2026-03-01T14:05:30.5Z, 14:05+01:00, yesterday 14:05, today,
// now, 2h, 3d ago and @1772373900. With no zone, it is local time. Fails with an ERR_USAGE.
bool parse_moment(const char *text, uint64_t now, uint64_t *moment, struct error *err);
// 2026-03-01 14:05:30 +0100, in local time.
struct number_text format_date(uint64_t moment);
