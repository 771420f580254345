#include "record/periods/rotation.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "base/moment.h"
#include "record/recorder.h"

// Calls that were held up together end at about the same time, and belong in one file.
enum { TRIGGER_SETTLING_NS = 50000000 };

bool rotation_prepare(struct recorder *recorder, const char *command, struct error *err)
{
    const struct record_request *request = recorder->request;
    struct utsname machine = {0};
    uname(&machine);
    return !request->every || request->viewer ||
           periods_open(&recorder->rotation.folder, request->output, machine.nodename, command,
                        err);
}

static void open_file(struct recorder *recorder)
{
    struct rotation *rotation = &recorder->rotation;
    if (recorder->request->viewer)
        rotation->file = (struct period_file){memfd_create("period", MFD_CLOEXEC),
                                              .path = xstrdup("a period in memory")};
    else
        rotation->file = periods_create(&rotation->folder, recorder->header.started_unix_ns);
    recorder->output = rotation->file.fd;
}

void rotation_begin(struct recorder *recorder)
{
    const struct record_request *request = recorder->request;
    struct rotation *rotation = &recorder->rotation;
    rotation->on_close =
        (struct on_close){request->on_close, request->every, .warn = request->warn};
    rotation->due = monotonic_ns() + request->every;
    open_file(recorder);
    recorder->collector.writer =
        trace_writer_new(recorder->output, rotation->file.path, &recorder->header);
}

void rotation_write_losses(const struct rotation *rotation, struct trace_writer *writer)
{
    SCOPED(free_pointer)
    char *what =
        xasprintf("%s earlier period%s", format_count(rotation->lost).text, plural(rotation->lost));
    if (rotation->lost)
        trace_writer_missing(writer, what, "%s", rotation->loss.message);
}

// Takes over a file whose writer has finished with `err`.
static bool deliver(struct recorder *recorder, struct period_file *file, struct error *err)
{
    const struct record_request *request = recorder->request;
    struct record_result *result = recorder->result;
    struct rotation *rotation = &recorder->rotation;
    if (request->viewer && !err->kind)
        request->viewer->period(request->viewer->context, file->fd, file->path);
    if (!request->viewer && periods_publish(file, err)) {
        destination_close(&result->output);
        result->output = (struct destination){.fd = fcntl(file->fd, F_DUPFD_CLOEXEC, 0),
                                              .path = xstrdup(file->path)};
        result->periods++;
        rotation->lost = 0;
        on_close_start(&rotation->on_close, file->path);
    }
    period_file_close(file);
    if (request->keep_size)
        periods_trim(&rotation->folder, request->keep_size);
    result->lost_periods += err->kind != ERR_NONE;
    return !err->kind;
}

static void count_loss(struct recorder *recorder, const struct error *err)
{
    recorder->rotation.loss = *err;
    SCOPED(free_pointer)
    char *sentence = xasprintf("%s; periods are lost until one can be written", err->message);
    if (!recorder->rotation.lost++)
        recorder->request->warn(sentence);
}

static void rotate(struct recorder *recorder)
{
    struct collector *collector = &recorder->collector;
    struct rotation *rotation = &recorder->rotation;
    struct trace_writer *ended = collector->writer;
    recorder_census(recorder);
    recorder_drain(recorder);
    uint64_t now = timebase_now(&recorder->timebase), unix_now = moment_now();
    recorder_write_so_far(recorder, now);
    recorder_write_ending(recorder);
    triggers_free(&recorder->triggers);
    recorder->triggers = (struct triggers){.keep = recorder->request->keep};
    collector->view.header->trigger_floor = rotation->triggered = 0;

    recorder->header.ticks_per_second = recorder->timebase.ticks_per_second;
    recorder->header.start_ticks = now;
    recorder->header.started_unix_ns = unix_now;
    struct period_file file = rotation->file;
    open_file(recorder);
    collector_next_epoch(
        collector,
        trace_writer_successor(ended, recorder->output, rotation->file.path, &recorder->header),
        now);
    struct error err = {0};
    trace_writer_finish(ended, now, &err);
    if (!deliver(recorder, &file, &err))
        count_loss(recorder, &err);
}

void rotation_poll(struct recorder *recorder)
{
    const struct record_request *request = recorder->request;
    struct rotation *rotation = &recorder->rotation;
    if (!request->every)
        return;
    uint64_t now = monotonic_ns();
    on_close_poll(&rotation->on_close);
    if (recorder->triggers.incidents.count && !rotation->triggered)
        rotation->triggered = now;
    if (now >= rotation->due) {
        rotation->early_ends = 0;
        rotate(recorder);
        // After a pause of the recorder, the schedule starts anew.
        rotation->due = rotation->due + request->every;
        if (rotation->due < monotonic_ns() + request->every / 2)
            rotation->due = monotonic_ns() + request->every;
    } else if (rotation->triggered && now - rotation->triggered >= TRIGGER_SETTLING_NS &&
               rotation->early_ends < request->keep) {
        rotation->early_ends++;
        rotate(recorder);
    }
}

bool rotation_conclude(struct recorder *recorder, struct error *err)
{
    bool delivered = deliver(recorder, &recorder->rotation.file, err);
    on_close_finish(&recorder->rotation.on_close);
    return delivered;
}

void rotation_free(struct rotation *rotation)
{
    periods_free(&rotation->folder);
}
