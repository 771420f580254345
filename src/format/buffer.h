// The one way to copy and to walk a buffer of the arena, for the recorder and the runtime alike.
//
// The buffer's thread may be writing meanwhile, and may have written anything. So each size and
// each word is read once, and no walk leaves the bytes that it was given. Nothing here takes a lock
// or calls a function, so all of it is safe in a signal handler.
#pragma once

#include "format/arena.h"
#include "format/compiler.h"
#include "format/event.h"

typedef uint64_t __attribute__((may_alias)) buffer_word;

// The bytes that are committed, with the header, in a buffer of `size` bytes.
static inline uint32_t buffer_filled(const struct arena_buffer *buffer, uint32_t size)
{
    // Acquire: pairs with tracer_commit().
    uint32_t filled = atomic_load_explicit(&buffer->filled, memory_order_acquire);
    return MAX(MIN(filled, size), (uint32_t)sizeof *buffer);
}

// Copies the first `filled` bytes, as buffer_filled() gave them, without disturbing the writer.
// `thread` and `sequence` must have been read before `filled`. Returns how many bytes of the copy
// are good, which is also stored in its header, or 0 if the buffer has been reused.
//
// With `erasing`, the thread takes back the entries of short calls and writes over them. Words
// carry their time, so one that was erased does not come back the same, and the copy ends there.
static inline uint32_t buffer_copy_out(void *copy, const struct arena_buffer *buffer,
                                       uint64_t thread, uint32_t sequence, uint32_t filled,
                                       bool erasing)
{
    __builtin_memcpy(copy, buffer, filled);
    if (erasing && buffer->kind == BUFFER_EVENTS) {
        size_t at = sizeof *buffer / 8, end = buffer_filled(buffer, filled) / 8;
        while (at < end && ((const volatile buffer_word *)buffer)[at] == ((buffer_word *)copy)[at])
            at++;
        filled = (uint32_t)at * 8;
    }
    atomic_thread_fence(memory_order_acquire);
    __builtin_memcpy((char *)copy + offsetof(struct arena_buffer, filled), &filled, sizeof filled);
    return buffer->thread == thread && buffer->sequence == sequence ? filled : 0;
}

// A walk through a buffer of events.
struct word_walk {
    const uint64_t *next, *end;
    uint32_t time_high;      // from the last RECORD_TIME
    uint64_t word;           // the one that word_next() took
    const uint64_t *payload; // if that is a record: its record_words() words
};

static inline struct word_walk word_walk(const struct arena_buffer *buffer, uint32_t filled)
{
    const uint64_t *first = (const uint64_t *)(buffer + 1);
    return (struct word_walk){.next = first, .end = first + (filled - sizeof *buffer) / 8};
}

// Takes the next word with its payload. Returns false at the end, or at a record that is cut off.
__attribute__((always_inline)) static inline bool word_next(struct word_walk *walk)
{
    while (walk->next < walk->end) {
        uint64_t word = walk->word = *(const volatile uint64_t *)walk->next++;
        if (likely(word_kind(word) != WORD_RECORD))
            return true;
        if (record_words(word) > (size_t)(walk->end - walk->next))
            break;
        walk->payload = walk->next;
        walk->next += record_words(word);
        if (record_type(word) != RECORD_TIME)
            return true;
        walk->time_high = (uint32_t)word;
    }
    walk->next = walk->end;
    return false;
}

static inline uint64_t word_time(const struct word_walk *walk)
{
    return (uint64_t)walk->time_high << 32 | (uint32_t)walk->word;
}

// A walk through a buffer of a trie.
struct trie_walk {
    const char *next, *end;
    union { // the record that trie_next() took
        const struct trie_node *node;
        const struct trie_sample *sample;
        const struct trie_histogram *histogram;
    };
};

static inline struct trie_walk trie_walk(const struct arena_buffer *buffer, uint32_t filled)
{
    return (struct trie_walk){.next = (const char *)(buffer + 1),
                              .end = (const char *)buffer + filled};
}

// Takes the next whole record and returns its tag, or 0 at the end.
static inline uint32_t trie_next(struct trie_walk *walk)
{
    static const size_t sizes[] = {[TRIE_NODE] = sizeof(struct trie_node),
                                   [TRIE_SAMPLE] = sizeof(struct trie_sample),
                                   [TRIE_HISTOGRAM] = sizeof(struct trie_histogram)};
    size_t left = (size_t)(walk->end - walk->next);
    uint32_t tag = left ? *(const volatile uint8_t *)walk->next : 0;
    if (!tag || tag >= COUNT_OF(sizes) || sizes[tag] > left)
        return 0;
    walk->node = (const struct trie_node *)walk->next;
    walk->next += sizes[tag];
    return tag;
}
