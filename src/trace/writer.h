// Writes a recording as it happens, front to back with no seeking, so that a pipe works and a file
// cut at any point still opens. One thread at a time. Times are in ticks, on the writer's clock.
//
// A failed write is sticky and silent: later calls do nothing, and trace_writer_finish reports it.
// Everything is copied, so no argument has to outlive its call. Memory grows with live threads,
// and with the tables, which are kept compressed; never with events.
#pragma once

#include "base/error.h"
#include "trace/blocking.h"
#include "trace/samples.h"

struct trace_header {
    enum trace_mode mode;
    const char *command, *host, *architecture, *clock, *options;
    uint64_t ticks_per_second; // a first estimate; see trace_writer_clock
    uint64_t start_ticks;
    uint64_t started_unix_ns;
    uint32_t runs;
    bool has_waits;
    uint64_t period_ns;        // of --every, or 0
    const char *const *labels; // each KEY=VALUE
    size_t label_count;
};

struct trace_writer;

// Writes to `fd`, which stays the caller's. `path` is for messages.
struct trace_writer *trace_writer_new(int fd, const char *path, const struct trace_header *header);
// Begins the next file of a series. It has the objects and functions of `earlier` under the same
// numbers, and nothing else of it.
struct trace_writer *trace_writer_successor(const struct trace_writer *earlier, int fd,
                                            const char *path, const struct trace_header *header);
// Writes out all that is buffered, so that a reader of the file would see it.
void trace_writer_flush(struct trace_writer *writer);
bool trace_writer_failed(const struct trace_writer *writer);
uint64_t trace_writer_size(const struct trace_writer *writer);
// Goes on in another file, for a snapshot. With `continued`, `fd` already holds a copy of every
// byte written so far; without, the new file starts afresh, with the header and the tables.
void trace_writer_redirect(struct trace_writer *writer, int fd, const char *path, bool continued);
// Ends every open stream at `end_ticks` as trace_stream_close does, completes the file and frees
// the writer.
bool trace_writer_finish(struct trace_writer *writer, uint64_t end_ticks, struct error *err);

// Each returns the new row's number.
uint32_t trace_writer_add_object(struct trace_writer *writer, const struct trace_object *object);
uint32_t trace_writer_add_function(struct trace_writer *writer,
                                   const struct trace_function *function);
uint32_t trace_writer_add_process(struct trace_writer *writer, const struct trace_process *process);
uint32_t trace_writer_add_thread(struct trace_writer *writer, const struct trace_thread *thread);

// The processes that are added or set from now on belong to this run. The first is 0.
void trace_writer_set_run(struct trace_writer *writer, uint32_t run);

// The last value of each wins. A header keeps its first mode, clock rate and start in ticks.
void trace_writer_set_header(struct trace_writer *writer, const struct trace_header *header);
void trace_writer_set_process(struct trace_writer *writer, uint32_t index,
                              const struct trace_process *process);
void trace_writer_set_thread(struct trace_writer *writer, uint32_t index,
                             const struct trace_thread *thread);
void trace_writer_clock(struct trace_writer *writer, uint64_t ticks_per_second);
void trace_writer_has_waits(struct trace_writer *writer, bool has_waits);
void trace_writer_losses(struct trace_writer *writer, const struct trace_losses *losses);
void trace_writer_calibration(struct trace_writer *writer,
                              const struct trace_calibration *calibration);

void trace_writer_demotion(struct trace_writer *writer, const struct trace_demotion *demotion);
void trace_writer_count(struct trace_writer *writer, const struct trace_count *count);
void trace_writer_mute(struct trace_writer *writer, const struct trace_mute *mute);
// Says that the end of some call of the function could only be bounded. Streams do this themselves.
void trace_writer_bounded(struct trace_writer *writer, uint32_t function);
// Adds to how often the recorder looked at such a call while it was open, and found it over.
void trace_writer_looks(struct trace_writer *writer, uint32_t function, uint64_t looks,
                        uint64_t over);
void trace_writer_trigger(struct trace_writer *writer, const struct trace_trigger *trigger);
// A sentence that every reader shows as a warning, about something other than missing data.
void trace_writer_note(struct trace_writer *writer, const char *text);
// Adds to the recording's `incomplete` account; see struct trace_omission. Readers keep a repeated
// entry once and show the first few dozen, so sum up like cases in one entry.
__attribute__((format(printf, 3, 4))) void
trace_writer_missing(struct trace_writer *writer, const char *what, const char *why_format, ...);
void trace_writer_tree(struct trace_writer *writer, const struct trace_tree *tree);
void trace_writer_samples(struct trace_writer *writer, const struct trace_samples *batch);
// A thread's waits come in time order.
void trace_writer_wait(struct trace_writer *writer, uint32_t thread, const struct trace_wait *wait);
// Says that blocking calls were looked for, even if there are none.
void trace_writer_has_blocking(struct trace_writer *writer);
// A thread's blocking calls come in time order. One that overlaps the last is cut.
void trace_writer_blocking(struct trace_writer *writer, uint32_t thread,
                           const struct trace_blocking *blocking);

// One thread's events. The stream keeps the stack and cuts the events into segments. A time that
// steps back is raised to the one before, and an exit with no open frame is ignored.
struct trace_stream;

struct trace_stream *trace_stream_open(struct trace_writer *writer, uint32_t thread);
// Ends the open frames at `time` as unfinished, and frees the stream.
void trace_stream_close(struct trace_stream *stream, uint64_t time);
// Closes the stream, and returns one of `successor` in which its open calls go on. They are
// suspended in the one file and resumed in the other, so each counts once and keeps its duration.
struct trace_stream *trace_stream_carry_over(struct trace_stream *stream,
                                             struct trace_writer *successor, uint32_t thread);
// That of its last event.
uint64_t trace_stream_time(const struct trace_stream *stream);
size_t trace_stream_depth(const struct trace_stream *stream);
// Any event. `function` is ignored for EXIT and SUSPEND. A GAP suspends the open frames first, at
// the time of the last event.
void trace_stream_add(struct trace_stream *stream, const struct trace_event *event);

// The bulk path, which has to keep up with a program that does nothing but call. Takes the leading
// plain entries and exits of `words` (format/event.h), whose times share the upper half
// `time_high << 32`, and returns how many it took. It stops at any other word, and at an entry
// whose id has no function: `functions[id]` is the function's number plus one, or 0, for ids below
// `id_limit`. The words may lie in memory that a hostile program changes meanwhile.
size_t trace_stream_add_words(struct trace_stream *stream, const uint64_t *words, size_t count,
                              uint32_t time_high, const uint32_t *functions, uint32_t id_limit);
