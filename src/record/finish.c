// Completes a recording. A snapshot does the same in a forked copy of the recorder, to another
// file, so neither the program nor the recording has to pause for it.

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/units.h"
#include "collect/calibration.h"
#include "record/channel.h"
#include "record/control/obstacles.h"
#include "record/recorder.h"

enum { SHORTEST_CALIBRATION_MS = 2, LONGEST_CALIBRATION_MS = 12, RUN_PER_CALIBRATION = 25 };
enum { CALIBRATION_LIFE_S = 60 };

uint64_t recorder_capture(struct recorder *recorder, struct buffer_list *buffers)
{
    struct collector *collector = &recorder->collector;
    recorder_census(recorder);
    recorder_drain(recorder);
    // The copying takes a while, and a call that is open in a copy may be over long before its end.
    uint64_t now = timebase_now(&recorder->timebase);
    buffers_capture(buffers, &collector->view, ANY_ROW, collector->config.min_ticks);
    // Any time in the copy that no wait covers counts as running, so the waits must reach as far.
    recorder_drain_kernel(recorder);
    switches_divide(&recorder->waits.switches, monotonic_ns());
    EACH_TRACEE (tracee, collector)
        collector_refresh(collector, tracee);
    return now;
}

static void note(void *writer, const char *sentence)
{
    trace_writer_note(writer, sentence);
}

__attribute__((format(printf, 2, 3))) static void note_format(struct trace_writer *writer,
                                                              const char *format, ...)
{
    SCOPED(free_pointer) char *sentence = FORMATTED(format);
    trace_writer_note(writer, sentence);
}

// The first of these is also why `record` fails.
static void report_failure(struct recorder *recorder, const char *what, const char *why)
{
    trace_writer_missing(recorder->collector.writer, what, "%s", why);
    if (!recorder->failure.kind)
        error_set(&recorder->failure, ERR_IO, OMISSION_FORMAT, what, why);
}

static void report_faults(struct recorder *recorder)
{
    if (recorder->overwritten)
        report_failure(recorder, "the end of the run",
                       "the program wrote over Fluoro's shared memory, so the recording "
                       "stops there and its end may be wrong; look for a wild pointer");
    const struct trace_omission *fault =
        collector_write_faults(&recorder->collector, recorder->faults);
    if (fault && !recorder->failure.kind)
        error_set(&recorder->failure, ERR_IO, OMISSION_FORMAT, fault->what, fault->why);
    for (size_t i = 0; i < recorder->collector.catalog.files.count; i++) {
        const struct catalog_file *file = recorder->collector.catalog.files.items[i];
        SCOPED(free_pointer)
        char *why = file->announced && file->binary ? obstacle_in_sleds(file->binary) : NULL;
        if (why) {
            SCOPED(free_pointer) char *what = xasprintf("calls in %s", file->path);
            trace_writer_missing(recorder->collector.writer, what, "%s", why);
        }
        if (file->announced && !file->binary) {
            SCOPED(free_pointer) char *what = xasprintf("the names in %s", file->path);
            SCOPED(free_pointer)
            char *cause = xasprintf("%s, so its functions have numbers only", file->why_unread);
            report_failure(recorder, what, cause);
        }
    }
}

static void report_limits(struct recorder *recorder)
{
    struct trace_writer *writer = recorder->collector.writer;
    patcher_report(&recorder->patcher, writer);
    watches_report(&recorder->request->choice.watches, writer);
    uint64_t untested = recorder->collector.untested_calls;
    if (untested) {
        SCOPED(free_pointer)
        char *what = xasprintf("the test of --trigger-if for %s call%s",
                               format_count(untested).text, plural(untested));
        trace_writer_missing(writer, what,
                             "no probe saw the value, as when a call ends by a jump into untraced "
                             "code; name that code's function instead");
    }
    if (recorder->collector.catalog.tokens.count || recorder->patcher.asked)
        choice_report_unmatched(&recorder->request->choice, &recorder->collector.catalog, note,
                                writer);
    if (recorder->budget.failure.kind)
        note_format(writer, "--budget was not kept: %s", recorder->budget.failure.message);
    if (recorder->budget.exceeded)
        trace_writer_note(writer, "--budget was not kept: the functions that stay timed cost more "
                                  "than it allows. They are those named by --trigger, --arg or "
                                  "--only, and any for which there was no room to count");
    recorder_note_kernel(recorder);
}

