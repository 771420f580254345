#include "runtime/os/process.h"

#include <linux/futex.h>
#include <signal.h>
#include <time.h>

#include "runtime/os/filters.h"
#include "runtime/os/text.h"

enum { UNLOCKED, LOCKED, CONTENDED };
enum { POLLS_PER_LEASE = 4 };
// Waiters poll, since a seccomp filter may keep the holder from waking anyone. Each polls less
// often the more there are: the polls of thousands would leave the holder no processor.
enum { LOCK_POLL_NS = 20000000, LOCK_POLL_NS_PER_WAITER = 1000000 };

// No real mask has every bit, since SIGKILL cannot be blocked.
#define NOT_BLOCKED UINT64_MAX

__thread volatile uint32_t exposures;

struct process process;
struct process_page page;
__attribute__((section(CONTROL_SECTION), used)) struct control control = {
    .magic = CONTROL_MAGIC, .version = CONTROL_VERSION};

static uint64_t signal_bit(int number)
{
    return UINT64_C(1) << (number - 1);
}

uint64_t signals_block(void)
{
    // Blocking a fault's signal would turn the program's handler for it into death.
    uint64_t blocked =
        ~(signal_bit(SIGSEGV) | signal_bit(SIGBUS) | signal_bit(SIGTRAP) | signal_bit(SIGSYS));
    uint64_t mask = NOT_BLOCKED;
    atomic_fetch_add(&page.in_kernel, 1);
    if (FILTERS_ALLOW(0, SYS_rt_sigprocmask, SIG_SETMASK, (long)&mask, 0, sizeof mask))
        sys(SYS_rt_sigprocmask, SIG_BLOCK, &blocked, &mask, sizeof mask);
    if (mask == NOT_BLOCKED) {
        atomic_fetch_sub(&page.in_kernel, 1);
        exposures++;
    }
    return mask;
}

void signals_restore(const uint64_t *mask)
{
    if (*mask == NOT_BLOCKED) {
        exposures--;
        return;
    }
    // This was checked with its partner, and a new filter for all threads waits for it.
    if (!page.filter_overdue ||
        FILTERS_ALLOW(0, SYS_rt_sigprocmask, SIG_SETMASK, (long)mask, 0, sizeof *mask))
        arch_syscall(SYS_rt_sigprocmask, SIG_SETMASK, (long)mask, 0, sizeof *mask, 0, 0);
    atomic_fetch_sub(&page.in_kernel, 1);
}

int process_lock_alone(void)
{
    uint32_t seen = UNLOCKED;
    if (atomic_compare_exchange_strong(&page.lock, &seen, LOCKED))
        return 0;
    while (atomic_exchange(&page.lock, CONTENDED) != UNLOCKED) {
        uint64_t others = atomic_fetch_add(&page.lock_waiters, 1);
        struct timespec poll = timespec_of(LOCK_POLL_NS + others * LOCK_POLL_NS_PER_WAITER);
        sys(SYS_futex, &page.lock, FUTEX_WAIT_PRIVATE, CONTENDED, &poll);
        atomic_fetch_sub(&page.lock_waiters, 1);
    }
    return 0;
}

void process_unlock_alone(const int *unused)
{
    (void)unused;
    if (atomic_exchange(&page.lock, UNLOCKED) == CONTENDED)
        sys(SYS_futex, &page.lock, FUTEX_WAKE_PRIVATE, 1);
}

uint64_t process_lock(void)
{
    uint64_t mask = signals_block();
    process_lock_alone();
    return mask;
}

void process_unlock(const uint64_t *mask)
{
    process_unlock_alone(NULL);
    signals_restore(mask);
}

int patching_lock(void)
{
    if (atomic_fetch_add(&page.shared.runtime_patching, 1))
        return 0;
    atomic_fetch_add(&page.shared.runtime_turns, 1);
    // The recorder's last lease began before our word went up, so two outlast it.
    _Atomic uint32_t never = 0;
    for (int i = 0; i < 2 * POLLS_PER_LEASE && page.shared.recorder_patching; i++)
        sys_wait(&never, 0, PATCHING_LEASE_NS / POLLS_PER_LEASE);
    page.shared.recorder_patching = 0;
    return 0;
}

void patching_unlock(const int *unused)
{
    (void)unused;
    atomic_fetch_sub(&page.shared.runtime_patching, 1);
}

void gate_advance(void)
{
    uint64_t upper_half = (uint64_t)++process.generation << 32, gate = page.shared.gate;
    while (!atomic_compare_exchange_weak(&page.shared.gate, &gate, upper_half | (uint32_t)gate))
        continue;
}

bool process_is_another(void)
{
    long pid = page.pid ? sys(SYS_getpid) : 0;
    return pid > 0 && pid != page.pid;
}

void process_wipe_if_forked(void)
{
    if (process_is_another())
        memset(&page, 0, sizeof page);
}

const char *process_variable(const char *name)
{
    for (char **entry = process.environment; !process.secure && entry && *entry; entry++) {
        const char *rest = text_after(*entry, name);
        if (rest && *rest == '=')
            return rest + 1;
    }
    return NULL;
}
