// Connects the kernel's records to their consumers, and accounts for what the kernel withheld.
#include <inttypes.h>

#include <string.h>

#include "record/recorder.h"
#include "record/unprobed.h"

// The samples of an emulated program would be those of its emulator.
static uint32_t sample_rate(const struct recorder *recorder)
{
    return recorder->foreign.architecture ? 0 : recorder->request->sample_rate;
}

// In a profile, only samples can tell where a thread waited.
static bool wants_switches(const struct recorder *recorder)
{
    const struct record_request *request = recorder->request;
    return !request->no_switches &&
           (request->mode == MODE_PROFILE ? sample_rate(recorder) : request->mode >= MODE_TRACE);
}

void recorder_observe(struct recorder *recorder, pid_t pid, bool running)
{
    struct rings_options options = {running, wants_switches(recorder), sample_rate(recorder),
                                    sample_rate(recorder) ? recorder->request->boost_rate : 0,
                                    recorder->request->waits};
    recorder->blocking = (struct blocking){&recorder->collector, &recorder->patcher,
                                           .timebase = &recorder->timebase};
    recorder->collector.wait_read = options.wakes ? blocking_take : NULL;
    recorder->collector.wait_listener = &recorder->blocking;
    struct rings *rings = recorder->rings = rings_open(pid, &options, &recorder->rings_refusal);
    recorder->program_namespace = proc_stat(pid, "ns/pid").st_ino;
    recorder->account = (struct account){.lives.catalog = &recorder->collector.catalog,
                                         .timebase = &recorder->timebase,
                                         .nonce = recorder->host.nonce,
                                         .attached = running ? pid : 0};
    if (running)
        account_survey(&recorder->account);
    recorder->returns = (struct returns){&recorder->collector, .timebase = &recorder->timebase};
    if (!rings)
        return;
    rings_listen(rings, returns_take, &recorder->returns);
    rings_listen(rings, lives_take, &recorder->account.lives);
    rings_listen(rings, recorder_take_thread, recorder);
    if (options.wakes)
        rings_listen(rings, blocking_take_wake, &recorder->blocking);
    if (options.switches && recorder->request->mode >= MODE_TRACE)
        waits_listen(&recorder->waits, rings, &recorder->collector, &recorder->timebase);
    if (options.sample_rate)
        recorder->sampler = sampler_new(rings, &options, &recorder->collector, &recorder->timebase,
                                        (struct stub_lookup){patcher_original, &recorder->patcher});
}

void recorder_drain_kernel(struct recorder *recorder)
{
    if (recorder->rings)
        timebase_update(&recorder->timebase);
    rings_drain(recorder->rings);
}

// Whether every call of every chosen function should be in the recording.
static bool expects_every_call(const struct recorder *recorder)
{
    const struct record_request *request = recorder->request;
    const struct collector *collector = &recorder->collector;
    return !request->pid && !request->max_depth && !request->min_time && !recorder->faults &&
           !recorder->overwritten && !recorder->account.told && !collector->losses.lost_events &&
           !collector->losses.overwritten_events && !collector->live_tracees;
}

static void note_withheld(struct recorder *recorder, struct trace_writer *writer)
{
    bool switches = wants_switches(recorder), samples = sample_rate(recorder);
    uint64_t lost = rings_status(recorder->rings).lost_records - recorder->told_lost_records;
    recorder->told_lost_records += lost;
    if (!recorder->rings) {
        SCOPED(free_pointer)
        char *what = xasprintf("%s%sthe check for untraced children", samples ? "samples, " : "",
                               switches ? "context switches and " : "");
        trace_writer_missing(writer, what, "%s", recorder->rings_refusal.message);
    } else if (lost) {
        trace_writer_missing(writer,
                             switches ? "context switches" : "the check for untraced children",
                             "the kernel dropped at least %" PRIu64 " of its records%s", lost,
                             switches ? ", so at those times a thread's state is unknown" : "");
    }
}

void recorder_note_kernel(struct recorder *recorder)
{
    struct trace_writer *writer = recorder->collector.writer;
    sampler_write(recorder->sampler);
    // The default budget promises less than one that was asked for.
    if (strstr(recorder->request->options, "--budget"))
        budget_note_counting(&recorder->budget, sampler_count(recorder->sampler),
                             sampler_probe_count(recorder->sampler), writer);
    account_write(&recorder->account, writer);
    if (expects_every_call(recorder))
        unprobed_write(&recorder->collector.catalog, &recorder->request->choice, writer);
    note_withheld(recorder, writer);
}
