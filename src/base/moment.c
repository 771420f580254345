#include "base/moment.h"

#include <ctype.h>
#include <string.h>
#include <time.h>

#include "base/memory.h"
#include "format/counter.h"

enum { SECONDS_PER_DAY = 86400, DIGITS = 10 };

uint64_t moment_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return (uint64_t)now.tv_sec * NS_PER_SECOND + (uint64_t)now.tv_nsec;
}

static bool skip(const char **at, const char *word)
{
    bool found = strncmp(*at, word, strlen(word)) == 0;
    *at += found ? strlen(word) : 0;
    return found;
}

// strptime may change its fields even when it fails.
static bool take(const char **at, const char *format, struct tm *fields)
{
    struct tm changed = *fields;
    const char *end = strptime(*at, format, &changed);
    if (end) {
        *at = end;
        *fields = changed;
    }
    return end;
}

static uint64_t take_fraction(const char **at)
{
    uint64_t ns = 0;
    if (skip(at, "."))
        for (uint64_t worth = NS_PER_SECOND / DIGITS; isdigit((unsigned char)**at); worth /= DIGITS)
            ns += worth * (uint64_t)(*(*at)++ - '0');
    return ns;
}

// "2h", "-2h", "2h ago" or "3d".
static bool read_age(const char *text, uint64_t *age)
{
    SCOPED(free_pointer) char *amount = xstrdup(text + (*text == '-'));
    char *end = strchrnul(amount, ' ');
    if (end == amount || (*end && strcmp(end, " ago") != 0))
        return false;
    *end = '\0';
    bool days = end[-1] == 'd';
    if (days)
        end[-1] = 's';
    return parse_duration(amount, age, IGNORE_ERROR) &&
           !__builtin_mul_overflow(*age, days ? SECONDS_PER_DAY : 1, age);
}

static bool read_calendar(const char *at, uint64_t now, uint64_t *moment)
{
    struct tm fields;
    localtime_r(&(time_t){(time_t)(now / NS_PER_SECOND)}, &fields);
    fields.tm_hour = fields.tm_min = fields.tm_sec = 0;
    bool yesterday = skip(&at, "yesterday");
    bool has_day = yesterday || skip(&at, "today") || take(&at, "%Y-%m-%d", &fields);
    struct tm normal = fields;
    if (timegm(&normal) < 0 || normal.tm_mday != fields.tm_mday)
        return false;
    fields.tm_mday -= yesterday;
    bool has_time = take(&at, has_day && *at == 'T' ? "T%H:%M" : " %H:%M", &fields);
    uint64_t fraction = has_time && take(&at, ":%S", &fields) ? take_fraction(&at) : 0;
    fields.tm_gmtoff = 0;
    fields.tm_isdst = -1;
    bool has_zone = skip(&at, " UTC") || take(&at, " %z", &fields);
    long offset = fields.tm_gmtoff;
    time_t seconds = has_zone ? timegm(&fields) - offset : mktime(&fields);
    return (has_day || has_time) && !*at && seconds >= 0 &&
           !__builtin_mul_overflow((uint64_t)seconds, NS_PER_SECOND, moment) &&
           !__builtin_add_overflow(*moment, fraction, moment);
}

bool parse_moment(const char *text, uint64_t now, uint64_t *moment, struct error *err)
{
    uint64_t age = 0;
    if (strcmp(text, "now") == 0 || read_age(text, &age)) {
        *moment = now - MIN(age, now);
        return true;
    }
    SCOPED(free_pointer) char *seconds = xasprintf("%ss", text + (*text == '@'));
    if (*text == '@' ? parse_duration(seconds, moment, IGNORE_ERROR)
                     : read_calendar(text, now, moment))
        return true;
    return error_set(err, ERR_USAGE,
                     "'%s' is not a time, such as '2026-03-01 14:05', 2026-03-01T14:05:00Z, "
                     "'yesterday 14:05' or '2h ago'",
                     text);
}

struct number_text format_date(uint64_t moment)
{
    struct tm fields;
    struct number_text out = {""};
    localtime_r(&(time_t){(time_t)(moment / NS_PER_SECOND)}, &fields);
    strftime(out.text, sizeof out.text, "%Y-%m-%d %H:%M:%S %z", &fields);
    return out;
}
