#include "cli/record_runs.h"

#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "analysis/merge/merge.h"
#include "base/scratch.h"
#include "cli/usage/terminal.h"
#include "record/control/signals.h"

// What a program inherits, and a recording changes in us. Every run must start as the first did.
struct inheritance {
    struct sigaction actions[NSIG];
    sigset_t mask;
    struct rlimit files;
    off_t input; // where standard input stood, if it can seek
};

static void inheritance_save(struct inheritance *saved)
{
    for (int number = 1; number < NSIG; number++)
        sigaction(number, NULL, &saved->actions[number]);
    sigprocmask(SIG_SETMASK, NULL, &saved->mask);
    getrlimit(RLIMIT_NOFILE, &saved->files);
    saved->input = lseek(STDIN_FILENO, 0, SEEK_CUR);
}

static void inheritance_restore(const struct inheritance *saved)
{
    for (int number = 1; number < NSIG; number++)
        sigaction(number, &saved->actions[number], NULL);
    sigprocmask(SIG_SETMASK, &saved->mask, NULL);
    setrlimit(RLIMIT_NOFILE, &saved->files);
    if (saved->input >= 0)
        lseek(STDIN_FILENO, saved->input, SEEK_SET);
}

// Returns whether the run was added. `err` may hold a failure even then.
static bool add_run(struct merge *merge, run_recorder *record, void *context,
                    struct record_result *result, struct error *err)
{
    SCOPED(close_fd) int scratch = scratch_open(err);
    if (scratch < 0)
        return false;
    SCOPED(free_pointer) char *path = xasprintf("/proc/self/fd/%d", scratch);
    record(context, path, result, err);
    destination_close(&result->output);
    SCOPED(trace_close)
    struct trace *trace = result->written ? trace_open_fd(dup(scratch), "a run", err) : NULL;
    return trace && merge_add(merge, trace, err);
}

bool record_runs(uint64_t runs, enum trace_mode mode, const char *output, run_recorder *record,
                 void *context, struct record_result *result, struct error *err)
{
    SCOPED(output_discard) struct output out = {0};
    if (!destination_begin(&out, output, NULL, 0, err))
        return false;
    fcntl(fileno(out.file), F_SETFD, FD_CLOEXEC);
    SCOPED(merge_free)
    struct merge *merge = merge_new(mode >= MODE_TRACE ? MERGE_TIMELINE : MERGE_PROFILE, true,
                                    fileno(out.file), output);
    struct inheritance first = {0};
    inheritance_save(&first);
    uint64_t done = 0;
    int first_status = 0;
    for (bool goes_on = true; goes_on && done < runs;) {
        inheritance_restore(&first);
        goes_on = add_run(merge, record, context, result, err);
        first_status = done ? first_status : result->wait_status;
        done += goes_on;
        goes_on &= !err->kind && !signals_interrupted_at() && !WIFSIGNALED(result->wait_status) &&
                   result->wait_status == first_status;
    }
    if (done && done < runs)
        print_warning("stopped after %" PRIu64 " of %" PRIu64 " runs, since the last %s", done,
                      runs,
                      signals_interrupted_at() ? "was interrupted"
                      : err->kind || WIFSIGNALED(result->wait_status)
                          ? "failed"
                          : "ended with another status than the first");
    bool is_file = out.target;
    result->written =
        done && merge_finish(merge, err) && destination_commit(&out, &result->output.news, err);
    result->output.path = xstrdup(output);
    result->output.fd = result->written && is_file ? open(output, O_RDONLY | O_CLOEXEC) : -1;
    return !err->kind;
}
