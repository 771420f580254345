#include "runtime/os/sys.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/futex.h>
#include <linux/membarrier.h>
#include <sys/mman.h>
#include <time.h>

#include "format/counter.h"
#include "runtime/os/process.h"

void *sys_map(size_t size)
{
    long address = sys(SYS_mmap, 0, size, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    return address < 0 ? NULL : (void *)address;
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

void sys_wait(_Atomic uint32_t *word, uint32_t value, uint64_t timeout_ns)
{
    struct timespec timeout = {(time_t)(timeout_ns / NS_PER_SECOND),
                               (long)(timeout_ns % NS_PER_SECOND)};
    sys(SYS_futex, word, FUTEX_WAIT, value, &timeout);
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
