#include "runtime/engine/writer.h"

#include "runtime/engine/frames.h"
#include "runtime/engine/thread.h"
#include "runtime/engine/values.h"
#include "runtime/os/text.h"

enum {
    WORD = sizeof(uint64_t),
    STACK_SHARE = 4,           // a stack record takes at most this fraction of a buffer
    STALLS_PER_SECOND = 500000 // a shorter one than this fraction of a second is probe cost
};

static uint64_t *next_word(const struct tracer *tracer)
{
    return (uint64_t *)((char *)tracer->buffer + tracer->filled);
}

static void commit_words(struct tracer *tracer, uint32_t words, uint32_t events)
{
    tracer->buffer->record_words += words - events;
    tracer_commit(tracer, tracer->filled + words * WORD);
}

static uint32_t buffer_words(const struct tracer *tracer)
{
    return (tracer->session->view.layout.buffer_size - sizeof(struct arena_buffer)) / WORD;
}

static uint32_t logged_depth(const struct tracer *tracer)
{
    uint32_t max_depth = tracer->session->config.max_depth;
    return max_depth ? MIN(frames_depth(tracer), max_depth) : frames_depth(tracer);
}

static uint32_t listed_frames(const struct tracer *tracer)
{
    return MIN(logged_depth(tracer), buffer_words(tracer) / STACK_SHARE / 2);
}

// XRay's files have no place for a stack, nor for an exit that did not happen.
static bool keeps_stacks(const struct tracer *tracer)
{
    return !tracer->session->traits->xray_conventions;
}

static void write_stack(struct tracer *tracer, uint64_t now)
{
    uint32_t depth = logged_depth(tracer), listed = listed_frames(tracer);
    uint64_t *first = next_word(tracer), *word = first;
    if (tracer->gap)
        *word++ = record_make(RECORD_GAP, 0, now);
    uint32_t values =
        values_of_stack(tracer, tracer->stack->frames + depth - listed + 1, listed, word + 1);
    if (values) {
        *word = record_make(RECORD_STACK_VALUES, values, now);
        word += 1 + values;
    }
    *word++ = record_make(RECORD_STACK, 1 + 2 * listed, now);
    *word++ = depth;
    for (const struct frame *frame = tracer->stack->frames + depth - listed; listed--;) {
        *word++ = frame_id(++frame);
        *word++ = frame_flags(frame) & FRAME_INHERITED ? 0 : frame->start;
    }
    commit_words(tracer, (uint32_t)(word - first), 0);
}

static void write_cpu(struct tracer *tracer)
{
    uint32_t cpu = tracer->cpu = *tracer->cpu_source;
    if (tracer->cpu_source == &tracer->cpu || (int32_t)cpu < 0)
        sys(SYS_getcpu, &cpu);
    *next_word(tracer) = record_make(RECORD_CPU, 0, cpu);
    commit_words(tracer, 1, 0);
}

// Does whatever has to come before `words` more: a new buffer, the time's upper half, the stack.
static COLD bool prepare(struct tracer *tracer, uint32_t words, uint64_t now)
{
    bool stack = keeps_stacks(tracer) && (tracer->gap || tracer->unsure);
    uint32_t stack_words =
        keeps_stacks(tracer) ? 3 + 2 * listed_frames(tracer) + values_room_for_stack(tracer) : 0;
    words += tracer->session->traits->notes_cpu;
    if (1 + stack_words + words > buffer_words(tracer))
        return false;
    if (tracer->filled + (1 + (stack ? stack_words : 0) + words) * WORD > tracer->room) {
        // Should a signal handler never come back here, the next event still opens the buffer.
        tracer->unsure = true;
        thread_close_gates(tracer->thread);
        if (!tracer_refill(tracer, (1 + STACK_SHARE * stack_words + words) * WORD, now) ||
            tracer->filled + (1 + stack_words + words) * WORD > tracer->room) {
            tracer->gap = true;
            return false;
        }
        stack |= keeps_stacks(tracer) && tracer->session->config.mode == ARENA_FLIGHT;
    }
    *next_word(tracer) = record_make(RECORD_TIME, 0, now >> 32);
    commit_words(tracer, 1, 0);
    tracer->time_high = (uint32_t)(now >> 32);
    if (tracer->session->traits->notes_cpu)
        write_cpu(tracer);
    if (stack)
        write_stack(tracer, now);
    tracer->gap = tracer->unsure = false;
    return true;
}

// Room for `words`, or NULL.
static inline uint64_t *reserve(struct tracer *tracer, uint32_t words, uint64_t now)
{
    bool ready = tracer->filled + words * WORD <= tracer->room && tracer->time_high == now >> 32 &&
                 *tracer->cpu_source == tracer->cpu && !tracer->gap && !tracer->unsure;
    return likely(ready) || prepare(tracer, words, now) ? next_word(tracer) : NULL;
}

