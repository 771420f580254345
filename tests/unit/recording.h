// Makes recordings in memory, and reads them back while checking all that reader.h promises.
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cmocka.h>

#include "base/bytes.h"
#include "trace/reader.h"
#include "trace/writer.h"

enum { GIGAHERTZ = 1000000000 };

static inline uint64_t random_below(uint64_t *seed, uint64_t limit)
{
    uint64_t bits = *seed += 0x9e3779b97f4a7c15U;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9U;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111ebU;
    return (bits ^ bits >> 31) % limit;
}

struct recording {
    int fd;
    struct trace_writer *writer;
};

// Function N is named fN, and thread N has tid 100 + N.
static inline void add_rows(struct trace_writer *writer, uint32_t functions, uint32_t threads)
{
    trace_writer_add_object(writer, &(struct trace_object){"/bin/app", "00ff"});
    trace_writer_add_process(writer, &(struct trace_process){100, 1, "app", 0, 0, false});
    for (uint32_t i = 0; i < functions; i++) {
        char name[16];
        snprintf(name, sizeof name, "f%u", i);
        trace_writer_add_function(writer, &(struct trace_function){.name = name, .symbol = name});
    }
    for (uint32_t i = 0; i < threads; i++)
        trace_writer_add_thread(writer, &(struct trace_thread){.tid = 100 + i, .name = "worker"});
}

static inline struct recording recording_begin(enum trace_mode mode, uint64_t ticks_per_second,
                                               uint32_t functions, uint32_t threads)
{
    struct recording recording = {.fd = memfd_create("recording", 0)};
    struct trace_header header = {.mode = mode, .ticks_per_second = ticks_per_second, .runs = 1};
    recording.writer = trace_writer_new(recording.fd, "recording", &header);
    add_rows(recording.writer, functions, threads);
    return recording;
}

static inline struct bytes file_bytes(int fd)
{
    struct bytes file = {0};
    size_t size = (size_t)lseek(fd, 0, SEEK_END);
    assert_int_equal(pread(fd, bytes_room(&file, size), size, 0), size);
    file.size = size;
    return file;
}

static inline struct bytes recording_finish(struct recording recording, uint64_t end)
{
    struct error err;
    assert_true(trace_writer_finish(recording.writer, end, &err));
    struct bytes file = file_bytes(recording.fd);
    close(recording.fd);
    return file;
}

static inline struct trace *open_bytes(const void *bytes, size_t size, struct error *err)
{
    int fd = memfd_create("copy", 0);
    assert_int_equal(write(fd, bytes, size), size);
    return trace_open_fd(fd, "copy", err);
}

static inline struct trace *open_file(const struct bytes *file)
{
    struct error err;
    struct trace *trace = open_bytes(file->data, file->size, &err);
    if (!trace)
        fail_msg("%s", err.message);
    return trace;
}

static inline bool warns_of(const struct trace *trace, const char *words)
{
    for (size_t i = 0; i < trace->warning_count; i++)
        if (strstr(trace->warnings[i], words))
            return true;
    return false;
}

// One thread as it was read. A payload is replaced by the sum of its bytes, in `function`.
struct history {
    VECTOR(struct trace_event) events;
    VECTOR(struct trace_frame) stack; // a frame's `stalled` is the thread's total as it opened
    uint64_t time, stalled;
};

struct reading {
    const struct trace *trace;
    struct history *threads;
    const struct trace_segment *segment;
    uint64_t calls, gaps;
};

static inline uint32_t sum_of(const uint8_t *bytes, size_t size)
{
    uint32_t sum = 0;
    for (size_t i = 0; i < size; i++)
        sum = sum * 31 + bytes[i];
    return sum;
}

static inline bool check_begin(void *context, const struct trace_segment *segment,
                               const struct trace_frame *frames, size_t depth)
{
    struct reading *reading = context;
    const struct history *history = &reading->threads[segment->thread];
    reading->segment = segment;
    assert_int_equal(depth, history->stack.count);
    for (size_t i = 0; i < depth; i++) {
        const struct trace_frame *left = &history->stack.items[i];
        assert_int_equal(frames[i].function, left->function);
        assert_int_equal(frames[i].start, left->start);
        assert_int_equal(frames[i].earlier, left->earlier);
        assert_int_equal(frames[i].stalled, history->stalled - left->stalled);
        assert_int_equal(frames[i].has_argument, left->has_argument);
        assert_int_equal(frames[i].argument, left->argument);
        assert_true(frames[i].resumed == left->resumed || reading->gaps);
    }
    return true;
}

static inline void follow(struct reading *reading, struct history *history,
                          const struct trace_event *event)
{
    if (event->kind == EVENT_ENTER || event->kind == EVENT_RESUME) {
        assert_true(event->function < reading->trace->function_count);
        vector_push(&history->stack,
                    (struct trace_frame){event->function, event->time, event->value,
                                         history->stalled, .resumed = event->kind == EVENT_RESUME});
        reading->calls += event->kind == EVENT_ENTER;
    } else if (event->kind == EVENT_EXIT || event->kind == EVENT_SUSPEND) {
        assert_true(history->stack.count > 0);
        assert_int_equal(event->function, history->stack.items[--history->stack.count].function);
    } else if (event->kind == EVENT_ARGUMENT) {
        assert_true(history->stack.count > 0);
        history->stack.items[history->stack.count - 1].has_argument = true;
        history->stack.items[history->stack.count - 1].argument = event->value;
    } else if (event->kind == EVENT_STALL) {
        history->stalled += event->value;
    } else if (event->kind == EVENT_GAP) {
        assert_int_equal(history->stack.count, 0);
        reading->gaps++;
    }
}

static inline bool check_events(void *context, const struct trace_event *events, size_t count)
{
    struct reading *reading = context;
    struct history *history = &reading->threads[reading->segment->thread];
    for (size_t i = 0; i < count; i++) {
        struct trace_event event = events[i];
        assert_true(event.time >= history->time && event.time >= reading->segment->start &&
                    event.time <= reading->segment->end);
        history->time = event.time;
        follow(reading, history, &event);
        if (event.size)
            event.function = sum_of(event.data, event.size);
        vector_push(&history->events, event);
    }
    return true;
}

static inline struct reading read_events(struct trace *trace)
{
    struct reading reading = {trace, xcalloc(trace->thread_count, sizeof(struct history)), 0, 0, 0};
    SCOPED(trace_decoder_free) struct trace_decoder *decoder = trace_decoder_new();
    const struct trace_sink sink = {check_begin, check_events, .context = &reading};
    struct error err;
    for (size_t i = 0; i < trace->segment_count; i++)
        assert_true(trace_read_segment(trace, i, decoder, &sink, &err));
    for (size_t i = 0; i < trace->thread_count; i++)
        assert_int_equal(reading.threads[i].stack.count, 0);
    return reading;
}

static inline void history_free(struct history *history)
{
    free(history->events.items);
    free(history->stack.items);
}

static inline void reading_free(struct reading *reading)
{
    for (size_t i = 0; i < reading->trace->thread_count; i++)
        history_free(&reading->threads[i]);
    free(reading->threads);
}
