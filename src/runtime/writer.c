#include "runtime/writer.h"

#include "runtime/frames.h"
#include "runtime/text.h"
#include "runtime/thread.h"

enum {
    WORD = sizeof(uint64_t),
    STACK_SHARE = 4,           // a stack record takes at most this fraction of a buffer
    STALLS_PER_SECOND = 500000 // a shorter one than this fraction of a second is probe cost
};

static uint64_t *next_word(const struct lane *lane)
{
    return (uint64_t *)((char *)lane->buffer + lane->filled);
}

static void commit_words(struct lane *lane, uint32_t words, uint32_t events)
{
    lane->buffer->record_words += words - events;
    lane_commit(lane, lane->filled + words * WORD);
}

static uint32_t buffer_words(const struct lane *lane)
{
    return (lane->session->view.layout.buffer_size - sizeof(struct arena_buffer)) / WORD;
}

static uint32_t logged_depth(const struct lane *lane)
{
    uint32_t max_depth = lane->session->config.max_depth;
    return max_depth ? MIN(frames_depth(lane), max_depth) : frames_depth(lane);
}

static uint32_t listed_frames(const struct lane *lane)
{
    return MIN(logged_depth(lane), buffer_words(lane) / STACK_SHARE / 2);
}

// XRay's files have no place for a stack, nor for an exit that did not happen.
static bool keeps_stacks(const struct lane *lane)
{
    return !lane->session->traits->xray_conventions;
}

static void write_stack(struct lane *lane, uint64_t now)
{
    uint32_t depth = logged_depth(lane), listed = listed_frames(lane);
    uint64_t *first = next_word(lane), *word = first;
    if (lane->gap)
        *word++ = record_make(RECORD_GAP, 0, now);
    *word++ = record_make(RECORD_STACK, 1 + 2 * listed, now);
    *word++ = depth;
    for (const struct frame *frame = lane->stack->frames + depth - listed; listed--;) {
        *word++ = frame_id(++frame);
        *word++ = frame_flags(frame) & FRAME_INHERITED ? 0 : frame->start;
    }
    commit_words(lane, (uint32_t)(word - first), 0);
}

static void write_cpu(struct lane *lane)
{
    uint32_t cpu = lane->cpu = *lane->cpu_source;
    if (lane->cpu_source == &lane->cpu || (int32_t)cpu < 0)
        sys(SYS_getcpu, &cpu);
    *next_word(lane) = record_make(RECORD_CPU, 0, cpu);
    commit_words(lane, 1, 0);
}

// Does whatever has to come before `words` more: a new buffer, the time's upper half, the stack.
static COLD bool prepare(struct lane *lane, uint32_t words, uint64_t now)
{
    bool stack = keeps_stacks(lane) && (lane->gap || lane->unsure);
    uint32_t stack_words = keeps_stacks(lane) ? 3 + 2 * listed_frames(lane) : 0;
    words += lane->session->traits->notes_cpu;
    if (1 + stack_words + words > buffer_words(lane))
        return false;
    if (lane->filled + (1 + (stack ? stack_words : 0) + words) * WORD > lane->room) {
        // Should a signal handler never come back here, the next event still opens the buffer.
        lane->unsure = true;
        thread_close_gates(lane->thread);
        if (!lane_refill(lane)) {
            lane->gap = true;
            return false;
        }
        stack |= keeps_stacks(lane) && lane->session->config.mode == ARENA_FLIGHT;
    }
    *next_word(lane) = record_make(RECORD_TIME, 0, now >> 32);
    commit_words(lane, 1, 0);
    lane->time_high = (uint32_t)(now >> 32);
    if (lane->session->traits->notes_cpu)
        write_cpu(lane);
    if (stack)
        write_stack(lane, now);
    lane->gap = lane->unsure = false;
    return true;
}

// Room for `words`, or NULL.
static inline uint64_t *reserve(struct lane *lane, uint32_t words, uint64_t now)
{
    bool ready = lane->filled + words * WORD <= lane->room && lane->time_high == now >> 32 &&
                 *lane->cpu_source == lane->cpu && !lane->gap && !lane->unsure;
    return likely(ready) || prepare(lane, words, now) ? next_word(lane) : NULL;
}

