#include "record/record.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/resource.h>
#include <sys/utsname.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "base/moment.h"
#include "base/strings.h"
#include "record/channel.h"
#include "record/control/attach.h"
#include "record/control/launch.h"
#include "record/control/obstacles.h"
#include "record/control/running/detours.h"
#include "record/control/sandbox.h"
#include "record/control/signals.h"
#include "record/recorder.h"

enum {
    MS = 1000000,
    SHORTEST_SLEEP = MS / 2,
    LONGEST_SLEEP = TRACE_LOOK_NS,
    UNOBSERVED_SLEEP = 2 * MS,
    LEAVING_TIME = 100 * MS, // for which the sites stay on, so that a probe can unmap the arena
    CENSUS_INTERVAL = 100 * MS,
    CENSUS_SHARE = 400, // the census takes at most this fraction of the time
    FLUSH_INTERVAL = 1000 * MS,
    // A process is between arenas while it execs, so a program's remaining children get this long
    // to show up. It is also how long they can linger without being called daemons.
    GRACE = 250 * MS,
};

_Static_assert((int)MODE_PROFILE == ARENA_PROFILE && (int)MODE_COUNT == ARENA_COUNT &&
                   (int)MODE_TRACE == ARENA_TRACE && (int)MODE_FLIGHT == ARENA_FLIGHT,
               "modes are numbered alike");

static bool open_arena(struct recorder *recorder, struct error *err)
{
    struct record_request *request = recorder->request;
    timebase_start(&recorder->timebase,
                   !recorder->foreign.architecture && request->mode != MODE_COUNT);
    struct arena_config config = {
        .mode = request->mode,
        .clock = recorder->timebase.clock,
        .ticks_per_second = recorder->timebase.ticks_per_second,
        .min_ticks = timebase_ticks(&recorder->timebase, request->min_time),
        .max_depth = request->max_depth,
        .lossless = request->mode == MODE_TRACE && (!request->pid || request->lossless),
        .launched = !request->pid};
    config.safe_filters = request->pid ? 0 : sandbox_safe_filters();
    choice_configure(&request->choice, &config);
    if (!host_create(&recorder->host, &config, request->memory, request->pid, err))
        return false;
    recorder->handover = request->pid ? -1 : handover_listen(recorder->host.nonce);
    request->choice.watches.table = host_watches(&recorder->host);
    request->choice.watches.ticks_per_second = config.ticks_per_second;
    recorder->collector.plans = &request->choice.watches.plans;
    recorder->collector.view = recorder->host.view;
    recorder->collector.config = recorder->host.config;
    recorder->budget = (struct budget){.share = request->budget,
                                       .choice = &request->choice,
                                       .timebase = &recorder->timebase,
                                       .nonce = recorder->host.nonce,
                                       .emulated = recorder->foreign.architecture};
    return true;
}

static bool open_file(struct recorder *recorder, struct error *err)
{
    const struct record_request *request = recorder->request;
    struct destination *output = &recorder->result->output;
    if (!destination_open(output, request->output, err))
        return false;
    if (output->diverted) {
        SCOPED(free_pointer)
        char *sentence =
            xasprintf("another recording is being written to %s, so this one goes to %s",
                      request->output, output->path);
        request->warn(sentence);
    }
    recorder->output = output->fd;
    recorder->collector.writer = trace_writer_new(output->fd, output->path, &recorder->header);
    return true;
}

// `command` must last until the recording is complete.
static bool open_output(struct recorder *recorder, const char *command, struct error *err)
{
    const struct record_request *request = recorder->request;
    const char *foreign = recorder->foreign.architecture;
    static struct utsname machine;
    uname(&machine);
    recorder->header =
        (struct trace_header){.mode = request->mode,
                              .command = command,
                              .host = machine.nodename,
                              .architecture = foreign ? foreign : machine.machine,
                              .clock = timebase_name(recorder->timebase.clock),
                              .options = request->options,
                              .ticks_per_second = recorder->timebase.ticks_per_second,
                              .start_ticks = timebase_now(&recorder->timebase),
                              .started_unix_ns = moment_now(),
                              .period_ns = request->every,
                              .labels = request->labels,
                              .label_count = request->label_count,
                              .runs = 1,
                              .has_waits = recorder->waits.collector != NULL};
    if (request->every)
        rotation_begin(recorder);
    else if (!open_file(recorder, err))
        return false;
    trace_writer_flush(recorder->collector.writer);
    recorder->listeners[0] = channel_listen(getpid());
    // Each traced process and each file takes a descriptor.
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
    return true;
}

