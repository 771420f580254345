// Connects the kernel's records to their consumers, and accounts for what the kernel withheld.
#include <inttypes.h>

#include "record/recorder.h"

static bool wants_switches(const struct record_request *request)
{
    return request->mode >= MODE_TRACE && !request->no_switches;
}

void recorder_observe(struct recorder *recorder, pid_t pid, bool running)
{
    struct rings_options options = {.running = running,
                                    .switches = wants_switches(recorder->request)};
    recorder->rings = rings_open(pid, &options, &recorder->rings_refusal);
    if (!recorder->rings)
        return;
    if (options.switches)
        waits_listen(&recorder->waits, recorder->rings, &recorder->collector, &recorder->timebase);
}

void recorder_drain_kernel(struct recorder *recorder, bool final)
{
    if (recorder->rings)
        timebase_update(&recorder->timebase);
    rings_drain(recorder->rings, final);
}

void recorder_note_kernel(struct recorder *recorder)
{
    struct trace_writer *writer = recorder->collector.writer;
    if (!wants_switches(recorder->request))
        return;
    if (!recorder->rings) {
        SCOPED(free_pointer)
        char *sentence =
            xasprintf("cannot record context switches: %s", recorder->rings_refusal.message);
        trace_writer_note(writer, sentence);
    }
    uint64_t lost = rings_status(recorder->rings).lost_records;
    if (lost)
        trace_writer_missing(
            writer, "context switches",
            "the kernel dropped at least %" PRIu64 ", so some waiting counts as running", lost);
}