void writer_word(struct lane *lane, enum word_kind kind, uint32_t id, uint64_t now)
{
    if (kind == WORD_SUSPEND && !keeps_stacks(lane))
        return;
    uint64_t *word = reserve(lane, 1, now);
    if (unlikely(!word)) {
        lane_lose(lane, kind != WORD_SUSPEND);
        return;
    }
    *word = word_make(kind, id, now);
    commit_words(lane, 1, kind != WORD_SUSPEND);
}

static uint64_t position(const struct lane *lane)
{
    return (uint64_t)lane->sequence << 32 | lane->filled;
}

void writer_enter(struct lane *lane, struct frame *frame, const struct probe *probe, bool argument)
{
    uint32_t count = argument ? 3 : 1;
    uint64_t *words = reserve(lane, count, probe->time);
    frame->start = probe->time;
    frame->position = UINT64_MAX;
    if (unlikely(!words)) {
        lane_lose(lane, 1);
        return;
    }
    words[0] = word_make(WORD_ENTER, probe_id(probe), probe->time);
    if (argument) {
        words[1] = record_make(RECORD_ARGUMENT, 1, probe->time);
        words[2] = probe->value;
    }
    commit_words(lane, count, 1);
    frame->position = position(lane);
}

static bool erase(struct lane *lane, const struct frame *frame)
{
    uint16_t flags = frame_flags(frame);
    bool argument = flags & FRAME_ARGUMENT;
    if (flags & FRAME_RESUMED || frame->position != position(lane) || lane->gap ||
        *lane->cpu_source != lane->cpu || (argument && !lane->session->traits->erases_arguments))
        return false;
    lane_commit(lane, lane->filled - (argument ? 3 : 1) * WORD);
    lane->buffer->record_words -= argument ? 2 : 0;
    lane_count_filtered(lane);
    return true;
}

void writer_exit(struct lane *lane, const struct frame *frame, enum word_kind kind, uint64_t now)
{
    if (kind == WORD_UNWOUND && !keeps_stacks(lane))
        return;
    if (now - frame->start >= lane->session->config.min_ticks || !erase(lane, frame))
        writer_word(lane, kind, frame_id(frame), now);
}

static uint64_t *begin_record(struct lane *lane, enum record_type type, uint32_t words,
                              uint64_t now)
{
    uint64_t *record = reserve(lane, 1 + words, now);
    if (record)
        *record++ = record_make(type, words, now);
    return record;
}

void writer_resume(struct lane *lane, struct frame *frame, uint64_t now)
{
    uint64_t *payload = begin_record(lane, RECORD_RESUME, 2, now);
    frame->start = now - frame->earlier;
    if (payload) {
        payload[0] = frame_id(frame);
        payload[1] = frame_flags(frame) & FRAME_INHERITED ? 0 : MAX(frame->earlier, UINT64_C(1));
        commit_words(lane, 3, 0);
    }
}

void writer_payload(struct lane *lane, const struct probe *probe)
{
    uint64_t words = 2 + (probe->size + WORD - 1) / WORD;
    uint64_t *payload = words < MIN(buffer_words(lane), (uint32_t)RECORD_MAX_WORDS)
                            ? begin_record(lane, probe->record, (uint32_t)words, probe->time)
                            : NULL;
    if (!payload) {
        lane_lose(lane, 1);
        return;
    }
    payload[words - 1] = 0;
    payload[0] = probe->value;
    payload[1] = probe->size;
    memcpy(payload + 2, probe->data, probe->size);
    commit_words(lane, 1 + (uint32_t)words, 0);
}

bool writer_stall(struct lane *lane, uint64_t ticks, uint64_t now)
{
    if (!keeps_stacks(lane) || ticks < lane->session->config.ticks_per_second / STALLS_PER_SECOND)
        return false;
    uint64_t *payload = begin_record(lane, RECORD_STALL, 1, now);
    if (payload) {
        *payload = ticks;
        commit_words(lane, 2, 0);
    }
    return payload;
}
