#include "runtime/engine/values.h"

#include "runtime/engine/objects.h"
#include "runtime/engine/sites/fetch.h"
#include "runtime/engine/thread.h"
#include "runtime/engine/writer.h"
#include "runtime/os/heap.h"

// Follows each call's words in the stash.
struct stash_label {
    uintptr_t sp;
    uint32_t id, words;
    uint64_t sequence; // of the buffer that the words went to
};

enum { LABEL_WORDS = sizeof(struct stash_label) / sizeof(uint64_t), STASH_WORDS = 1023 };

struct value_stash {
    uint64_t used;
    uint64_t words[STASH_WORDS];
};

static COLD const struct watch *map_watches(struct session *session)
{
    HOLD_LOCK();
    return session->config.watching ? mapping_add_watches(&session->mapping, &session->view) : NULL;
}

const struct watch *values_watch(struct session *session, uint16_t flags)
{
    if (!(flags & FUNCTION_VALUES))
        return NULL;
    const struct watch *watches = session->mapping.watches;
    watches = likely(watches) ? watches : map_watches(session);
    return watches ? watches + (flags >> FUNCTION_INDEX_SHIFT) : NULL;
}

static const struct watch *watch_of(const struct tracer *tracer, const struct frame *frame)
{
    return values_watch(tracer->session, objects_flags(frame_id(frame)));
}

static COLD struct value_stash *make_stash(struct tracer *tracer)
{
    HOLD_LOCK();
    return tracer->stash = heap_take(sizeof *tracer->stash);
}

// Fetches into the free end of the stash, and writes the record. Returns the size in words.
static uint32_t record(struct tracer *tracer, const struct fetch_list *list,
                       const struct registers *registers, bool at_exit, uint64_t now, bool *fired)
{
    struct value_stash *stash = tracer->stash;
    if (!list->count)
        return 0;
    if (unlikely(!stash) && !(stash = make_stash(tracer))) {
        tracer_lose(tracer, 1);
        return 0;
    }
    // It fills up only in deep recursion, or with calls that never ended.
    if (stash->used > STASH_WORDS - FETCH_MOST_WORDS - LABEL_WORDS)
        stash->used = 0;
    uint64_t *words = stash->words + stash->used;
    uint32_t count = fetch_run(list, registers, at_exit, tracer->thread->tid, words, fired);
    writer_values(tracer, words, count, now);
    return count;
}

bool values_enter(struct tracer *tracer, const struct frame *frame, const struct probe *probe)
{
    const struct watch *watch = watch_of(tracer, frame);
    if (!watch) {
        tracer_lose(tracer, 1);
        return false;
    }
    bool fired = false;
    uint32_t count = record(tracer, &watch->entry, probe->registers, false, probe->time, &fired);
    if (count) {
        struct value_stash *stash = tracer->stash;
        *(struct stash_label *)(stash->words + stash->used + count) =
            (struct stash_label){frame->sp, frame_id(frame), count, tracer->sequence};
        signal_fence();
        stash->used += count + LABEL_WORDS;
    }
    return fired;
}

// Takes the call's entry values out of the stash, and writes them again if they may be out of
// reach.
static void repeat_entry(struct tracer *tracer, const struct frame *frame, uint64_t now)
{
    struct value_stash *stash = tracer->stash;
    for (uint64_t end = stash ? stash->used : 0, start; end; end = start) {
        const struct stash_label *label = (struct stash_label *)(stash->words + end) - 1;
        start = end - LABEL_WORDS - label->words;
        if (label->sp != frame->sp || label->id != frame_id(frame))
            continue;
        // Should a signal handler never come back here, what is left is whole.
        uint64_t later = stash->used - end;
        stash->used = start;
        signal_fence();
        if (label->sequence != tracer->sequence || frame_flags(frame) & FRAME_RESUMED)
            writer_values(tracer, stash->words + start, label->words, now);
        for (uint64_t i = 0; i < later; i++)
            stash->words[start + i] = stash->words[end + i];
        signal_fence();
        stash->used += later;
        return;
    }
}

bool values_leave(struct tracer *tracer, const struct frame *frame, enum word_kind kind,
                  uint64_t now)
{
    const struct watch *watch = watch_of(tracer, frame);
    // The exit may have to start a buffer, and the values must be in that one.
    writer_make_room(tracer, 1 + (watch ? 1 + watch->exit.most_words : 0), now);
    repeat_entry(tracer, frame, now);
    bool fired = false;
    if (watch && kind != WORD_UNWOUND) {
        // A call that ends in a jump returns from the same place on the stack as its target.
        const struct registers *registers = tracer->returning;
        bool own = registers && arch_sp(registers) == frame->sp;
        record(tracer, &watch->exit, own ? registers : NULL, true, now, &fired);
    }
    return fired || frame_flags(frame) & FRAME_FIRED;
}