struct schedule {
    uint64_t started, census, flush, budget;
    uint64_t orphaned_at; // when the program itself was found to have ended
    uint64_t review;      // when all the processes are next gone through
    size_t governed;      // the tracees that there had been when `budget` was set
    uint64_t unused_since;
    bool told_of_patterns, told_of_daemon;
};

static void warn_so_far(void *context, const char *sentence)
{
    SCOPED(free_pointer) char *text = xasprintf("so far, %s", sentence);
    ((const struct recorder *)context)->request->warn(text);
}

static uint64_t thread_cpu_ns(void)
{
    struct timespec used;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    return (uint64_t)used.tv_sec * NS_PER_SECOND + (uint64_t)used.tv_nsec;
}

static void do_chores(struct recorder *recorder, struct schedule *schedule, uint64_t now)
{
    struct collector *collector = &recorder->collector;
    if (now >= schedule->budget || schedule->governed != collector->total_tracees) {
        schedule->budget = UINT64_MAX;
        schedule->governed = collector->total_tracees;
        EACH_TRACEE (tracee, collector)
            schedule->budget =
                MIN(schedule->budget, budget_govern(&recorder->budget, collector, tracee));
    }
    recorder_serve_snapshots(recorder);
    recorder_serve_latecomers(recorder);
    if (now >= schedule->review) {
        uint64_t began = thread_cpu_ns();
        recorder_look_for_ends(recorder);
        account_review(&recorder->account);
        schedule->review =
            now + MIN((thread_cpu_ns() - began) * CENSUS_SHARE, (uint64_t)CENSUS_INTERVAL);
    }
    if (now >= schedule->census) {
        recorder_census(recorder);
        schedule->census =
            now + MAX((uint64_t)CENSUS_INTERVAL, (monotonic_ns() - now) * CENSUS_SHARE);
    }
    if (now < schedule->flush)
        return;
    schedule->flush = now + FLUSH_INTERVAL;
    // A process that was attached to does not offer the libraries that it loads.
    if (recorder->control_at && recorder->patcher.wanted)
        detours_install(&recorder->patcher, recorder->request->pid, recorder->control_at);
    // What has been written stays readable if we are killed. That takes another copy of the tables,
    // which a period, being hidden until it is whole, does without.
    if (collector->config.mode != ARENA_FLIGHT && !recorder->request->every) {
        EACH_TRACEE (tracee, collector)
            collector_refresh(collector, tracee);
        collector_write_losses(collector);
        trace_writer_flush(collector->writer);
    }
    watches_warn(&recorder->request->choice.watches, recorder->request->warn);
    if (!schedule->told_of_patterns && collector->catalog.tokens.count &&
        now - schedule->started > UINT64_C(2) * FLUSH_INTERVAL) {
        choice_report_unmatched(&recorder->request->choice, &collector->catalog, warn_so_far,
                                recorder);
        schedule->told_of_patterns = true;
    }
}

static bool program_runs(const struct recorder *recorder)
{
    pid_t pid = recorder->request->pid;
    if (!pid)
        return recorder->child;
    // A zombie has no memory, and so no such field.
    return recorder->collector.total_tracees ? recorder->collector.live_tracees
                                             : proc_status(pid, "VmSize") > 0;
}

static bool goes_on(struct recorder *recorder, struct schedule *schedule, uint64_t now)
{
    const struct record_request *request = recorder->request;
    uint64_t interrupted = signals_interrupted_at();
    if (recorder->overwritten || recorder->refusal ||
        (!request->every && trace_writer_failed(recorder->collector.writer)) ||
        (request->viewer && !request->viewer->poll(request->viewer->context)) ||
        (request->duration && now - schedule->started >= request->duration) ||
        (request->pid && interrupted))
        return false;
    if (program_runs(recorder))
        return true;
    schedule->orphaned_at = schedule->orphaned_at ? schedule->orphaned_at : now;
    if (request->pid)
        return false;
    if (!host_in_use(&recorder->host)) {
        schedule->unused_since = schedule->unused_since ? schedule->unused_since : now;
        // A process may join, and clear its variables, between the first look and the second.
        return !interrupted && now - schedule->unused_since < GRACE &&
               (launch_may_be_joined(recorder->launched, &recorder->host) ||
                host_in_use(&recorder->host));
    }
    schedule->unused_since = 0;
    bool lingers = now - schedule->orphaned_at > GRACE;
    if (interrupted > schedule->orphaned_at ||
        (lingers && interrupted + FLUSH_INTERVAL > schedule->orphaned_at))
        return false;
    if (lingers && !schedule->told_of_daemon) {
        request->inform("the program has ended; waiting for the traced processes that it left "
                        "running (Ctrl-C ends the recording and leaves them be)");
        schedule->told_of_daemon = true;
    }
    return true;
}

