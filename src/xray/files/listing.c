#include "xray/files/listing.h"

#include <string.h>

#include "base/index.h"
#include "base/memory.h"

// Keys that collide more than this come from a hostile file; those are listed as they came.
enum { FIRST_SIZE = 64, MAX_PROBES = 1024 };

static uint64_t mix(uint64_t value)
{
    value *= UINT64_C(0xbf58476d1ce4e5b9);
    return value ^ value >> 31;
}

uint32_t xray_hash_id(const void *item)
{
    return *(const uint32_t *)item * 37U;
}

uint32_t xray_hash_pair(const void *item)
{
    return (uint32_t)mix((uint64_t)xray_hash_id(item) << 32 |
                         xray_hash_id((const uint32_t *)item + 1));
}

static uint32_t hash_owner(const void *item)
{
    const struct xray_owner *owner = item;
    return (uint32_t)mix(mix(owner->pid) << 32 | xray_hash_id(&owner->tid));
}

// Rearranges the items as a table of `slot_count` slots with quadratic probing lists them.
static void pass_through_table(char *items, size_t count, size_t size, size_t slot_count,
                               uint32_t (*hash)(const void *item))
{
    SCOPED(free_pointer) char *copy = memcpy(xmalloc(count * size), items, count * size);
    SCOPED(free_pointer) const char **slots = (const char **)xcalloc(slot_count, sizeof *slots);
    for (const char *item = copy; item < copy + count * size; item += size) {
        size_t at = hash(item) & (slot_count - 1);
        for (size_t step = 1; slots[at]; step++) {
            if (step > MAX_PROBES)
                return;
            at = (at + step) & (slot_count - 1);
        }
        slots[at] = item;
    }
    for (size_t i = 0; i < slot_count; i++)
        if (slots[i])
            items = mempcpy(items, slots[i], size);
}

void xray_relist(void *items, size_t count, size_t size, uint32_t (*hash)(const void *item))
{
    // The table doubles when it would be three quarters full, and takes its keys over in order.
    for (size_t slot_count = FIRST_SIZE, placed = 0; placed < count; slot_count *= 2) {
        placed = MIN(count, slot_count / 4 * 3 - 1);
        pass_through_table(items, placed, size, slot_count, hash);
    }
}

static uint64_t key_of(const struct xray_owner *owner)
{
    return (uint64_t)owner->pid << 32 | owner->tid;
}

void xray_place_owners(void *items, size_t count, size_t size)
{
    SCOPED(index_free) struct index places = {0};
    SCOPED(vector_free) VECTOR(struct xray_owner) threads = {0};
    for (size_t i = 0; i < count; i++) {
        const struct xray_owner *owner = (void *)((char *)items + i * size);
        if (index_intern(&places, key_of(owner), threads.count) == threads.count)
            vector_push(&threads, *owner);
    }
    xray_relist(threads.items, threads.count, sizeof *threads.items, hash_owner);
    for (size_t i = 0; i < threads.count; i++)
        index_put(&places, key_of(&threads.items[i]), i);
    for (size_t i = 0; i < count; i++) {
        struct xray_owner *owner = (void *)((char *)items + i * size);
        owner->place = index_get(&places, key_of(owner));
    }
}
