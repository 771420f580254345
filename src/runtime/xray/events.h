// Reads a buffer of the engine's events as the records that XRay would have logged.
#pragma once

#include "format/buffer.h"
#include "runtime/xray/patching.h"

struct event {
    enum xray_kind kind;
    uint32_t id; // packed
    uint32_t cpu;
    uint64_t time;
    uint64_t value; // an argument, or an event's type
    const void *data;
    size_t size;
};

struct event_reader {
    struct word_walk words;
    uint32_t cpu;
    const struct object *object; // that of the last id
};

// Over what is committed now. A thread that still holds the buffer may erase its last entries and
// write over them, so nothing that is read is trusted to lead anywhere.
static inline struct event_reader events_of(const struct arena_buffer *buffer)
{
    return (struct event_reader){.words = word_walk(buffer, buffer_filled(buffer, UINT32_MAX))};
}

static inline bool events_take_record(struct event_reader *reader, uint64_t word,
                                      struct event *event)
{
    const uint64_t *payload = reader->words.payload;
    size_t words = record_words(word);
    enum record_type type = record_type(word);
    if (type == RECORD_CPU)
        reader->cpu = (uint32_t)word;
    if ((type != RECORD_CUSTOM && type != RECORD_TYPED) || words < 2)
        return false;
    event->kind = type == RECORD_CUSTOM ? XRAY_CUSTOM_EVENT : XRAY_TYPED_EVENT;
    event->value = payload[0];
    event->size = MIN(payload[1], (uint64_t)(words - 2) * 8);
    event->data = payload + 2;
    return true;
}

static inline bool events_take_call(struct event_reader *reader, uint64_t word, struct event *event)
{
    uint32_t id = word_id(word);
    const struct object *object = reader->object;
    if (unlikely(!object || id - object->shared.base - 1 >= object->shared.site_count))
        object = reader->object = objects_find(id);
    event->id = packed_id(object, id, event->time);
    event->kind = (enum xray_kind)word_kind(word);
    if (unlikely(reader->words.end - reader->words.next >= 2 &&
                 *reader->words.next == record_make(RECORD_ARGUMENT, 1, word))) {
        event->kind = XRAY_ENTER_ARG;
        event->value = reader->words.next[1];
        reader->words.next += 2;
    }
    return event->id;
}

__attribute__((always_inline)) static inline bool events_next(struct event_reader *reader,
                                                              struct event *event)
{
    _Static_assert((int)WORD_ENTER == XRAY_ENTER && (int)WORD_EXIT == XRAY_EXIT &&
                       (int)WORD_TAIL == XRAY_TAIL_EXIT,
                   "kinds carry over");
    while (word_next(&reader->words)) {
        uint64_t word = reader->words.word;
        event->time = word_time(&reader->words);
        event->cpu = reader->cpu;
        if (likely(word_kind(word) <= WORD_TAIL)
                ? events_take_call(reader, word, event)
                : word_kind(word) == WORD_RECORD && events_take_record(reader, word, event))
            return true;
    }
    return false;
}