static void follow(struct recorder *recorder)
{
    uint64_t now = monotonic_ns(), sleep = SHORTEST_SLEEP;
    struct schedule schedule = {
        .started = now, .census = now + CENSUS_INTERVAL / 4, .flush = now + FLUSH_INTERVAL};
    for (;;) {
        uint32_t bell = host_bell(&recorder->host);
        recorder->overwritten = !host_intact(&recorder->host);
        bool busy = false;
        if (!recorder->overwritten) {
            recorder->faults |= recorder->host.view.header->faults;
            recorder_notice_ends(recorder);
            busy = recorder_drain(recorder);
            do_chores(recorder, &schedule, now = monotonic_ns());
        }
        if (!goes_on(recorder, &schedule, now))
            return;
        rotation_poll(recorder);
        // Without the kernel's records, another process's end has the time at which we notice it.
        bool unobserved = !recorder->rings && recorder->collector.live_tracees > 1;
        uint64_t longest = unobserved ? UNOBSERVED_SLEEP : LONGEST_SLEEP;
        sleep = busy ? SHORTEST_SLEEP : MIN(2 * sleep, longest);
        // Looks at even intervals could fall in step with the program, and always miss its waits.
        uint64_t uneven = sleep * 3 / 4 + (uint64_t)random() % (sleep / 2);
        uint64_t until_budget = schedule.budget - MIN(schedule.budget, monotonic_ns());
        if (!recorder->backlog)
            host_sleep(&recorder->host, bell,
                       MIN(uneven, MAX(until_budget, (uint64_t)SHORTEST_SLEEP)));
    }
}

static const char *why_empty(const struct recorder *recorder)
{
    const struct collector *collector = &recorder->collector;
    if (collector->buffers_read || collector->losses.lost_events ||
        collector->losses.filtered_calls)
        return NULL;
    if (recorder->patcher.wanted && !recorder->refusal)
        return "none of the functions that were asked for was traced and ran. `fluoro list FILE` "
               "shows those of a program or a library";
    if (recorder->account.told || recorder->refusal)
        return "the code that has sleds was not traced, for the reasons above";
    if (!collector->catalog.tokens.count && recorder->child_has_runtime)
        return "the program has Fluoro's runtime, but nothing that ran has sleds. Compile its "
               "objects through `fluoro cc` too; `fluoro doctor PROGRAM` checks one";
    if (!collector->catalog.tokens.count && recorder->request->pid)
        return "the process has no sleds. Build its program with `fluoro cc`, or start it under "
               "`fluoro record --patch '*'`";
    if (!collector->catalog.tokens.count)
        return "nothing that ran has sleds. Build the program with `fluoro cc`, as in `fluoro cc "
               "gcc -O2 -g app.c -o app`, or trace it as it is with --patch '*'";
    if (recorder->request->choice.skipped_functions)
        return "none of the chosen functions ran. Widen --only or --skip; `fluoro list PROGRAM` "
               "shows the names";
    if (recorder->request->pid)
        return "the process made no traced call while we were attached. Record for longer, or "
               "while it has work";
    return "no function with sleds ran. `fluoro list PROGRAM` shows which have them";
}

static void stop_handing_over(struct recorder *recorder)
{
    close_fd(&recorder->handover);
    recorder->handover = -1;
}

typedef void leaving_step(const struct host *host, pid_t pid, uint64_t control_at);

static void for_each_process(struct recorder *recorder, leaving_step *step)
{
    if (recorder->control_at)
        step(&recorder->host, recorder->request->pid, recorder->control_at);
    EACH_TRACEE (tracee, &recorder->collector)
        if (tracee->pid && tracee->pid != recorder->request->pid)
            step(&recorder->host, tracee->pid, tracee->facts.control);
}

