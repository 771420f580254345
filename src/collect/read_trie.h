// Reads the buffers of profile and count modes into a thread's call tree.
#pragma once

#include "collect/collector.h"

// Calls that are still open end at `now`, or when their function was muted.
void trie_read(struct collector *collector, struct tracee *tracee, struct tracee_thread *thread,
               const struct buffer *buffer, uint64_t now);
// Writes the tree out.
void trie_finish(struct collector *collector, struct tracee_thread *thread);

union trie_record {
    struct trie_node node;
    struct trie_sample sample;
    struct trie_histogram histogram;
};

// Steps through a buffer from `*at`, which starts at 0 and is left past the record. Returns the
// record's tag, or 0 at the end; that much of `*record` lies within the buffer.
uint32_t trie_next(const struct buffer *buffer, size_t *at, const union trie_record **record);
