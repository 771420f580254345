/* XRay's API for logging modes, as Fluoro's runtime implements it. See docs/xray.md.
 *
 *   __xray_log_select_mode("xray-fdr");
 *   __xray_log_init_mode("xray-fdr", "buffer_max=64");
 *   __xray_patch();
 *   ...
 *   __xray_log_finalize();
 *   __xray_log_flushLog();
 *
 * The built-in modes are "xray-basic", "xray-fdr" and "xray-profiling".
 */
#ifndef XRAY_XRAY_LOG_INTERFACE_H
#define XRAY_XRAY_LOG_INTERFACE_H

#include "xray_interface.h"

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

typedef enum XRayLogInitStatus {
    XRAY_LOG_UNINITIALIZED = 0,
    XRAY_LOG_INITIALIZING = 1,
    XRAY_LOG_INITIALIZED = 2,
    XRAY_LOG_FINALIZING = 3,
    XRAY_LOG_FINALIZED = 4
} XRayLogInitStatus;

typedef enum XRayLogFlushStatus {
    XRAY_LOG_NOT_FLUSHING = 0,
    XRAY_LOG_FLUSHING = 1,
    XRAY_LOG_FLUSHED = 2
} XRayLogFlushStatus;

typedef enum XRayLogRegisterStatus {
    XRAY_REGISTRATION_OK = 0,
    XRAY_DUPLICATE_MODE = 1,
    XRAY_MODE_NOT_FOUND = 2,
    XRAY_INCOMPLETE_IMPL = 3
} XRayLogRegisterStatus;

/* A mode of the program's own. It is complete when no pointer is null. */
typedef struct XRayLogImpl {
    XRayLogInitStatus (*log_init)(size_t buffer_size, size_t buffer_max, void *options,
                                  size_t options_size);
    XRayLogInitStatus (*log_finalize)(void);
    void (*handle_arg0)(int32_t, XRayEntryType);
    XRayLogFlushStatus (*flush_log)(void);
} XRayLogImpl;

typedef struct XRayBuffer {
    const void *Data;
    size_t Size;
} XRayBuffer;

XRayLogRegisterStatus __xray_log_register_mode(const char *name, XRayLogImpl impl);
/* Installs the mode and its handle_arg0. Neither initialises it nor patches anything. */
XRayLogRegisterStatus __xray_log_select_mode(const char *name);
/* The name last selected, or null. */
const char *__xray_log_get_current_mode(void);
/* Installs an implementation that has no name. An incomplete one acts as a removal. */
void __xray_set_log_impl(XRayLogImpl impl);
/* Also removes the plain and the first-argument handler. */
void __xray_remove_log_impl(void);

/* These five call the installed implementation, and return 0 if there is none. The built-in modes
 * ignore both sizes, and read `options` as text. */
XRayLogInitStatus __xray_log_init(size_t buffer_size, size_t buffer_max, void *options,
                                  size_t options_size);
/* `mode` must be the selected one, and `options` not null. */
XRayLogInitStatus __xray_log_init_mode(const char *mode, const char *options);
XRayLogInitStatus __xray_log_init_mode_bin(const char *mode, const char *options,
                                           size_t options_size);
XRayLogInitStatus __xray_log_finalize(void);
XRayLogFlushStatus __xray_log_flushLog(void);

/* An iterator maps {0, 0} to the first buffer, each to the next, and the last to {0, 0}. */
void __xray_log_set_buffer_iterator(XRayBuffer (*iterator)(XRayBuffer));
void __xray_log_remove_buffer_iterator(void);
/* Calls `processor` with each buffer. Between finalize and flush, FDR and profiling yield the
 * bytes of their file, which stay valid until the flush. */
XRayLogFlushStatus __xray_log_process_buffers(void (*processor)(const char *mode, XRayBuffer));

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
