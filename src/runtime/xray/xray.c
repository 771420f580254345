#include "runtime/xray/xray.h"

#include <features.h>

#include "runtime/xray/log.h"
#include "runtime/xray/mode.h"
#include "runtime/xray/patching.h"
#include "runtime/xray/settings.h"

// A program may define this.
__attribute__((weak, visibility("default"))) const char *__xray_default_options(void);

#pragma GCC visibility push(default)
extern char **__environ;
int __cxa_atexit(void (*function)(void *), void *argument, void *library);
#pragma GCC visibility pop

static enum option_group mode_asked_for(void)
{
    if (setting(OPTION_MODE))
        return (enum option_group)setting(OPTION_MODE);
    if (setting(OPTION_OLD_FDR))
        return GROUP_FDR;
    return setting(OPTION_OLD_BASIC) ? GROUP_BASIC : GROUP_GENERAL;
}

void xray_add_object(struct object *object, bool (*has_stock_runtime)(void))
{
    bool has_options = !patching_has_sleds() &&
                       (__xray_default_options || process_variable(XRAY_VARIABLE)) &&
                       !has_stock_runtime();
    const char *defaults = has_options && __xray_default_options ? __xray_default_options() : NULL;
    HOLD_LOCK();
    if (has_options)
        settings_read_general(defaults);
    if (setting(OPTION_PATCH_PREMAIN))
        patching_from_the_start();
    patching_add(object);
    if (has_options && mode_asked_for() != GROUP_GENERAL)
        log_start(mode_asked_for());
}

void xray_remove_object(const void *map)
{
    HOLD_LOCK();
    EACH_OBJECT (object)
        if (object->shared.table == (uintptr_t)map)
            patching_remove(object);
}

static void end_logs(void *unused)
{
    (void)unused;
    HOLD_LOCK();
    modes_end(true);
}

// glibc runs a function that is registered now after the destructors that are still to come.
static bool end_logs_later(void)
{
#ifdef __GLIBC__
    return __xray_num_objects() > 1 && __cxa_atexit(end_logs, NULL, NULL) == 0;
#else
    return false;
#endif
}

void xray_process_ends(void)
{
    if (!basic_mode.status && !fdr_mode.status && !profiling_mode.status)
        return;
    if (process_is_another())
        return; // a vfork child: the logs are its parent's
    bool later = end_logs_later();
    HOLD_LOCK();
    modes_end(!later);
}

int32_t xray_object_id(const struct object *object)
{
    const struct xray_object *load = object ? object->xray : NULL;
    return load && load->object ? (int32_t)load->id : -1;
}
