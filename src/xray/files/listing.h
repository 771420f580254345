// llvm-xray lists threads, stack frames and graph parts in the order of its hash tables. Listing
// them alike keeps its output and ours equal to the byte, down to how ties are ranked.
#pragma once

#include <stddef.h>
#include <stdint.h>

// Each gives the hash of an item that starts with its key: one 32-bit id, or two.
uint32_t xray_hash_id(const void *item);
uint32_t xray_hash_pair(const void *item);

// Takes items with distinct keys in the order of their first use, and rearranges them as llvm-xray
// lists them.
void xray_relist(void *items, size_t count, size_t size, uint32_t (*hash)(const void *item));

// The thread that a buffer of an FDR log belongs to.
struct xray_owner {
    uint32_t pid, tid;
    uint32_t place; // of the thread in the listing
};

// Fills in `place` for items that each start with their owner, and are in the file's order.
void xray_place_owners(void *items, size_t count, size_t size);
