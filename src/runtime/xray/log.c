// The program's own functions are called with the lock free, so they may use the whole API.
#include "runtime/xray/log.h"

#include "runtime/engine/probe.h"
#include "runtime/os/heap.h"
#include "runtime/os/text.h"
#include "runtime/xray/handlers.h"
#include "runtime/xray/mode.h"

struct registered {
    const char *name;
    XRayLogImpl impl;
    struct mode *built_in;
    const struct registered *next;
};

// XRay's implementations take no context, so each mode needs functions of its own.
#define IMPLEMENT(mode)                                                                         \
    static XRayLogInitStatus init_##mode(size_t size, size_t max, void *text, size_t text_size) \
    {                                                                                           \
        (void)size;                                                                             \
        (void)max;                                                                              \
        if (!text && &(mode) == &fdr_mode)                                                      \
            return XRAY_LOG_UNINITIALIZED;                                                      \
        return mode_init(&(mode), text, text_size ? text_size : SIZE_MAX);                      \
    }                                                                                           \
    static XRayLogInitStatus finalize_##mode(void)                                              \
    {                                                                                           \
        return mode_finalize(&(mode));                                                          \
    }                                                                                           \
    static XRayLogFlushStatus flush_##mode(void)                                                \
    {                                                                                           \
        return mode_flush(&(mode));                                                             \
    }

IMPLEMENT(basic_mode)
IMPLEMENT(fdr_mode)
IMPLEMENT(profiling_mode)

#define BUILT_IN(name, mode, next)                                                              \
    {                                                                                           \
        name, {init_##mode, finalize_##mode, handlers_placeholder, flush_##mode}, &(mode), next \
    }

static const struct registered built_in[GROUPS] = {
    [GROUP_BASIC] = BUILT_IN("xray-basic", basic_mode, &built_in[GROUP_FDR]),
    [GROUP_FDR] = BUILT_IN("xray-fdr", fdr_mode, &built_in[GROUP_PROFILING]),
    [GROUP_PROFILING] = BUILT_IN("xray-profiling", profiling_mode, NULL),
};

// Guarded by the lock.
static const struct registered *registry = &built_in[GROUP_BASIC];
static struct selection {
    const char *name;
    XRayLogImpl impl; // all null, or complete
    XRayBuffer (*iterator)(XRayBuffer);
    struct mode *iterated; // if set, it takes the iterator's place
} selected;

static struct selection selection(void)
{
    HOLD_LOCK();
    selected.iterated = iterated_mode;
    return selected;
}

static bool complete(const XRayLogImpl *impl)
{
    return impl->log_init && impl->log_finalize && impl->handle_arg0 && impl->flush_log;
}

static const struct registered *find(const char *name)
{
    const struct registered *mode = name ? registry : NULL;
    while (mode && !text_equal(mode->name, name))
        mode = mode->next;
    return mode;
}

XRayLogRegisterStatus __xray_log_register_mode(const char *name, XRayLogImpl impl)
{
    if (!name || !complete(&impl))
        return XRAY_INCOMPLETE_IMPL;
    HOLD_LOCK();
    if (find(name))
        return XRAY_DUPLICATE_MODE;
    struct registered *mode = heap_take(sizeof *mode + text_length(name) + 1);
    if (!mode)
        return XRAY_INCOMPLETE_IMPL;
    *mode = (struct registered){memcpy(mode + 1, name, text_length(name)), impl, NULL, registry};
    registry = mode;
    return XRAY_REGISTRATION_OK;
}

static void select_mode(const struct registered *mode)
{
    selected.name = mode->name;
    selected.impl = mode->impl;
    if (mode->built_in && !probe_interrupted())
        mode_select(mode->built_in);
    handlers_set(HANDLER_PLAIN, (handler_t)mode->impl.handle_arg0);
}

XRayLogRegisterStatus __xray_log_select_mode(const char *name)
{
    HOLD_LOCK();
    const struct registered *mode = find(name);
    if (mode)
        select_mode(mode);
    return mode ? XRAY_REGISTRATION_OK : XRAY_MODE_NOT_FOUND;
}

void log_start(enum option_group group)
{
    select_mode(&built_in[group]);
    mode_start_from_environment(built_in[group].built_in);
}

const char *__xray_log_get_current_mode(void)
{
    return selection().name;
}

void __xray_set_log_impl(XRayLogImpl impl)
{
    HOLD_LOCK();
    selected.impl = complete(&impl) ? impl : (XRayLogImpl){0};
    handlers_set(HANDLER_PLAIN, (handler_t)selected.impl.handle_arg0);
    if (!complete(&impl))
        handlers_set(HANDLER_ARGUMENT, NULL);
}

void __xray_remove_log_impl(void)
{
    __xray_set_log_impl((XRayLogImpl){0});
}

XRayLogInitStatus __xray_log_init(size_t buffer_size, size_t buffer_max, void *options,
                                  size_t options_size)
{
    XRayLogImpl impl = selection().impl;
    return impl.log_init ? impl.log_init(buffer_size, buffer_max, options, options_size)
                         : XRAY_LOG_UNINITIALIZED;
}

XRayLogInitStatus __xray_log_init_mode_bin(const char *mode, const char *options,
                                           size_t options_size)
{
    struct selection now = selection();
    if (!now.impl.log_init || !now.name || !mode || !options || !text_equal(now.name, mode))
        return XRAY_LOG_UNINITIALIZED;
    return now.impl.log_init(0, 0, (void *)options, options_size);
}

XRayLogInitStatus __xray_log_init_mode(const char *mode, const char *options)
{
    return __xray_log_init_mode_bin(mode, options, 0);
}

XRayLogInitStatus __xray_log_finalize(void)
{
    XRayLogImpl impl = selection().impl;
    return impl.log_finalize ? impl.log_finalize() : XRAY_LOG_UNINITIALIZED;
}

XRayLogFlushStatus __xray_log_flushLog(void)
{
    XRayLogImpl impl = selection().impl;
    return impl.flush_log ? impl.flush_log() : XRAY_LOG_NOT_FLUSHING;
}

void __xray_log_set_buffer_iterator(XRayBuffer (*iterator)(XRayBuffer))
{
    HOLD_LOCK();
    selected.iterator = iterator;
    iterated_mode = NULL;
}

void __xray_log_remove_buffer_iterator(void)
{
    __xray_log_set_buffer_iterator(NULL);
}

XRayLogFlushStatus __xray_log_process_buffers(void (*processor)(const char *, XRayBuffer))
{
    struct selection now = selection();
    if (!now.impl.log_init)
        return XRAY_LOG_NOT_FLUSHING;
    if (now.iterated) {
        mode_process_buffers(now.iterated, now.name, processor);
    } else if (now.iterator) {
        for (XRayBuffer buffer = {0}; (buffer = now.iterator(buffer)).Data;)
            processor(now.name, buffer);
    }
    return XRAY_LOG_FLUSHED;
}
