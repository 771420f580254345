#include <limits.h>
#include <unistd.h>

#include "base/units.h"
#include "cli/usage/command.h"
#include "cli/usage/terminal.h"
#include "collect/proc.h"
#include "collect/recover.h"
#include "record/channel.h"
#include "trace/destination.h"

#define DEFAULT_SNAPSHOT "fluoro-snapshot.data"

struct settings {
    const char *output;
    bool quiet;
};

static const struct option options[] = {
    {"output", 'o', OPTION_FILE, offsetof(struct settings, output), "FILE",
     .help = "write the snapshot here (default " DEFAULT_SNAPSHOT ")"},
    {"quiet", 'q', OPTION_FLAG, offsetof(struct settings, quiet), .help = "print only errors"},
    {0},
};

static bool take(pid_t pid, int file, struct recovery *recovery, struct error *err)
{
    enum channel_answer answer = channel_ask(pid, file, err);
    if (answer != ANSWER_NOT_OURS)
        return answer == ANSWER_DONE;
    if (!recover_snapshot(pid, file, recovery, err) || recovery->arena)
        return !err->kind;
    if (!proc_status(pid, "Tgid"))
        return error_set(
            err, ERR_DATA,
            "there is no process %d; give the id of a recorded program or of its recorder", pid);
    return error_set(err, ERR_DATA,
                     "process %d is not being recorded; start with `fluoro record -p %d`", pid,
                     pid);
}

static int run(void *argument, int count, char **operands, struct error *err)
{
    const struct settings *settings = argument;
    uint64_t pid = 0;
    if (count != 1 || !parse_count(operands[0], &pid, err) || !pid || pid > INT_MAX) {
        error_set(err, ERR_USAGE, "give one process id, as in `fluoro snapshot 4242`");
        return STATUS_USAGE;
    }
    SCOPED(recovery_free) struct recovery recovery = {0};
    SCOPED(output_discard) struct output out = {0};
    SCOPED(free_pointer) char *news = NULL;
    if (!destination_begin(&out, settings->output, NULL, 0, err) ||
        !take((pid_t)pid, fileno(out.file), &recovery, err) ||
        !destination_commit(&out, &news, err))
        return STATUS_FAILED;
    if (news && !settings->quiet)
        print_message("%s", news);
    if (recovery.dead && unlink(recovery.arena) == 0 && !settings->quiet)
        print_message("process %d has ended; recovered its buffers and removed %s", (int)pid,
                      recovery.arena);
    if (!settings->quiet)
        print_message("wrote %s; next: fluoro report %s", settings->output, settings->output);
    return STATUS_OK;
}

const struct command snapshot_command = {
    .name = "snapshot",
    .summary = "save what a running recording holds now",
    .usage = "PID [-o FILE]",
    .description =
        "PID is that of a recorded program or of its recorder. Neither is paused, and the "
        "recording goes on. "
        "Calls that are open are closed at the moment of the snapshot and marked unfinished.\n\n"
        "A process that records itself (fluoro.h, FLUORO_OPTIONS) can also be dead: its buffers "
        "are then "
        "recovered from /dev/shm, and removed from there.",
    .examples = "fluoro snapshot 4242\nfluoro snapshot $(pidof server) -o before-restart.data",
    .options = options,
    .settings_size = sizeof(struct settings),
    .defaults = &(const struct settings){.output = DEFAULT_SNAPSHOT},
    .run = run,
};
