// Reads the buffers of profile and count modes into a thread's call tree.
#pragma once

#include "collect/collector.h"

// Calls that are still open end at `now`, or when their function became counted.
void trie_read(struct collector *collector, struct tracee *tracee, struct tracee_thread *thread,
               const struct buffer *buffer, uint64_t now);
// Writes what the trie has gained since the last epoch, given copies of the `count` buffers that
// follow those that were read. A call counts in the epoch in which it began, its time in each epoch
// that it spans, and its latency in the epoch in which it ends.
void trie_write_so_far(struct collector *collector, struct tracee *tracee,
                       struct tracee_thread *thread, const struct buffer *buffers, size_t count,
                       uint64_t now);
// Writes the rest of the tree out, and frees it.
void trie_finish(struct collector *collector, struct tracee_thread *thread);

void trie_free(struct tracee_thread *thread);
