#include "runtime/engine/values.h"

#include "runtime/engine/objects.h"
#include "runtime/engine/sites/fetch.h"
#include "runtime/engine/thread.h"
#include "runtime/engine/writer.h"
#include "runtime/os/heap.h"

enum { LABEL_WORDS = sizeof(struct stash_label) / sizeof(uint64_t) };
enum { MOST_WITH_STACK = 96 }; // words; a fifth of the smallest buffer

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

// Room for any record's words at the free end of the stash, or NULL.
static uint64_t *free_end(struct tracer *tracer)
{
    struct value_stash *stash = tracer->stash;
    if (unlikely(!stash) && !(stash = make_stash(tracer)))
        return NULL;
    // It fills up only in deep recursion, or with calls that never ended.
    if (stash->used > STASH_WORDS - FETCH_MOST_WORDS - LABEL_WORDS)
        stash->used = 0;
    return stash->words + stash->used;
}

// The words are at the free end.
static void keep(struct tracer *tracer, const struct frame *frame, enum record_type type,
                 uint32_t words)
{
    struct value_stash *stash = tracer->stash;
    *(struct stash_label *)(stash->words + stash->used + words) =
        (struct stash_label){frame->sp, frame_id(frame), (uint16_t)words, type, tracer->sequence};
    signal_fence();
    stash->used += words + LABEL_WORDS;
}

// Fetches into the free end of the stash, and writes the record. Returns the size in words.
static uint32_t record(struct tracer *tracer, const struct fetch_list *list,
                       const struct registers *registers, bool at_exit, uint64_t now, bool *fired)
{
    if (!list->count)
        return 0;
    uint64_t *words = free_end(tracer);
    if (!words) {
        tracer_lose(tracer, 1);
        return 0;
    }
    uint32_t count = fetch_run(list, registers, at_exit, tracer, words, fired);
    writer_values(tracer, words, count, now);
    return count;
}

// Lets the trampolines take the function's later calls, if all that it wants is one register.
static void add_shortcut(struct value_stash *stash, const struct watch *watch, uint32_t id_word)
{
    const struct fetch fetch = watch->entry.fetches[0];
    uint32_t id = id_word & WORD_ID_MASK;
    if (watch->entry.count == 1 && !watch->exit.count && !watch->entry.condition_count &&
        watch->trigger_ticks == UINT64_MAX && fetch.base == FETCH_INTEGER_REGISTER &&
        fetch.number < ARCH_ARGUMENT_REGISTERS && !fetch.loads && !fetch.shift &&
        !fetch_is_string(&fetch) && id_word == (id | SLED_WATCHED) &&
        !(objects_flags(id) & FUNCTION_ARGUMENT))
        stash->shortcuts[id % STASH_SHORTCUTS] =
            (struct stash_shortcut){id_word, (uint16_t)watch->entry.id, fetch.number};
}

void values_forget_session(struct tracer *tracer)
{
    for (size_t i = 0; tracer->stash && i < STASH_SHORTCUTS; i++)
        tracer->stash->shortcuts[i].id_word = 0;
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
        keep(tracer, frame, RECORD_VALUES, count);
        add_shortcut(tracer->stash, watch, probe->id_word);
    }
    return fired;
}

void values_keep_argument(struct tracer *tracer, const struct frame *frame, uint64_t argument)
{
    uint64_t *word = tracer->session->traits->xray_conventions ? NULL : free_end(tracer);
    if (word) {
        *word = argument;
        keep(tracer, frame, RECORD_ARGUMENT, 1);
    }
}

uint32_t values_room_for_stack(const struct tracer *tracer)
{
    return tracer->stash ? (uint32_t)MIN(tracer->stash->used, (uint64_t)MOST_WITH_STACK) : 0;
}

uint32_t values_of_stack(const struct tracer *tracer, const struct frame *frames, uint32_t count,
                         uint64_t *words)
{
    const struct value_stash *stash = tracer->stash;
    uint32_t room = values_room_for_stack(tracer), filled = 0;
    for (uint64_t end = room ? stash->used : 0, start; end && filled + 3 <= room; end = start) {
        const struct stash_label *label = (const struct stash_label *)(stash->words + end) - 1;
        start = end - LABEL_WORDS - label->words;
        uint16_t flag = label->type == RECORD_ARGUMENT ? FRAME_ARGUMENT : FRAME_VALUES;
        uint32_t place = count;
        while (place-- && (frames[place].sp != label->sp || frame_id(&frames[place]) != label->id))
            continue;
        if (place >= count || !(frame_flags(&frames[place]) & flag) ||
            filled + label->words + 2 > room)
            continue;
        words[filled++] = record_make(label->type, label->words, place);
        for (uint32_t i = 0; i < label->words; i++)
            words[filled++] = stash->words[start + i];
    }
    return filled;
}

// Takes the call's words of this type out of the stash. Writes values again if they may be out of
// reach.
static void take_out(struct tracer *tracer, const struct frame *frame, enum record_type type,
                     uint64_t now)
{
    struct value_stash *stash = tracer->stash;
    for (uint64_t end = stash ? stash->used : 0, start; end; end = start) {
        const struct stash_label *label = (struct stash_label *)(stash->words + end) - 1;
        start = end - LABEL_WORDS - label->words;
        if (label->sp != frame->sp || label->id != frame_id(frame) || label->type != type)
            continue;
        // Should a signal handler never come back here, what is left is whole.
        uint64_t later = stash->used - end;
        stash->used = start;
        signal_fence();
        if (type == RECORD_VALUES &&
            (label->sequence != tracer->sequence || frame_flags(frame) & FRAME_RESUMED))
            writer_values(tracer, stash->words + start, label->words, now);
        for (uint64_t i = 0; i < later; i++)
            stash->words[start + i] = stash->words[end + i];
        signal_fence();
        stash->used += later;
        return;
    }
}

void values_drop_argument(struct tracer *tracer, const struct frame *frame)
{
    take_out(tracer, frame, RECORD_ARGUMENT, 0);
}

bool values_leave(struct tracer *tracer, const struct frame *frame, enum word_kind kind,
                  uint64_t now)
{
    const struct watch *watch = watch_of(tracer, frame);
    // The exit may have to start a buffer, and the values must be in that one.
    writer_make_room(tracer, 1 + (watch ? 1 + watch->exit.most_words : 0), now);
    take_out(tracer, frame, RECORD_VALUES, now);
    bool fired = false;
    if (watch && kind != WORD_UNWOUND) {
        // A call that ends in a jump returns from the same place on the stack as its target.
        const struct registers *registers = tracer->returning;
        bool own = kind == WORD_EXIT && registers && arch_sp(registers) == frame->sp;
        record(tracer, &watch->exit, own ? registers : NULL, true, now, &fired);
    }
    return fired || frame_flags(frame) & FRAME_FIRED;
}
