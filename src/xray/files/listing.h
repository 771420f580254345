// llvm-xray lists threads, stack frames and graph parts in the order of its hash tables. Listing
// them alike keeps its output and ours equal to the byte, down to how ties are ranked.
#pragma once

#include "base/map.h"
#include "base/memory.h"

uint32_t xray_hash_id(uint32_t id);
uint32_t xray_hash_edge(int32_t caller, int32_t callee);

// Takes the hashes of distinct keys in the order of their first use, and returns their indexes in
// the order of the listing. The caller frees the result.
uint32_t *xray_listing(const uint32_t *hashes, size_t count);

// The threads of an FDR log. Zero is empty.
struct xray_thread_listing {
    struct map numbers;
    VECTOR(uint32_t) hashes;
};

// Returns the thread's number, which counts from 0 as threads first come.
uint32_t xray_thread_listing_add(struct xray_thread_listing *listing, uint32_t pid, uint32_t tid);
// Frees the listing, and returns each number's place in it. The caller frees the result.
uint32_t *xray_thread_listing_finish(struct xray_thread_listing *listing);
