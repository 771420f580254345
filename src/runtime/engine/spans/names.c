#include "runtime/engine/spans/names.h"

#include "runtime/engine/arena/notes.h"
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
    struct wanted_name name = {span_text(text), 0, 0x811c9dc5};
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
        // Acquire: pairs with the store in span_name_add().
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

COLD uint32_t span_name_add(const char *text)
{
    const struct wanted_name measured = measure(text), *wanted = &measured;
    if (last_id == WORD_ID_MASK)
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

uint32_t span_name_find(const char *text)
{
    struct wanted_name wanted = measure(text);
    uint32_t at;
    return find(&wanted, &at);
}

uint32_t span_name_size(const char *text)
{
    return measure(text).size;
}
