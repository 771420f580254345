#include "runtime/api/run.h"

#include <errno.h>
#include <fcntl.h>
#include <fluoro.h>
#include <sys/stat.h>
#include <sys/utsname.h>

#include "runtime/api/api.h"
#include "runtime/api/symbols.h"
#include "runtime/engine/arena/listing.h"
#include "runtime/engine/arena/notes.h"
#include "runtime/engine/arena/pool.h"
#include "runtime/engine/recording.h"
#include "runtime/engine/sites/patching.h"
#include "runtime/engine/spans/names.h"
#include "runtime/os/clock.h"
#include "runtime/os/heap.h"
#include "runtime/os/say.h"
#include "runtime/os/text.h"

struct run *current_run;

static void complain(struct run *run)
{
    if (run->output.error && !run->complained)
        say_as_fluoro("cannot write %s: %s", run->output.file.path, say_error(run->output.error));
    run->complained |= run->output.error != 0;
}

// Processes that share their options must not share a file.
static void open_output(struct run *run)
{
    struct image_file *output = &run->output;
    if (output->open || output->error || !run->pattern[0])
        return;
    if (!image_open(output, run->pattern, run->forked, run->session) && output->error == -EBUSY)
        image_open(output, run->pattern, true, run->session);
    if (output->open)
        notes_add(run->session, NOTE_OUTPUT,
                  &(struct note_output){output->file.device, output->file.inode},
                  sizeof(struct note_output), output->file.path);
}

// With no file to go to, buffers stay, for a snapshot to find.
void run_drain(struct run *run)
{
    struct session *session = run->session;
    if (!session->row->queued)
        return;
    open_output(run);
    uint32_t used =
        image_add_notes(&run->output, session, notes_size(session)) ? buffers_used(session) : 0;
    for (uint32_t index = 0; index < used && session->row->queued; index++) {
        if (buffer_state(session, index) != SLOT_FULL)
            continue;
        if (!image_add_buffer(&run->output, session, index))
            break;
        pool_recycle(session, index);
    }
    complain(run);
}

static void consume(struct session *session)
{
    if (!session->row->queued)
        return;
    HOLD_LOCK();
    if (current_run && current_run->session == session)
        run_drain(current_run);
}

static size_t put_text(char *to, size_t at, const char *text)
{
    size_t size = text_length(text) + 1;
    memcpy(to + at, text, size);
    return at + size;
}

static void note_run(const struct run *run)
{
    static struct utsname machine;
    static char head[sizeof(struct note_run) + sizeof machine], text[4096];
    struct session *session = run->session;
    struct counter_reading now = clock_compare(session->config.clock);
    sys(SYS_uname, &machine);
    struct note_run times = {now.ticks, now.ns, sys_wall_time()};
    memcpy(head, &times, sizeof times);
    size_t at = put_text(head, sizeof times, machine.machine);
    at = put_text(head, at,
                  session->config.clock == ARENA_CLOCK_COUNTER ? COUNTER_NAME : "monotonic");
    at = put_text(head, at, machine.nodename);
    api_options_describe(&run->options, text, sizeof text);
    at = put_text(head, at, text);
    long length = sys_read_file("/proc/self/cmdline", text, sizeof text);
    for (long i = 0; i + 1 < length; i++)
        if (!text[i])
            text[i] = ' ';
    notes_add(session, NOTE_RUN, head, at, text);
}

// For a session that has just claimed its row.
static void describe_process(struct run *run)
{
    long error = shared_arena_move(run->session, run->forked, run->arena_path);
    if (error && !run->forked)
        say_as_fluoro("cannot use " SHARED_ARENA_FOLDER ": %s; recording goes on, but `fluoro "
                      "snapshot` will not find this process",
                      say_error(error));
    note_run(run);
    spans_publish(run->session);
    EACH_OBJECT (object)
        if (object->shared.token)
            symbols_publish(run->session, object);
}

// The child's file waits until there is something to write, since most children soon exec.
static void forked(struct session *session)
{
    struct run *run = current_run;
    if (!run || run->session != session)
        return;
    if (run->output.open)
        log_file_close(&run->output.file);
    run->output.open = run->complained = false;
    run->output.error = run->users = 0;
    run->forked = true;
    describe_process(run);
}

// A child found no memory for an arena of its own.
static void orphaned(struct session *session)
{
    HOLD_PATCHING();
    recording_withdraw();
    session_release(session);
    current_run = NULL;
}

static struct session *create_session(const struct api_options *options)
{
    static const struct session_traits draining = {.wants = FUNCTION_RECORDED,
                                                   .erases_arguments = true,
                                                   .consume = consume,
                                                   .orphaned = orphaned,
                                                   .forked = forked};
    static const struct session_traits circling = {.wants = FUNCTION_RECORDED,
                                                   .erases_arguments = true,
                                                   .orphaned = orphaned,
                                                   .forked = forked};
    static struct arena_config config; // too large for a small stack
    uint32_t buffer_size = arena_buffer_size(options->memory);
    config.mode = options->mode;
    clock_choose(&config);
    config.max_depth = (uint32_t)options->depth;
    config.min_ticks = scale(options->min_time, config.ticks_per_second, NS_PER_SECOND);
    config.quota = shared_arena_buffers(options->memory, buffer_size);
    struct session *session =
        session_create(&config, buffer_size, options->mode == ARENA_FLIGHT ? &circling : &draining);
    if (session)
        session->config.quota = (uint32_t)(options->memory / buffer_size);
    return session;
}

