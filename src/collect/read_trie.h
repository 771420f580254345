// Reads the buffers of profile and count modes into a strand's call tree.
#pragma once

#include "collect/collector.h"

// Calls that are still open end at `now`, or when their function was muted.
void trie_read(struct collector *collector, struct image *image, struct strand *strand,
               const struct piece *piece, uint64_t now);
// Writes the tree out.
void trie_finish(struct collector *collector, struct strand *strand);

union trie_record {
    struct trie_node node;
    struct trie_sample sample;
    struct trie_histogram histogram;
};

// Steps through a piece from `*at`, which starts at 0 and is left past the record. Returns the
// record's tag, or 0 at the end; that much of `*record` lies within the piece.
uint32_t trie_next(const struct piece *piece, size_t *at, const union trie_record **record);
