// The system, as a guest may use it. Calls go straight to the kernel, so they leave errno and the
// vector registers alone, are no cancellation points, and cannot be interposed by the program.
// They return -errno on failure, and -EPERM in place of a call that the program's seccomp filters
// forbid.
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/syscall.h>
#include <time.h>

#include "format/compiler.h"

#define EXPORT __attribute__((visibility("default")))
// Keeps the compiler from moving accesses across it, for a signal handler's sake.
#define signal_fence() atomic_signal_fence(memory_order_seq_cst)

#ifdef __aarch64__
#define SYS_VDSO_CLOCK "__kernel_clock_gettime"
#define SYS_MAX_PAGE_SIZE 65536
#else
#define SYS_VDSO_CLOCK "__vdso_clock_gettime"
#define SYS_MAX_PAGE_SIZE 4096
#endif

long arch_syscall(long number, long a, long b, long c, long d, long e, long f);
long sys_call(long number, long a, long b, long c, long d, long e, long f);

#define SYS_PADDED(number, a, b, c, d, e, f, ...) \
    sys_call(number, (long)(a), (long)(b), (long)(c), (long)(d), (long)(e), (long)(f))
#define sys(...) SYS_PADDED(__VA_ARGS__, 0, 0, 0, 0, 0, 0)

// Private, zeroed memory that is committed as it is touched; NULL on failure.
void *sys_map(size_t size);
// Sets memory aside, once, for when sys_map() may no longer ask the kernel.
void sys_reserve(size_t size);
// Backs a range with pages now, so that touching it cannot raise SIGBUS.
bool sys_commit(void *address, size_t size);
size_t sys_page_size(void);
// The soft limit on a resource, such as RLIMIT_AS.
uint64_t sys_limit(int resource);
// Nanoseconds since 1970.
uint64_t sys_wall_time(void);
// Makes the processors of the other threads discard the instructions that they have fetched.
void sys_sync_cores(void);

// Waits, briefly, for other threads to finish the calls that they checked against the filters.
void sys_await_others(void);

// These work across processes.
void sys_wait(_Atomic uint32_t *word, uint32_t value, uint64_t timeout_ns);
void sys_wake(_Atomic uint32_t *word);
struct timespec timespec_of(uint64_t ns);

// Reads the start of a file as a string. Returns its length or -errno.
long sys_read_file(const char *path, char *text, size_t size);