// A longer run earns a more careful measurement.
static void calibrate(struct recorder *recorder)
{
    struct collector *collector = &recorder->collector;
    if (collector->config.mode == ARENA_COUNT || !collector->buffers_read)
        return;
    if (foreign_seen(&collector->catalog)) {
        if (collector->config.clock == ARENA_CLOCK_COUNTER)
            report_failure(recorder, "true times",
                           "an emulated program ran, whose counter is not this machine's; record "
                           "with " CLOCK_VARIABLE "=monotonic");
        return;
    }
    uint64_t effort =
        (monotonic_ns() - recorder->timebase.first.ns) / 1000000 / RUN_PER_CALIBRATION;
    effort = MIN(MAX(effort, (uint64_t)SHORTEST_CALIBRATION_MS), (uint64_t)LONGEST_CALIBRATION_MS);
    struct trace_calibration calibration;
    struct error err;
    // Short periods share a measurement, until the run is twice as old or a minute older.
    uint64_t now = monotonic_ns(), age = now - recorder->timebase.first.ns;
    if (now >= recorder->calibrated_until &&
        calibration_measure(&collector->config, (unsigned)effort, &calibration, &err)) {
        recorder->calibration = calibration;
        recorder->calibrated_until = now + MIN(age, (uint64_t)CALIBRATION_LIFE_S * NS_PER_SECOND);
    }
    if (recorder->calibrated_until)
        trace_writer_calibration(collector->writer, &recorder->calibration);
    else
        note_format(collector->writer, "times include the cost of the probes: %s", err.message);
}

void recorder_write_ending(struct recorder *recorder)
{
    struct collector *collector = &recorder->collector;
    rotation_write_losses(&recorder->rotation, collector->writer);
    triggers_write(&recorder->triggers, collector->writer);
    collector->losses.skipped_functions = recorder->request->choice.skipped_functions;
    collector_write_losses(collector);
    report_faults(recorder);
    late_objects_write(&recorder->late, collector);
    report_limits(recorder);
    calibrate(recorder);
    timebase_update(&recorder->timebase);
    trace_writer_clock(collector->writer, recorder->timebase.ticks_per_second);
}

bool recorder_finish(struct recorder *recorder, struct buffer_list *buffers, uint64_t now,
                     struct error *err)
{
    struct collector *collector = &recorder->collector;
    EACH_TRACEE (tracee, collector)
        recorder_write_tracee(recorder, tracee, buffers, now);
    recorder_write_ending(recorder);
    struct trace_writer *writer = collector->writer;
    collector->writer = NULL;
    return trace_writer_finish(writer, now, err);
}

static bool copy_output(int from, uint64_t size, int to, bool *continued, struct error *err)
{
    char block[1 << 16];
    *continued = pread(from, block, 1, 0) == 1;
    for (uint64_t at = 0; *continued && at < size;) {
        ssize_t length = pread(from, block, MIN(sizeof block, size - at), (off_t)at);
        if (length <= 0 || (length = write(to, block, (size_t)length)) < 0)
            return error_errno(err, "cannot write the snapshot");
        at += (uint64_t)length;
    }
    return true;
}

static bool write_snapshot(struct recorder *recorder, struct buffer_list *buffers, uint64_t now,
                           int file, struct error *err)
{
    struct trace_writer *writer = recorder->collector.writer;
    bool continued;
    if (!copy_output(recorder->output, trace_writer_size(writer), file, &continued, err))
        return false;
    trace_writer_redirect(writer, file, "the snapshot", continued);
    if (!continued && recorder->collector.buffers_read)
        trace_writer_missing(
            writer, "the earlier calls",
            "they had gone to the recording's own output, which a snapshot cannot read back");
    return recorder_finish(recorder, buffers, now, err);
}

static bool is_ours(const struct recorder *recorder, pid_t pid)
{
    EACH_TRACEE (tracee, &recorder->collector)
        if (tracee->pid == pid)
            return true;
    return pid == getpid() || pid == recorder->child || pid == recorder->request->pid;
}

static void serve(struct recorder *recorder, const struct channel_request *request)
{
    bool ours = is_ours(recorder, request->pid);
    if (!ours || request->file < 0) {
        channel_answer(request, ours ? ANSWER_DONE : ANSWER_NOT_OURS, "");
        return;
    }
    SCOPED(buffers_free) struct buffer_list buffers = {0};
    uint64_t now = recorder_capture(recorder, &buffers);
    trace_writer_flush(recorder->collector.writer);
    pid_t writer = fork();
    if (writer < 0)
        channel_answer(request, ANSWER_FAILED, "the recorder cannot start another process");
    if (writer != 0)
        return;
    close_fd(&recorder->listeners[0]);
    close_fd(&recorder->listeners[1]);
    close_fd(&recorder->handover);
    struct error err = {0};
    bool written = write_snapshot(recorder, &buffers, now, request->file, &err);
    channel_answer(request, written ? ANSWER_DONE : ANSWER_FAILED, err.message);
    _exit(0);
}

void recorder_serve_snapshots(struct recorder *recorder)
{
    for (size_t i = 0; i < COUNT_OF(recorder->listeners); i++) {
        struct channel_request request;
        if (channel_accept(recorder->listeners[i], &request)) {
            serve(recorder, &request);
            channel_close(&request);
        }
    }
}
