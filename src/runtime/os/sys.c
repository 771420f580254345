#include "runtime/os/sys.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/futex.h>
#include <linux/membarrier.h>
#include <sys/mman.h>
#include <time.h>

#include "format/counter.h"
#include "runtime/os/filters.h"
#include "runtime/os/process.h"

enum { POLL_NS = 200000, MOST_POLLS = 500 };

static char *_Atomic reserve;
static size_t reserve_size;
static _Atomic size_t reserve_used;

long sys_call(long number, long a, long b, long c, long d, long e, long f)
{
    atomic_fetch_add(&page.in_kernel, 1);
    long result = FILTERS_ALLOW(0, number, a, b, c, d, e, f)
                      ? arch_syscall(number, a, b, c, d, e, f)
                      : -EPERM;
    atomic_fetch_sub(&page.in_kernel, 1);
    return result;
}

void sys_await_others(void)
{
    _Atomic uint32_t never = 0;
    for (int i = 0; i < MOST_POLLS; i++) {
        if (page.in_kernel <= 0)
            return;
        sys_wait(&never, 0, POLL_NS);
    }
    page.filter_overdue = true;
}

void sys_reserve(size_t size)
{
    if (reserve)
        return;
    reserve_size = size;
    reserve = sys_map(size);
}

void *sys_map(size_t size)
{
    long address = sys(SYS_mmap, 0, size, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (address != -EPERM || !reserve)
        return address < 0 ? NULL : (void *)address;
    size = (size + sys_page_size() - 1) & -sys_page_size();
    size_t start = atomic_fetch_add(&reserve_used, size);
    return start + size <= reserve_size ? reserve + start : NULL;
}

size_t sys_page_size(void)
{
    return process.page_size;
}

bool sys_commit(void *address, size_t size)
{
    uintptr_t start = (uintptr_t)address & -sys_page_size();
    long result = sys(SYS_madvise, start, (uintptr_t)address + size - start, MADV_POPULATE_WRITE);
    return result != -EFAULT && result != -ENOMEM; // kernels before 5.14 cannot tell
}

void sys_sync_cores(void)
{
    if (sys(SYS_membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED_SYNC_CORE) < 0 &&
        sys(SYS_membarrier, MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED_SYNC_CORE) == 0)
        sys(SYS_membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED_SYNC_CORE);
}

struct timespec timespec_of(uint64_t ns)
{
    return (struct timespec){(time_t)(ns / NS_PER_SECOND), (long)(ns % NS_PER_SECOND)};
}

void sys_wait(_Atomic uint32_t *word, uint32_t value, uint64_t timeout_ns)
{
    struct timespec timeout = timespec_of(timeout_ns);
    if (sys(SYS_futex, word, FUTEX_WAIT, value, &timeout) != -EPERM)
        return;
    // A sandbox forbids sleeping, and perhaps the clock. A turn takes about a nanosecond or more.
    for (uint64_t turns = timeout_ns; turns && *word == value;)
        turns--;
}

void sys_wake(_Atomic uint32_t *word)
{
    sys(SYS_futex, word, FUTEX_WAKE, INT_MAX);
}

long sys_read_file(const char *path, char *text, size_t size)
{
    long fd = sys(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC);
    long length = fd < 0 ? fd : sys(SYS_read, fd, text, size - 1);
    if (fd >= 0)
        sys(SYS_close, fd);
    text[length > 0 ? length : 0] = '\0';
    return length;
}

uint64_t sys_limit(int resource)
{
    uint64_t limits[2] = {UINT64_MAX, UINT64_MAX};
    sys(SYS_prlimit64, 0, resource, 0, limits);
    return limits[0];
}

uint64_t sys_wall_time(void)
{
    struct timespec now = {0};
    sys(SYS_clock_gettime, CLOCK_REALTIME, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}
