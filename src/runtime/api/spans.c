// Marks and named spans. A name gets its id for the life of the process, in a table that only grows
// and that is read with no lock.
#include <fluoro.h>

#include "runtime/api/api.h"
#include "runtime/api/notes.h"
#include "runtime/api/standalone.h"
#include "runtime/os/heap.h"
#include "runtime/os/text.h"

enum { SLOTS = 2 * SPAN_IDS };

struct name {
    uint32_t id, size;
    char text[];
};

struct wanted_name {
    const char *text;
    uint32_t size, hash;
};

static const struct name *_Atomic slots[SLOTS];
static _Atomic uint32_t last_id = SPAN_FIRST_ID;

static struct wanted_name measure(const char *text)
{
    struct wanted_name name = {text && *text ? text : "(unnamed)", 0, 0x811c9dc5};
    for (; name.text[name.size] && name.size < SPAN_LONGEST_NAME; name.size++)
        name.hash = (name.hash ^ (unsigned char)name.text[name.size]) * 0x1000193; // FNV-1a
    return name;
}

static bool same(const struct name *name, const struct wanted_name *wanted)
{
    uint32_t at = 0;
    while (at < wanted->size && name->text[at] == wanted->text[at])
        at++;
    return at == wanted->size && name->size == at;
}

// The name's id, or 0 with `*at` the free slot where it would go.
static uint32_t find(const struct wanted_name *wanted, uint32_t *at)
{
    for (*at = wanted->hash % SLOTS;; *at = (*at + 1) % SLOTS) {
        // Acquire: pairs with the store in add().
        const struct name *name = atomic_load_explicit(&slots[*at], memory_order_acquire);
        if (!name || same(name, wanted))
            return name ? name->id : 0;
    }
}

static void publish(struct session *session, const struct name *name)
{
    notes_add(session, NOTE_SPAN, &name->id, sizeof name->id, name->text);
}

void spans_publish(struct session *session)
{
    for (size_t at = 0; last_id > SPAN_FIRST_ID && at < SLOTS; at++)
        if (slots[at])
            publish(session, slots[at]);
}

static COLD uint32_t add(const struct wanted_name *wanted)
{
    if (last_id == WORD_ID_MASK || api_inside_lock())
        return SPAN_FIRST_ID;
    HOLD_LOCK();
    sessions_notice_fork();
    uint32_t at, id = find(wanted, &at);
    struct name *name =
        id || last_id == WORD_ID_MASK ? NULL : heap_take(sizeof *name + wanted->size + 1);
    if (!name)
        return id ? id : SPAN_FIRST_ID;
    name->id = ++last_id;
    name->size = wanted->size;
    memcpy(name->text, wanted->text, wanted->size);
    struct session *session = session_find(FUNCTION_RECORDED);
    if (session)
        publish(session, name);
    atomic_store_explicit(&slots[at], name, memory_order_release);
    return name->id;
}

static uint32_t id_of(const char *text)
{
    struct wanted_name wanted = measure(text);
    uint32_t at, id = find(&wanted, &at);
    return likely(id) ? id : add(&wanted);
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
    struct wanted_name text = measure(name);
    submit((struct probe){.kind = SLED_CUSTOM_EVENT,
                          .record = RECORD_MARK,
                          .value = value,
                          .data = text.text,
                          .size = text.size},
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
