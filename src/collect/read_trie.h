// Reads the buffers of profile and count modes into a thread's call tree.
#pragma once

#include "collect/collector.h"

// Calls that are still open end at `now`, or when their function was muted.
void trie_read(struct collector *collector, struct tracee *tracee, struct tracee_thread *thread,
               const struct buffer *buffer, uint64_t now);
// Writes the tree out, and frees it.
void trie_finish(struct collector *collector, struct tracee_thread *thread);

void trie_free(struct tracee_thread *thread);
