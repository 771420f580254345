// Makes any program log every call through the XRay API, with either runtime. Link it in, compiled
// without sleds, and set XRAY_BENCH_MODE to xray-basic, xray-fdr or xray-profiling. The mode starts
// before main, and is finalised and flushed at exit. Stock XRay links its profiler only when given
// -fxray-modes=xray-basic,xray-fdr,xray-profiling. The mode `handler` sets a handler that only
// counts.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// Clang's own xray_log_interface.h does not compile as C.
int __xray_log_select_mode(const char *mode);
int __xray_log_init_mode(const char *mode, const char *options);
int __xray_set_handler(void (*handler)(int id, int kind));
int __xray_patch(void);
int __xray_unpatch(void);
int __xray_log_finalize(void);
int __xray_log_flushLog(void);

enum { SELECTED = 0, PATCHED = 1, INITIALIZED = 2, FLUSHED = 2, FINALIZED = 4 };

// With its default limits, stock XRay would skip deep calls, and stop profiling after 85 paths.
static const char *options_for(const char *mode)
{
    if (strcmp(mode, "xray-basic") == 0)
        return "func_duration_threshold_us=0:max_stack_depth=4096";
    if (strcmp(mode, "xray-fdr") == 0)
        return "func_duration_threshold_us=0:grace_period_ms=0";
    return "per_thread_allocator_max=16777216:buffers_max=32:global_allocator_max=268435456:"
           "stack_allocator_max=16777216:grace_period_ms=0";
}

static void expect(int status, int wanted, const char *step)
{
    if (status != wanted) {
        fprintf(stderr, "xray-modes: %s returned %d, not %d\n", step, status, wanted);
        _Exit(EXIT_FAILURE);
    }
}

static void count_event(int id, int kind)
{
    static _Thread_local volatile long events;
    events += id + kind;
}

static void stop(void)
{
    expect(__xray_unpatch(), PATCHED, "unpatch");
    expect(__xray_log_finalize(), FINALIZED, "finalize");
    expect(__xray_log_flushLog(), FLUSHED, "flush");
}

// Stock registers its modes from constructors too, which run first since it is linked first.
__attribute__((constructor)) static void start(void)
{
    const char *mode = getenv("XRAY_BENCH_MODE");
    if (!mode || !*mode)
        return;
    if (strcmp(mode, "handler") == 0) {
        expect(__xray_set_handler(count_event), 1, "set_handler");
        expect(__xray_patch(), PATCHED, "patch");
        return;
    }
    expect(__xray_log_select_mode(mode), SELECTED, "select");
    expect(__xray_log_init_mode(mode, options_for(mode)), INITIALIZED, "init");
    expect(__xray_patch(), PATCHED, "patch");
    atexit(stop);
}
