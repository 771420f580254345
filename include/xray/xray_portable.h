/* XRay's attributes and event builtins, in a form that clang and GCC both take. Any program may
 * use these: without instrumentation they do nothing.
 *
 *   FLUORO_XRAY_ALWAYS     the function gets sleds, whatever the threshold and the lists say
 *   FLUORO_XRAY_NEVER      it gets none
 *   FLUORO_XRAY_LOG_ARGS   as ALWAYS, and its entry carries the first integer argument
 *   __xray_customevent(data, size)
 *   __xray_typedevent(type, data, size)
 */
#ifndef XRAY_XRAY_PORTABLE_H
#define XRAY_XRAY_PORTABLE_H

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Each acts as an event sled in its caller would. Weak, so that a library loads with no runtime. */
__attribute__((weak, visibility("default"))) void __fluoro_xray_custom_event(const void *data,
                                                                             size_t size);
__attribute__((weak, visibility("default"))) void
__fluoro_xray_typed_event(size_t type, const void *data, size_t size);

#ifdef __cplusplus
}
#endif

#if defined(__clang__)

#define FLUORO_XRAY_ALWAYS __attribute__((xray_always_instrument))
#define FLUORO_XRAY_NEVER __attribute__((xray_never_instrument))
#define FLUORO_XRAY_LOG_ARGS __attribute__((xray_always_instrument, xray_log_args(1)))

#else

#define FLUORO_XRAY_NEVER __attribute__((no_instrument_function))
#ifdef __FLUORO__
#define FLUORO_XRAY_ALWAYS __attribute__((fentry_name("__fluoro_always__")))
/* noipa: an optimised copy of the function might take other arguments. */
#define FLUORO_XRAY_LOG_ARGS __attribute__((fentry_name("__fluoro_log_args__"), noipa))
#else
#define FLUORO_XRAY_ALWAYS
#define FLUORO_XRAY_LOG_ARGS
#endif

/* The runtime finds the caller by the return address, so the call must not become a jump. */
#define FLUORO_XRAY_CALL_(function, arguments) \
    __extension__({                            \
        if (function)                          \
            function arguments;                \
        __asm__ __volatile__("");              \
    })
#define __xray_customevent(...) FLUORO_XRAY_CALL_(__fluoro_xray_custom_event, (__VA_ARGS__))
#define __xray_typedevent(...) FLUORO_XRAY_CALL_(__fluoro_xray_typed_event, (__VA_ARGS__))

#endif

#endif
