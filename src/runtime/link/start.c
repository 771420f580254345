#include "runtime/link/start.h"

#include <errno.h>
#include <linux/membarrier.h>
#include <pthread.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>
#include <xray/xray_interface.h>

#include "format/registration.h"
#include "runtime/api/api.h"
#include "runtime/engine/patch/detours.h"
#include "runtime/engine/probe.h"
#include "runtime/engine/recording.h"
#include "runtime/engine/sites/counters.h"
#include "runtime/engine/thread.h"
#include "runtime/os/clock.h"
#include "runtime/os/sandbox.h"
#include "runtime/xray/patching.h"
#include "runtime/xray/xray.h"

#define LARGEST_STACK (UINT64_C(64) << 30)

static void learn_about_process(char **arguments, char **environment)
{
    process.arguments = arguments;
    process.environment = environment;
    process.secure = getauxval(AT_SECURE);
    process.page_size = getauxval(AT_PAGESZ);
    process.main_stack_high = getauxval(AT_RANDOM);
    process.main_stack_low =
        process.main_stack_high -
        MIN(MIN(sys_limit(RLIMIT_STACK), LARGEST_STACK), process.main_stack_high);
}

struct object *runtime_add_object(const void *map, const void *map_end)
{
    struct object *object = objects_add(map, map_end);
    if (object) {
        xray_add_object(object, program_has_stock_xray);
        if (!api_add_object(object))
            recording_add_object(object);
    }
    return object;
}

void runtime_remove_object(const void *map)
{
    xray_remove_object(map);
    objects_remove(map);
}

static void after_fork(void)
{
    // For kernels and emulators without MADV_WIPEONFORK.
    process_wipe_if_forked();
    counters_forget_own();
    if (process.sessions[0] || process.sessions[1])
        page.forked_at = clock_read(process.clock);
}

void runtime_start(char **arguments, char **environment)
{
    if (process.started)
        return;
    process.started = true;
    int saved_errno = errno;
    sandbox_is_unknown(environment); // before the program can add filters that we do see
    learn_about_process(arguments, environment);
    clock_start((const void *)getauxval(AT_SYSINFO_EHDR));
    arch_start();
    threads_start(probe_thread_ends);
    sys(SYS_madvise, &page, sizeof page, MADV_WIPEONFORK);
    pthread_atfork(NULL, NULL, after_fork);
    // Once there are threads these take tens of milliseconds. sessions_reclaim() will need the
    // first, and patching the second.
    sys(SYS_membarrier, MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED);
    sys(SYS_membarrier, MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED_SYNC_CORE);
    page.pid = (uint32_t)sys(SYS_getpid);
    gate_advance();
    counters_start();
    control.page = (uintptr_t)&page;

    const void *map, *map_end;
    if (program_sled_map(&map, &map_end))
        runtime_add_object(map, map_end);
    detours_start();
    errno = saved_errno;
}

__attribute__((weak)) const char *gnu_get_libc_version(void);

void runtime_start_in_constructor(char **arguments, char **environment)
{
    if (gnu_get_libc_version)
        runtime_start(arguments, environment);
    else
        runtime_start(NULL, __environ);
}

static void runtime_end(void)
{
    if (!process.started)
        return;
    probe_process_ends();
    recording_process_ends();
    api_process_ends();
    xray_process_ends();
}

// Priority 0: after the program's own destructors.
__attribute__((section(".fini_array.00000"), used)) static void (*const at_end)(void) = runtime_end;

static void add_library(const struct registration *registration)
{
    runtime_start_in_constructor(registration->arguments, registration->environment);
    runtime_add_object(registration->map, registration->map_end);
}

static void remove_library(const struct registration *registration)
{
    runtime_remove_object(registration->map);
}

__attribute__((used)) const struct runtime_entries runtime_entries = {add_library, remove_library};
RUNTIME_NOTE(runtime_entries);

EXPORT void __fluoro_register(const struct registration *registration)
{
    runtime_owner()->add(registration);
}

EXPORT void __fluoro_unregister(const struct registration *registration)
{
    runtime_owner()->remove(registration);
}

void api_require_runtime(void)
{
    runtime_start(NULL, __environ);
}

void __xray_init(void)
{
    // Before libc has set that up, the runtime's own start is still to come.
    if (__environ)
        runtime_start(NULL, __environ);
}

struct stock_trampolines {
    void (*entry)(void), (*exit)(void), (*tail)(void), (*log_args)(void);
};

// A library built with clang's -fxray-shared calls this as it loads. Returns its id, or -1.
EXPORT int32_t __xray_register_dso(const void *map, const void *map_end, const void *index,
                                   const void *index_end, struct stock_trampolines unused)
{
    (void)index;
    (void)index_end;
    (void)unused;
    __xray_init();
    return xray_object_id(runtime_add_object(map, map_end));
}

// And this as it unloads.
EXPORT bool __xray_deregister_dso(int32_t id)
{
    const void *map = patching_map_of(id);
    if (map)
        runtime_remove_object(map);
    return map;
}

// Event sleds name these, so they must link. Patching points the sleds elsewhere.
EXPORT void __xray_CustomEvent(void)
{
}

EXPORT void __xray_TypedEvent(void)
{
}
