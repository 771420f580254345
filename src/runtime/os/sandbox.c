#include "runtime/os/sandbox.h"

#include <linux/futex.h>
#include <linux/membarrier.h>
#include <signal.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

#include "format/arena.h"
#include "format/system_calls.h"
#include "runtime/os/sys.h"
#include "runtime/os/text.h"

uint32_t sandbox_filters(void)
{
    return sys(SYS_prctl, PR_GET_SECCOMP) == 0 ? 0 : sandbox_listed_filters();
}

uint32_t sandbox_listed_filters(void)
{
    static char status[4096]; // too large for a small stack
    sys_read_file("/proc/thread-self/status", status, sizeof status);
    for (const char *at = status; *at; at++) {
        const char *value = text_after(at, "\nSeccomp_filters:\t");
        if (value)
            return (uint32_t)text_number(&value);
    }
    return SANDBOX_UNKNOWN;
}

// The two digits in the recorder's variable, or NULL. A program may have moved its variables.
static char *known_filters(char **environment)
{
    for (char **entry = environment; entry && *entry; entry++) {
        const char *at = text_after(*entry, ARENA_VARIABLE "="), *end;
        if (!at)
            continue;
        text_number(&at);
        end = at += *at == ':';
        text_number(&end);
        return end == at + 2 ? (char *)at : NULL;
    }
    return NULL;
}

bool sandbox_is_unknown(char **environment)
{
    static bool decided, unknown;
    const char *known = decided ? NULL : known_filters(environment);
    if (known) {
        uint32_t filters = sandbox_listed_filters();
        unknown = filters != SANDBOX_UNKNOWN && filters > text_number(&known);
    }
    decided = true;
    return unknown;
}

static bool is_harmless(filter_set filter)
{
#define CALL(name, ...) {SYS_##name, __VA_ARGS__},
    static const long calls[][7] = {RUNTIME_SYSTEM_CALLS(CALL, CALL)};
    for (size_t i = 0; i < COUNT_OF(calls); i++)
        if (!filters_spare(filter, calls[i][0], &calls[i][1]))
            return false;
    return true;
}

void sandbox_bequeath(filter_set filter)
{
    // Threads may each install the same filter, so the number can be too high. It must not then
    // cover for a harmful one.
    static bool any_harmful;
    char *digits = known_filters(__environ);
    if (!digits)
        return;
    any_harmful |= !is_harmless(filter);
    const char *known = digits;
    uint64_t count = any_harmful ? 0 : text_number(&known) + 1;
    count = MIN(count, (uint64_t)MOST_KNOWN_FILTERS);
    digits[0] = (char)('0' + count / 10);
    digits[1] = (char)('0' + count % 10);
}