void run_add_object(struct run *run, struct object *object)
{
    struct session *session = run->session;
    HOLD_PATCHING();
    if (!object->shared.token) {
        object->shared.token = 1;
        symbols_publish(session, object);
        for (size_t id = 1; id <= object->shared.site_count; id++)
            object_flags(object)[id] |= FUNCTION_RECORDED;
    }
    uint32_t faults = object_patch(object, NULL);
    atomic_fetch_or(&session->view.header->faults, faults);
    if (faults & FAULT_PATCHING)
        say_as_fluoro("the system does not allow patching %s, so its calls are not recorded",
                      object->path);
}

static void unlink_arena(struct run *run)
{
    if (run->arena_path[0])
        sys(SYS_unlinkat, AT_FDCWD, run->arena_path, 0);
    run->arena_path[0] = '\0';
}

static void discard(struct run *run)
{
    if (run->session)
        session_release(run->session);
    sessions_reclaim();
    heap_give(run, sizeof *run);
}

static int prepare(struct run *run, const char *options, const char *source, bool strict)
{
    if (!api_options_parse(&run->options, options, source) && strict)
        return FLUORO_BAD_OPTIONS;
    if (run->options.output[0] &&
        !path_anchor(run->pattern, sizeof run->pattern, run->options.output)) {
        say_as_fluoro("%s: the output's path is too long", source);
        return FLUORO_BAD_OPTIONS;
    }
    run->session = create_session(&run->options);
    if (!run->session) {
        say_as_fluoro("%s: out of memory; try a smaller memory=", source);
        return FLUORO_NO_MEMORY;
    }
    describe_process(run);
    open_output(run);
    complain(run);
    return strict && run->output.error ? FLUORO_WRITE_FAILED : FLUORO_OK;
}

int run_start(const char *options, const char *source, bool strict)
{
    struct run *run = heap_take(sizeof *run);
    if (!run)
        return FLUORO_NO_MEMORY;
    int status = prepare(run, options, source, strict);
    if (status != FLUORO_OK) {
        unlink_arena(run);
        discard(run);
        return status;
    }
    current_run = run;
    EACH_OBJECT (object)
        if (object->shared.loaded)
            run_add_object(run, object);
    control.owner = OWNER_PROGRAM;
    session_start(run->session); // there is a tracer for each kind of session
    return FLUORO_OK;
}

static void let_go(struct run *run)
{
    if (--run->users == 0 && run->session->stopped)
        discard(run);
}

static void add_notes(struct image_file *image, const struct session *session)
{
    uint64_t size;
    {
        HOLD_LOCK();
        size = session->stopped ? UINT64_MAX : notes_size(session);
    }
    image_add_notes(image, session, size);
}

// The bytes in the output once it has every buffer that has left the arena.
static uint64_t drained_size(struct run *run)
{
    struct stat file = {0};
    HOLD_LOCK();
    if (run == current_run)
        run_drain(run);
    if (run->output.file.inode && run->session->config.mode != ARENA_FLIGHT)
        sys(SYS_newfstatat, AT_FDCWD, run->output.file.path, &file, 0);
    return S_ISREG(file.st_mode) ? (uint64_t)file.st_size : 0;
}

// The arena comes first: a buffer that leaves it meanwhile is then found in the output.
static bool write_snapshot(struct run *run, struct image_file *image, const char *path)
{
    if (!image_open(image, path, false, run->session))
        return false;
    add_notes(image, run->session);
    image_add_calls(image, run->session);
    add_notes(image, run->session);
    uint64_t size = drained_size(run);
    if (size)
        image_add_earlier(image, &run->output.file, size);
    return image_close(image, run->session);
}

int run_snapshot(struct run *run, const char *path, const uint64_t *mask)
{
    struct image_file *image = sys_map(sizeof *image);
    if (image)
        image->wait_mask = mask;
    bool written = image && write_snapshot(run, image, path);
    HOLD_LOCK();
    let_go(run);
    if (!image)
        return FLUORO_NO_MEMORY;
    if (!written)
        say_as_fluoro("cannot write %s: %s", image->file.path, say_error(image->error));
    sys(SYS_munmap, image, sizeof *image);
    return written ? FLUORO_OK : FLUORO_WRITE_FAILED;
}

void run_stop(struct run *run, bool exiting)
{
    HOLD_PATCHING();
    open_output(run);
    run->final_notes_size = notes_size(run->session);
    session_stop(run->session);
    current_run = NULL;
    control.owner = OWNER_NONE;
    if (!exiting)
        recording_withdraw();
}

int run_finish(struct run *run, const uint64_t *mask)
{
    run->output.wait_mask = mask;
    image_add_notes(&run->output, run->session, run->final_notes_size);
    image_add_calls(&run->output, run->session);
    bool written = image_close(&run->output, run->session);
    HOLD_LOCK();
    complain(run);
    unlink_arena(run);
    let_go(run);
    return written ? FLUORO_OK : FLUORO_WRITE_FAILED;
}
