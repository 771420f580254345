#include "runtime/engine/arena/listing.h"

#include "runtime/os/heap.h"

static bool before(const struct listed_buffer *a, const struct listed_buffer *b)
{
    return a->key != b->key ? a->key < b->key : a->sequence < b->sequence;
}

static void sift(struct listed_buffer *items, size_t at, size_t count)
{
    struct listed_buffer item = items[at];
    for (size_t child; (child = 2 * at + 1) < count; at = child) {
        child += child + 1 < count && before(&items[child], &items[child + 1]);
        if (!before(&item, &items[child]))
            break;
        items[at] = items[child];
    }
    items[at] = item;
}

// qsort may call malloc.
static void heap_sort(struct listed_buffer *items, size_t count)
{
    for (size_t at = count / 2; at--;)
        sift(items, at, count);
    while (count > 1) {
        struct listed_buffer last = items[--count];
        items[count] = items[0];
        items[0] = last;
        sift(items, 0, count);
    }
}

bool buffers_list(struct buffer_list *list, const struct session *session, bool held_too,
                  uint64_t (*key)(const struct arena_buffer *))
{
    list->count = 0;
    list->capacity = held_too ? session->row->held : session->row->queued;
    list->items = heap_take(list->capacity * sizeof *list->items);
    if (!list->items)
        return false;
    for (uint32_t index = 0; index < buffers_used(session) && list->count < list->capacity;
         index++) {
        enum slot_state state = buffer_state(session, index);
        const struct arena_buffer *buffer = arena_buffer(&session->view, index);
        if (state == SLOT_FULL || (held_too && state == SLOT_HELD))
            list->items[list->count++] =
                (struct listed_buffer){key(buffer), buffer->sequence, index};
    }
    heap_sort(list->items, list->count);
    return true;
}

void buffers_free_list(struct buffer_list *list)
{
    heap_give(list->items, list->capacity * sizeof *list->items);
}
