// Starting and stopping a recording from inside the process, by fluoro.h or by FLUORO_OPTIONS.
#include "runtime/api/standalone.h"

#include <fluoro.h>
#include <signal.h>
#include <unistd.h>

#include "runtime/api/api.h"
#include "runtime/api/run.h"
#include "runtime/engine/probe.h"
#include "runtime/engine/recording.h"

#pragma GCC visibility push(default)
int __cxa_atexit(void (*function)(void *), void *argument, void *library);
#pragma GCC visibility pop

// The lock blocks this signal, and libc lets no program do so.
enum { RESERVED_SIGNAL = 32 };

_Atomic bool api_awake;

bool api_inside_lock(void)
{
    uint64_t mask = 0;
    if (atomic_load(&page.lock))
        sys(SYS_rt_sigprocmask, SIG_BLOCK, 0, &mask, sizeof mask);
    return mask >> (RESERVED_SIGNAL - 1) & 1;
}

// Both locks held. Catches up with a fork, and with a recorder that has come or gone.
static void take_stock(void)
{
    sessions_notice_fork();
    recording_take_request();
    struct session *session = session_find(FUNCTION_RECORDED);
    if (session && session_orphaned(session))
        session->traits->orphaned(session);
}

static void add_users(struct session *retired, int change)
{
    for (struct session *session = retired; session; session = session->next_retired)
        session->users += (uint32_t)change;
}

// Lock held. A new session frees the old ones, which an interrupted probe may still be using.
static int start(const char *options, const char *source, bool strict)
{
    bool interrupted = probe_interrupted();
    HOLD_PATCHING();
    take_stock();
    if (control.owner != OWNER_NONE)
        return control.owner == OWNER_PROGRAM ? FLUORO_ALREADY_STARTED : FLUORO_UNDER_RECORDER;
    if (process.left_at) // a recorder may have died as it left
        recording_withdraw();
    process.left_at = 0;
    struct session *held = interrupted ? page.retired : NULL;
    add_users(held, 1);
    int status = run_start(options, source, strict);
    add_users(held, -1);
    return status;
}

COLD void api_wake(void)
{
    static atomic_flag started = ATOMIC_FLAG_INIT;
    if (api_inside_lock())
        return;
    api_require_runtime();
    recording_start();
    const char *options = process_variable(OPTIONS_VARIABLE);
    if (options && *options) {
        // Under the lock, so that another thread's first span waits for the start.
        HOLD_LOCK();
        if (!atomic_flag_test_and_set(&started))
            start(options, OPTIONS_VARIABLE, false);
    }
    api_awake = true;
}

bool api_add_object(struct object *object)
{
    if (!api_awake)
        api_wake();
    HOLD_LOCK();
    if (current_run)
        run_add_object(current_run, object);
    return current_run;
}

// Returns FLUORO_OK if the API may go on to take the lock.
static int enter(void)
{
    if (api_inside_lock())
        return FLUORO_BUSY;
    if (!api_awake)
        api_wake();
    return FLUORO_OK;
}

// Lock held. Makes the caller a user of the current run, or says why there is none.
static int use_run(struct run **run)
{
    HOLD_PATCHING();
    take_stock();
    *run = current_run;
    if (!*run)
        return control.owner == OWNER_RECORDER ? FLUORO_UNDER_RECORDER : FLUORO_NOT_STARTED;
    ++(*run)->users;
    return FLUORO_OK;
}

static int stop(bool exiting)
{
    struct run *run;
    SCOPED(signals_restore) uint64_t mask = signals_block();
    probe_settle();
    if (current_run)
        recording_process_ends();
    {
        HOLD_LOCK();
        int status = use_run(&run);
        if (status != FLUORO_OK)
            return status;
        run_stop(run, exiting);
    }
    return run_finish(run, &mask);
}

int __fluoro_start(const char *options)
{
    if (enter() != FLUORO_OK)
        return FLUORO_BUSY;
    HOLD_LOCK();
    return start(options ? options : "", "fluoro_start", true);
}

int __fluoro_stop(void)
{
    return enter() == FLUORO_OK ? stop(false) : FLUORO_BUSY;
}

int __fluoro_snapshot(const char *path)
{
    struct run *run;
    if (enter() != FLUORO_OK)
        return FLUORO_BUSY;
    SCOPED(signals_restore) uint64_t mask = signals_block();
    probe_settle();
    {
        HOLD_LOCK();
        int status = use_run(&run);
        if (status != FLUORO_OK)
            return status;
    }
    return run_snapshot(run, path ? path : "fluoro-snapshot.data", &mask);
}

static void stop_at_exit(void *unused)
{
    (void)unused;
    if (!api_inside_lock())
        stop(true);
}

void api_process_ends(void)
{
    // A child that has recorded nothing has no file, and that of a vfork child is its parent's.
    if (!current_run || !page.pid || process_is_another())
        return;
#ifdef __GLIBC__
    // glibc runs a function that is registered now after the destructors that are still to come.
    if (__cxa_atexit(stop_at_exit, NULL, NULL) == 0)
        return;
#endif
    stop_at_exit(NULL);
}