void writer_word(struct tracer *tracer, enum word_kind kind, uint32_t id, uint64_t now)
{
    if (kind == WORD_SUSPEND && !keeps_stacks(tracer))
        return;
    uint64_t *word = reserve(tracer, 1, now);
    if (unlikely(!word)) {
        tracer_lose(tracer, kind != WORD_SUSPEND);
        return;
    }
    *word = word_make(kind, id, now);
    commit_words(tracer, 1, kind != WORD_SUSPEND);
}

static uint64_t position(const struct tracer *tracer)
{
    return (uint64_t)tracer->sequence << 32 | tracer->filled;
}

void writer_enter(struct tracer *tracer, struct frame *frame, const struct probe *probe,
                  bool argument)
{
    uint32_t count = argument ? 3 : 1;
    uint64_t *words = reserve(tracer, count, probe->time);
    frame->start = probe->time;
    frame->position = UINT64_MAX;
    if (unlikely(!words)) {
        tracer_lose(tracer, 1);
        return;
    }
    words[0] = word_make(WORD_ENTER, probe_id(probe), probe->time);
    if (argument) {
        words[1] = record_make(RECORD_ARGUMENT, 1, probe->time);
        words[2] = probe->value;
    }
    commit_words(tracer, count, 1);
    frame->position = position(tracer);
}

static bool erase(struct tracer *tracer, const struct frame *frame)
{
    uint16_t flags = frame_flags(frame);
    bool argument = flags & FRAME_ARGUMENT;
    if (flags & FRAME_RESUMED || frame->position != position(tracer) || tracer->gap ||
        *tracer->cpu_source != tracer->cpu ||
        (argument && !tracer->session->traits->erases_arguments))
        return false;
    tracer_commit(tracer, tracer->filled - (argument ? 3 : 1) * WORD);
    tracer->buffer->record_words -= argument ? 2 : 0;
    tracer_count_filtered(tracer);
    return true;
}

void writer_exit(struct tracer *tracer, const struct frame *frame, enum word_kind kind,
                 uint64_t now)
{
    if (kind == WORD_UNWOUND && !keeps_stacks(tracer))
        return;
    if (now - frame->start >= tracer->session->config.min_ticks || !erase(tracer, frame))
        writer_word(tracer, kind, frame_id(frame), now);
}

static uint64_t *begin_record(struct tracer *tracer, enum record_type type, uint32_t words,
                              uint64_t now)
{
    uint64_t *record = reserve(tracer, 1 + words, now);
    if (record)
        *record++ = record_make(type, words, now);
    return record;
}

void writer_jump(struct tracer *tracer, uint64_t now)
{
    // A record would keep a short call from being erased.
    if (!tracer->session->config.min_ticks && begin_record(tracer, RECORD_JUMP, 0, now))
        commit_words(tracer, 1, 0);
}

void writer_resume(struct tracer *tracer, struct frame *frame, uint64_t now)
{
    uint64_t *payload = begin_record(tracer, RECORD_RESUME, 2, now);
    frame->start = now - frame->earlier;
    if (payload) {
        payload[0] = frame_id(frame);
        payload[1] = frame_flags(frame) & FRAME_INHERITED ? 0 : MAX(frame->earlier, UINT64_C(1));
        commit_words(tracer, 3, 0);
    }
}

void writer_payload(struct tracer *tracer, const struct probe *probe)
{
    uint64_t words = 2 + (probe->size + WORD - 1) / WORD;
    uint64_t *payload = words < MIN(buffer_words(tracer), (uint32_t)RECORD_MAX_WORDS)
                            ? begin_record(tracer, probe->record, (uint32_t)words, probe->time)
                            : NULL;
    if (!payload) {
        tracer_lose(tracer, 1);
        return;
    }
    payload[words - 1] = 0;
    payload[0] = probe->value;
    payload[1] = probe->size;
    memcpy(payload + 2, probe->data, probe->size);
    commit_words(tracer, 1 + (uint32_t)words, 0);
}

void writer_values(struct tracer *tracer, const uint64_t *payload, uint32_t words, uint64_t now)
{
    uint64_t *record = begin_record(tracer, RECORD_VALUES, words, now);
    if (!record) {
        tracer_lose(tracer, 1);
        return;
    }
    for (uint32_t i = 0; i < words; i++)
        record[i] = payload[i];
    commit_words(tracer, 1 + words, 0);
}

void writer_make_room(struct tracer *tracer, uint32_t words, uint64_t now)
{
    reserve(tracer, words, now);
}

bool writer_stall(struct tracer *tracer, uint64_t ticks, uint64_t now)
{
    if (!keeps_stacks(tracer) ||
        ticks < tracer->session->config.ticks_per_second / STALLS_PER_SECOND)
        return false;
    uint64_t *payload = begin_record(tracer, RECORD_STALL, 1, now);
    if (payload) {
        *payload = ticks;
        commit_words(tracer, 2, 0);
    }
    return payload;
}
