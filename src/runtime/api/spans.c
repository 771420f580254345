// The marks and named spans of fluoro.h.
#include <fluoro.h>

#include "runtime/api/standalone.h"
#include "runtime/engine/spans/frames.h"
#include "runtime/engine/spans/names.h"

static uint32_t id_of(const char *text)
{
    uint32_t id = span_name_find(text);
    return likely(id) ? id : api_inside_lock() ? SPAN_FIRST_ID : span_name_add(text);
}

static inline bool recording(void)
{
    if (unlikely(!atomic_load_explicit(&api_awake, memory_order_acquire)))
        api_wake();
    return __atomic_load_n(&control.owner, __ATOMIC_RELAXED) != OWNER_NONE;
}

// `caller` is the stack pointer of the function that called the API.
static __attribute__((noinline)) void submit(struct probe probe, const void *caller)
{
    probe.sp = arch_callee_sp((uintptr_t)caller);
    probe.withheld = FUNCTION_XRAY;
    probe_submit(&probe);
}

static __attribute__((noinline)) fluoro_span begin(const char *name, uint64_t value,
                                                   const void *caller, const void *place)
{
    uint32_t id = id_of(name);
    submit((struct probe){.kind = SLED_ENTRY,
                          .id_word = id | SLED_LOG_ARGS,
                          .return_address = (uintptr_t)place,
                          .value = value},
           caller);
    return id;
}

static __attribute__((noinline)) void end(fluoro_span span, const void *caller)
{
    submit((struct probe){.kind = SLED_EXIT, .id_word = span}, caller);
}

// A call tree has no instants, so there a mark is counted as a span with nothing in it.
static __attribute__((noinline)) void mark(const char *name, uint64_t value, const void *caller,
                                           const void *place)
{
    if (process.recording_builds_trie) {
        end(begin(name, value, caller, place), caller);
        return;
    }
    submit((struct probe){.kind = SLED_CUSTOM_EVENT,
                          .record = RECORD_MARK,
                          .value = value,
                          .data = span_text(name),
                          .size = span_name_size(name)},
           caller);
}

fluoro_span __fluoro_span_begin(const char *name, uint64_t value)
{
    return recording() ? begin(name, value, __builtin_dwarf_cfa(), __builtin_return_address(0)) : 0;
}

void __fluoro_span_end(fluoro_span span)
{
    if (span - SPAN_FIRST_ID < SPAN_IDS && recording())
        end(span, __builtin_dwarf_cfa());
}

void __fluoro_mark(const char *name, uint64_t value)
{
    if (recording())
        mark(name, value, __builtin_dwarf_cfa(), __builtin_return_address(0));
}
