// Usage: races MODE OPTIONS
// Built with the runtime's own sources under ThreadSanitizer. Threads come and go, and submit
// events as the slow trampolines would, while the main thread cycles a mode.
#include <pthread.h>
#include <sched.h>
#include <sys/mman.h>
#include <xray/xray_log_interface.h>

#include "runtime/engine/objects.h"
#include "runtime/engine/probe.h"

enum { CYCLES = 20, HOSTS = 3, EVENTS_PER_CYCLE = 4000 };

static _Atomic long events;
static _Atomic bool done;

long __real_arch_syscall(long number, long a, long b, long c, long d, long e, long f);

// The sanitizer has to see memory come and go, and the runtime's own system calls pass it by.
long __wrap_arch_syscall(long number, long a, long b, long c, long d, long e, long f)
{
    if (number == SYS_mmap)
        return (long)mmap((void *)a, (size_t)b, (int)c, (int)d, (int)e, f);
    if (number == SYS_munmap)
        return munmap((void *)a, (size_t)b);
    return __real_arch_syscall(number, a, b, c, d, e, f);
}

FLUORO_XRAY_ALWAYS void only_function_with_sleds(void)
{
}

static __attribute__((noinline)) void call(int depth)
{
    const uintptr_t *place = (uintptr_t *)__builtin_frame_address(0) + 1;
    struct probe probe = {.id_word = 1, .sp = (uintptr_t)place, .return_address = *place};
    probe_offer(&probe);
    if (depth)
        call(depth - 1);
    probe.kind = SLED_EXIT;
    probe_offer(&probe);
    // Relaxed, so that counting orders nothing for the runtime.
    atomic_fetch_add_explicit(&events, 2, memory_order_relaxed);
}

static void *visit(void *unused)
{
    for (int i = 0; i < 40; i++)
        call(i % 12);
    return unused;
}

static void *host(void *unused)
{
    while (!done) {
        pthread_t visitor;
        pthread_create(&visitor, NULL, visit, NULL);
        visit(NULL);
        pthread_join(visitor, NULL);
    }
    return unused;
}

static void let_threads_run(void)
{
    long from = atomic_load_explicit(&events, memory_order_relaxed);
    while (atomic_load_explicit(&events, memory_order_relaxed) < from + EVENTS_PER_CYCLE)
        sched_yield();
}

int main(int argc, char **argv)
{
    pthread_t hosts[HOSTS];
    __xray_log_select_mode(argv[1]);
    for (int i = 0; i < HOSTS; i++)
        pthread_create(&hosts[i], NULL, host, NULL);
    for (int i = 0; i < CYCLES; i++) {
        __xray_log_init_mode(argv[1], argv[2]);
        __xray_patch();
        let_threads_run();
        __xray_log_finalize();
        __xray_log_flushLog();
        __xray_unpatch();
    }
    done = true;
    for (int i = 0; i < HOSTS; i++)
        pthread_join(hosts[i], NULL);
    return 0;
}