// Only a process can unmap its share of the arena, and only a probe makes it do so.
static void detach(struct recorder *recorder)
{
    for_each_process(recorder, attach_dismiss);
    uint64_t deadline = monotonic_ns() + LEAVING_TIME;
    while (recorder->collector.live_tracees && host_in_use(&recorder->host) &&
           monotonic_ns() < deadline)
        usleep(SHORTEST_SLEEP / 1000);
    for_each_process(recorder, attach_leave);
    if (recorder->control_at && recorder->patcher.wanted)
        detours_remove(recorder->request->pid, recorder->control_at);
}

static bool conclude(struct recorder *recorder, struct error *err)
{
    const struct record_request *request = recorder->request;
    SCOPED(buffers_free) struct buffer_list buffers = {0};
    uint64_t now = timebase_now(&recorder->timebase);
    stop_handing_over(recorder);
    if (!recorder->overwritten) {
        recorder_notice_ends(recorder);
        recorder_look_for_ends(recorder);
        now = recorder_capture(recorder, &buffers);
        recorder->faults |= recorder->host.view.header->faults;
    }
    if (recorder->refusal) {
        SCOPED(free_pointer) char *why = obstacle_in_joining(recorder->refusal, geteuid());
        trace_writer_missing(recorder->collector.writer, "all calls", "%s", why);
        error_set(&recorder->failure, ERR_IO, "process %d was not recorded: %s", request->pid, why);
    }
    detach(recorder);
    host_close(&recorder->host);

    bool written = recorder_finish(recorder, &buffers, now, err);
    if (request->every)
        written = rotation_conclude(recorder, err);
    // A network file system reports a failed write when any descriptor of the file is closed.
    else if (close(dup(recorder->output)) != 0 && written)
        written = error_errno(err, "cannot write %s", recorder->result->output.path);
    recorder->result->written = written || recorder->result->periods;
    recorder->result->pid = request->pid ? request->pid : recorder->launched;
    recorder->result->empty = why_empty(recorder);
    uint32_t first_rate = request->sample_rate + request->boost_rate;
    recorder->result->sampled =
        first_rate &&
        sampling_is_enough(&(struct trace_sampling){.count = sampler_count(recorder->sampler),
                                                    .period = NS_PER_SECOND / first_rate});
    recorder->result->no_sleds = !recorder->collector.catalog.tokens.count &&
                                 !recorder->child_has_runtime && !recorder->account.told &&
                                 !recorder->patcher.wanted;
    if (written && recorder->failure.kind)
        *err = recorder->failure;
    return !err->kind;
}

// A mistake in what to capture is best found before the program is touched.
static bool check_captures(struct recorder *recorder, const char *program, struct error *err)
{
    const struct choice *choice = &recorder->request->choice;
    if (!program || !choice_captures(choice))
        return true;
    SCOPED(free_pointer) char *name = realpath(program, NULL);
    struct catalog_file *file =
        catalog_open(&recorder->collector.catalog, program, name ?: program);
    return !file || !file->binary || choice_check_captures(choice, file->binary, err);
}

static bool record_running(struct recorder *recorder, struct error *err)
{
    struct record_request *request = recorder->request;
    pid_t leader = (pid_t)proc_status(request->pid, "Tgid");
    request->pid = leader ? leader : request->pid;
    if (!attach_locate(&recorder->patcher, request->pid, &recorder->control_at, err))
        return false;
    // The name is ours alone, so it also keeps two recorders from attaching at once.
    if (channel_ask(request->pid, -1, IGNORE_ERROR) == ANSWER_DONE ||
        (recorder->listeners[1] = channel_listen(request->pid)) < 0)
        return error_set(err, ERR_DATA,
                         "process %d is being recorded already; `fluoro snapshot %d` gives what "
                         "that recording holds",
                         request->pid, request->pid);
    SCOPED(free_pointer)
    char *program = xasprintf("/proc/%d/exe", proc_living_thread(request->pid));
    SCOPED(free_pointer) char *command = proc_command(request->pid);
    if (!check_captures(recorder, program, err) || !rotation_prepare(recorder, command, err) ||
        !open_arena(recorder, err))
        return false;
    signals_handle(0, &recorder->host.view.header->doorbell);
    recorder_observe(recorder, request->pid, true);
    if (!recorder->control_at && !recorder->sampler)
        return error_set(
            err, ERR_DATA,
            "process %d has no Fluoro runtime, and is not sampled: %s. Build its program "
            "with `fluoro cc`, or start it under `fluoro record`",
            request->pid,
            request->sample_rate ? recorder->rings_refusal.message : "--sample-rate is off");
    if (!recorder->control_at && patcher_wants_any(&recorder->patcher))
        request->warn(
            "the process has no Fluoro runtime, so it is only sampled. To patch it, start "
            "it under `fluoro record` or build it with `fluoro cc`");
    if (recorder->control_at &&
        !attach_enter(&recorder->host, &recorder->patcher, request->pid, recorder->control_at, err))
        return false;
    if (!open_output(recorder, command, err)) {
        attach_leave(&recorder->host, request->pid, recorder->control_at);
        return false;
    }
    if (!request->duration)
        request->inform("attached; Ctrl-C ends the recording and leaves the program running");
    follow(recorder);
    return conclude(recorder, err);
}

