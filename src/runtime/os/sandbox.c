#include "runtime/os/sandbox.h"

#include <sys/prctl.h>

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
