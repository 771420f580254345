#include "xray/files/listing.h"

#include <stdbool.h>
#include <stdlib.h>

// Keys that collide more than this come from a hostile file; those are listed as they came.
enum { FIRST_SIZE = 64, MAX_PROBES = 1024 };

static uint64_t mix(uint64_t value)
{
    value *= UINT64_C(0xbf58476d1ce4e5b9);
    return value ^ value >> 31;
}

uint32_t xray_hash_id(uint32_t id)
{
    return id * 37U;
}

uint32_t xray_hash_edge(int32_t caller, int32_t callee)
{
    return (uint32_t)mix((uint64_t)xray_hash_id((uint32_t)caller) << 32 |
                         xray_hash_id((uint32_t)callee));
}

static uint32_t hash_thread(uint32_t pid, uint32_t tid)
{
    return (uint32_t)mix(mix(pid) << 32 | xray_hash_id(tid));
}

// A slot holds 1 + an index, or 0.
static bool place(uint32_t *slots, size_t size, const uint32_t *hashes, uint32_t index)
{
    size_t at = hashes[index] & (size - 1);
    for (size_t step = 1; slots[at]; step++) {
        if (step > MAX_PROBES)
            return false;
        at = (at + step) & (size - 1);
    }
    slots[at] = index + 1;
    return true;
}

// Rearranges the first `count` of `order` as a table of `size` slots lists them.
static void relist(uint32_t *order, size_t count, size_t size, const uint32_t *hashes)
{
    SCOPED(free_pointer) uint32_t *slots = xcalloc(size, sizeof *slots);
    for (size_t i = 0; i < count; i++)
        if (!place(slots, size, hashes, order[i]))
            return;
    for (size_t i = 0; i < size; i++)
        if (slots[i])
            *order++ = slots[i] - 1;
}

uint32_t *xray_listing(const uint32_t *hashes, size_t count)
{
    uint32_t *order = xcalloc(count + 1, sizeof *order);
    for (size_t i = 0; i < count; i++)
        order[i] = (uint32_t)i;
    // The table doubles when it would be three quarters full, and takes its keys over in order.
    for (size_t size = FIRST_SIZE, placed = 0; placed < count; size *= 2) {
        placed = MIN(count, size / 4 * 3 - 1);
        relist(order, placed, size, hashes);
    }
    return order;
}

uint32_t xray_thread_listing_add(struct xray_thread_listing *listing, uint32_t pid, uint32_t tid)
{
    uint64_t key = (uint64_t)pid << 32 | tid;
    if (!map_get(&listing->numbers, key)) {
        vector_push(&listing->hashes, hash_thread(pid, tid));
        map_put(&listing->numbers, key, listing->hashes.count);
    }
    return (uint32_t)map_get(&listing->numbers, key) - 1;
}

uint32_t *xray_thread_listing_finish(struct xray_thread_listing *listing)
{
    size_t count = listing->hashes.count;
    SCOPED(free_pointer) uint32_t *order = xray_listing(listing->hashes.items, count);
    uint32_t *places = xcalloc(count + 1, sizeof *places);
    for (size_t i = 0; i < count; i++)
        places[order[i]] = (uint32_t)i;
    map_free(&listing->numbers);
    free(listing->hashes.items);
    return places;
}