static char *join_words(char *const *words)
{
    char *text = xstrdup(*words);
    while (*++words) {
        string_append(&text, " %s", *words);
    }
    return text;
}

// Whatever became of the recording, the program runs to its end.
static void outlive_child(struct recorder *recorder, const struct error *err)
{
    host_close(&recorder->host);
    stop_handing_over(recorder);
    if (!recorder->child)
        return;
    if (err->kind && !recorder->result->exec_error) {
        SCOPED(free_pointer)
        char *sentence = xasprintf("%s; the program goes on unrecorded", err->message);
        recorder->request->warn(sentence);
    }
    while (waitpid(recorder->child, &recorder->result->wait_status, 0) < 0 && errno == EINTR)
        continue;
}

static bool record_new(struct recorder *recorder, struct error *err)
{
    const struct record_request *request = recorder->request;
    struct foreign *foreign = &recorder->foreign;
    if (!foreign_recognise(foreign, request->command, &recorder->collector.catalog, err))
        return false;
    SCOPED(free_pointer) char *program = launch_find(request->command[0]);
    if (!check_captures(recorder, program, err) ||
        !rotation_prepare(recorder, request->command[0], err))
        return false;
    bool traced = open_arena(recorder, err);
    patcher_expect(&recorder->patcher, program);
    struct launch launch;
    signals_hold();
    if (!launch_prepare(&launch, foreign->command ? foreign->command : request->command,
                        traced ? &recorder->host : NULL, &recorder->collector.catalog,
                        request->preload && !foreign->architecture, err))
        return false;
    recorder->child = recorder->launched = launch.pid;
    recorder->child_has_runtime = launch.has_runtime;
    signals_handle(launch.pid, traced ? &recorder->host.view.header->doorbell : NULL);
    recorder_observe(recorder, launch.pid, false);
    account_expect(&recorder->account, launch.pid, request->command[0]);
    recorder->result->exec_error = errno = launch_go(&launch);
    SCOPED(free_pointer) char *command = join_words(request->command);
    if (recorder->result->exec_error) {
        error_errno(err, "cannot run %s", request->command[0]);
    } else if (traced && open_output(recorder, command, err)) {
        follow(recorder);
        conclude(recorder, err);
    }
    outlive_child(recorder, err);
    return !err->kind;
}

bool record_run(struct record_request *request, struct record_result *result, struct error *err)
{
    *result = (struct record_result){.output = DESTINATION_CLOSED};
    struct recorder recorder = {.request = request,
                                .result = result,
                                .host.fd = -1,
                                .triggers.keep = request->keep,
                                .output = -1,
                                .listeners = {-1, -1},
                                .handover = -1,
                                .ends = epoll_create1(EPOLL_CLOEXEC),
                                .pid_namespace = proc_stat(getpid(), "ns/pid").st_ino};
    recorder.patcher = (struct patcher){.choice = &request->choice,
                                        .catalog = &recorder.collector.catalog,
                                        .waits = request->waits};
    bool recorded = request->pid ? record_running(&recorder, err) : record_new(&recorder, err);
    signals_restore_defaults();
    close_fd(&recorder.listeners[0]);
    close_fd(&recorder.listeners[1]);
    foreign_free(&recorder.foreign);
    account_free(&recorder.account);
    rotation_free(&recorder.rotation);
    triggers_free(&recorder.triggers);
    late_objects_free(&recorder.late);
    close_fd(&recorder.ends);
    sampler_free(&recorder.sampler);
    rings_close(&recorder.rings);
    waits_free(&recorder.waits);
    returns_free(&recorder.returns);
    blocking_free(&recorder.blocking);
    patcher_free(&recorder.patcher);
    collector_free(&recorder.collector);
    host_destroy(&recorder.host);
    return recorded;
}
