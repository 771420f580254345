#include "runtime/os/process.h"

#include <linux/futex.h>
#include <signal.h>

#include "runtime/arch/arch.h"
#include "runtime/os/clock.h"
#include "runtime/os/text.h"

enum { UNLOCKED, LOCKED, CONTENDED };
enum { LEASE_POLL_NS = 200000 };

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
    uint64_t mask = 0;
    sys(SYS_rt_sigprocmask, SIG_BLOCK, &blocked, &mask, sizeof mask);
    return mask;
}

void signals_restore(const uint64_t *mask)
{
    sys(SYS_rt_sigprocmask, SIG_SETMASK, mask, 0, sizeof *mask);
}

int process_lock_alone(void)
{
    uint32_t seen = UNLOCKED;
    if (!atomic_compare_exchange_strong(&page.lock, &seen, LOCKED))
        while (atomic_exchange(&page.lock, CONTENDED) != UNLOCKED)
            sys(SYS_futex, &page.lock, FUTEX_WAIT_PRIVATE, CONTENDED);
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
    while (atomic_fetch_add(&page.shared.runtime_patching, 1) == 0) {
        uint64_t lease = atomic_load(&page.shared.recorder_lease);
        if (!lease || lease < clock_monotonic())
            break;
        atomic_store(&page.shared.runtime_patching, 0);
        _Atomic uint32_t never = 0;
        sys_wait(&never, 0, LEASE_POLL_NS);
    }
    return 0;
}

void patching_unlock(const int *unused)
{
    (void)unused;
    atomic_fetch_sub(&page.shared.runtime_patching, 1);
}

void gate_advance(void)
{
    HOLD_PATCHING();
    atomic_store(&page.shared.gate, ++control.generation);
}

void process_wipe_if_forked(void)
{
    if (page.pid && page.pid != sys(SYS_getpid))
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
