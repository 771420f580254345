/* Fluoro from inside a program: record with no recorder, mark instants and name spans.
 * See docs/api.md. Valid C89 and C++98 under GCC and clang.
 *
 * Every function may be called from any thread and from a signal handler, and keeps errno. */
#ifndef FLUORO_H
#define FLUORO_H

#include <stdint.h>

/* With 1, the code links and loads without Fluoro's runtime, and the calls then do nothing. That is
 * the default for a shared library, whose host may have none. */
#ifndef FLUORO_OPTIONAL
#if defined(__PIC__) && !defined(__PIE__)
#define FLUORO_OPTIONAL 1
#else
#define FLUORO_OPTIONAL 0
#endif
#endif

#if FLUORO_OPTIONAL
#define FLUORO_ENTRY_ __attribute__((__weak__, __visibility__("default")))
#define FLUORO_HAS_(entry) ((entry) != 0)
#else
#define FLUORO_ENTRY_ __attribute__((__visibility__("default")))
#define FLUORO_HAS_(entry) 1
#endif
#define FLUORO_INLINE_ __inline__ __attribute__((__always_inline__, __no_instrument_function__))
/* A tail call would end the caller, and its spans with it, before the runtime saw the call. */
#define FLUORO_NO_TAIL_CALL_() __asm__ __volatile__("")

#ifdef __cplusplus
extern "C" {
#endif

enum fluoro_status {
    FLUORO_OK = 0,
    FLUORO_NO_RUNTIME = 1,     /* the process has no Fluoro runtime */
    FLUORO_UNDER_RECORDER = 2, /* `fluoro record` is in charge */
    FLUORO_ALREADY_STARTED = 3,
    FLUORO_NOT_STARTED = 4,
    FLUORO_BAD_OPTIONS = 5,
    FLUORO_NO_MEMORY = 6,
    FLUORO_WRITE_FAILED = 7,
    FLUORO_BUSY = 8 /* the caller is handling a fault in the runtime itself */
};

/* What fluoro_span_end needs. 0 stands for a span that is not being recorded. */
typedef uint32_t fluoro_span;

/* The runtime's entry points, for bindings in other languages. */
FLUORO_ENTRY_ int __fluoro_start(const char *options);
FLUORO_ENTRY_ int __fluoro_stop(void);
FLUORO_ENTRY_ int __fluoro_snapshot(const char *path);
FLUORO_ENTRY_ void __fluoro_mark(const char *name, uint64_t value);
FLUORO_ENTRY_ fluoro_span __fluoro_span_begin(const char *name, uint64_t value);
FLUORO_ENTRY_ void __fluoro_span_end(fluoro_span span);

/* Starts recording. `options` is as in FLUORO_OPTIONS, such as "mode=flight memory=16M", or null.
 * This and the next two return an enum fluoro_status. */
static FLUORO_INLINE_ int fluoro_start(const char *options)
{
    return FLUORO_HAS_(__fluoro_start) ? __fluoro_start(options) : FLUORO_NO_RUNTIME;
}

/* Stops recording and completes the output file. Exiting does the same. */
static FLUORO_INLINE_ int fluoro_stop(void)
{
    return FLUORO_HAS_(__fluoro_stop) ? __fluoro_stop() : FLUORO_NO_RUNTIME;
}

/* Writes what the recording holds now to `path`, in which %p is the process id. It goes on. */
static FLUORO_INLINE_ int fluoro_snapshot(const char *path)
{
    int status = FLUORO_HAS_(__fluoro_snapshot) ? __fluoro_snapshot(path) : FLUORO_NO_RUNTIME;
    FLUORO_NO_TAIL_CALL_();
    return status;
}

/* Marks an instant. The name is copied. */
static FLUORO_INLINE_ void fluoro_mark(const char *name, uint64_t value)
{
    if (FLUORO_HAS_(__fluoro_mark))
        __fluoro_mark(name, value);
    FLUORO_NO_TAIL_CALL_();
}

/* Begins what shows as a call of a function called `name`, with `value` as its argument. The name
 * is copied. The span ends at the latest with the traced function that it began in. */
static FLUORO_INLINE_ fluoro_span fluoro_span_begin(const char *name, uint64_t value)
{
    fluoro_span span = FLUORO_HAS_(__fluoro_span_begin) ? __fluoro_span_begin(name, value) : 0;
    FLUORO_NO_TAIL_CALL_();
    return span;
}

/* Ends a span of the calling thread, and any that are still open inside it. */
static FLUORO_INLINE_ void fluoro_span_end(fluoro_span span)
{
    if (span && FLUORO_HAS_(__fluoro_span_end))
        __fluoro_span_end(span);
    FLUORO_NO_TAIL_CALL_();
}

/* A status in words. */
static FLUORO_INLINE_ const char *fluoro_status_text(int status)
{
    static const char *const texts[] = {"success",
                                        "the process has no Fluoro runtime",
                                        "`fluoro record` is in charge of the process",
                                        "the process is recording already",
                                        "the process is not recording",
                                        "an option is wrong",
                                        "out of memory",
                                        "the file could not be written",
                                        "the runtime was interrupted by a fault"};
    return status >= FLUORO_OK && status <= FLUORO_BUSY ? texts[status] : "unknown status";
}

static FLUORO_INLINE_ void fluoro_scope_end_(const fluoro_span *span)
{
    fluoro_span_end(*span);
}

#define FLUORO_PASTE_(a, b) a##b
#define FLUORO_UNIQUE_(number) FLUORO_PASTE_(fluoro_scope_, number)

/* Declares a span that lasts until the end of the enclosing block. */
#define FLUORO_SCOPE(name, value)                                                                 \
    __attribute__((__cleanup__(fluoro_scope_end_), __unused__)) const fluoro_span FLUORO_UNIQUE_( \
        __COUNTER__) = fluoro_span_begin(name, value)

#ifdef __cplusplus
}
#endif

#endif
