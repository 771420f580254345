// A thread's call tree. The nodes lie in the arena, where a reader finds them whenever and however
// the program ends. The hash table that leads from a parent and an id to a child is private, so
// nothing that is read from the arena is ever followed as a pointer. Guard held.
#pragma once

#include "runtime/engine/tracer.h"

#define TRIE_KEY_MULTIPLIER 0x9e3779b97f4a7c15U

enum { TRIE_KEY_SHIFT = 24, TRIE_SHORT_TICKS = 4096 };

// Builds the trampolines' table of buckets for calls under TRIE_SHORT_TICKS.
void trie_set_frequency(uint64_t ticks_per_second);
// Lock held. Forgets every node.
bool trie_reset(struct tracer *tracer, const struct session *session);

// The parent of the roots. It is no node, and is never written.
static inline struct trie_node *trie_root(const struct session *session)
{
    return (struct trie_node *)session->view.header;
}

// For a node's calls, total and start. Its thread alone writes them, while others may read.
static inline void trie_store(uint64_t *counter, uint64_t value)
{
    __atomic_store_n(counter, value, __ATOMIC_RELAXED);
}

// For the frame above the top one. These two return false when there is no room for its node.
bool trie_enter(struct tracer *tracer, struct frame *frame, uint64_t now);
bool trie_resume(struct tracer *tracer, struct frame *frame, uint64_t now);
void trie_exit(struct tracer *tracer, const struct frame *frame, uint64_t now);
// Returns the time since the frame was entered or resumed.
uint64_t trie_suspend(struct tracer *tracer, const struct frame *frame, uint64_t now);
