#include "runtime/xray/mode.h"

#include <sys/resource.h>

#include "runtime/engine/arena/listing.h"
#include "runtime/engine/probe.h"
#include "runtime/os/clock.h"
#include "runtime/os/say.h"
#include "runtime/xray/handlers.h"
#include "runtime/xray/log_name.h"
#include "runtime/xray/patching.h"
#include "runtime/xray/settings.h"

enum {
    US_PER_SECOND = 1000000,
    ADDRESS_SPACE_SHARE = 8, // of a limited address space, the fraction that a pool reserves
    WRITE_SIZE = 256 << 10,
};

static struct mode *const modes[] = {&basic_mode, &fdr_mode, &profiling_mode};

struct mode *iterated_mode;

static bool streams(const struct mode *mode)
{
    return !mode->buffer_size;
}

struct arena_config mode_config(enum arena_mode kind, uint64_t threshold_us)
{
    struct arena_config config = {.mode = kind};
    clock_choose(&config);
    patching_set_clock(config.clock);
    config.min_ticks =
        scale(MIN(threshold_us, (uint64_t)UINT32_MAX), config.ticks_per_second, US_PER_SECOND);
    return config;
}

uint32_t mode_affordable(uint64_t wanted, uint32_t buffer_size)
{
    uint64_t bytes = MIN(sys_limit(RLIMIT_AS) / ADDRESS_SPACE_SHARE, ARENA_MAX_SIZE / 2);
    return (uint32_t)MAX(MIN(wanted, bytes / buffer_size), UINT64_C(1));
}

void mode_orphaned(struct session *session)
{
    say("this child process has no memory for a log of its own, and logs nothing");
    for (size_t i = 0; i < COUNT_OF(modes); i++)
        if (modes[i]->session == session)
            modes[i]->session = NULL;
    session_release(session);
}

static void drain(struct mode *mode, struct session *session)
{
    mode->drain(session);
    mode->lost_events += atomic_exchange(&session->row->lost_events, 0);
    mode->lost_events += session->stopped ? session->row->deferred : 0;
    mode->overwritten_events += atomic_exchange(&session->row->overwritten_events, 0);
}

static void end_session(struct mode *mode)
{
    struct session *session = mode->session;
    if (!session)
        return;
    mode->session = NULL;
    session_stop(session);
    drain(mode, session);
    session_release(session);
}

static void report_losses(struct mode *mode)
{
    const char *name = mode_names[mode->group];
    if (mode->lost_events)
        say("%s lost %lu events: %s", name, mode->lost_events, mode->loss_advice);
    if (mode->overwritten_events)
        say("%s overwrote its oldest %lu events; a larger buffer_max keeps more", name,
            mode->overwritten_events);
    mode->lost_events = mode->overwritten_events = 0;
}

void mode_select(struct mode *mode)
{
    sessions_notice_fork();
    for (size_t i = 0; i < COUNT_OF(modes); i++) {
        if (modes[i] != mode && streams(modes[i]))
            end_session(modes[i]);
        else if (modes[i] != mode && modes[i]->session)
            session_stop(modes[i]->session);
    }
    if (mode->status == XRAY_LOG_INITIALIZED && streams(mode) && !mode->session)
        mode->session = mode->create();
    if (mode->session && !session_find(FUNCTION_XRAY)) {
        mode->session->stopped = false;
        session_start(mode->session); // there is a tracer for each kind of session
    }
}

static void take_over(struct mode *mode)
{
    mode_select(mode);
    for (enum handler_slot slot = 0; slot < HANDLER_SLOTS; slot++)
        if ((mode->takes | mode->clears) & 1U << slot)
            handlers_set(slot, mode->takes & 1U << slot ? HANDLER_BUILT_IN : NULL);
    if (!streams(mode))
        iterated_mode = mode;
}

static void forget(struct mode *mode)
{
    if (mode->session)
        session_release(mode->session);
    image_drop(mode->image);
    mode->session = NULL;
    mode->image = NULL;
    mode->provisional = false;
    mode->status = XRAY_LOG_UNINITIALIZED;
}

static bool start(struct mode *mode)
{
    mode->session = mode->create();
    if (!mode->session) {
        forget(mode);
        return false;
    }
    mode->status = XRAY_LOG_INITIALIZED;
    take_over(mode);
    return true;
}

static void finalize(struct mode *mode)
{
    if (mode->status != XRAY_LOG_INITIALIZED)
        return;
    if (!streams(mode)) {
        end_session(mode);
        mode->status = XRAY_LOG_FINALIZED;
    } else if (mode->session) {
        drain(mode, mode->session);
    }
}

// In whole buffers, so that a full disk leaves a valid file.
static void write_image(const struct mode *mode)
{
    static struct log_file file;
    const struct image *image = mode->image;
    if (!log_file_create(&file))
        return;
    for (size_t from = 0, to = IMAGE_HEADER_SIZE; from < image->size; from = to) {
        // The pieces grow, so that the first holds the header and a single buffer.
        while (to < image->size && to - from <= MIN(from + IMAGE_HEADER_SIZE, (size_t)WRITE_SIZE))
            to += mode->buffer_size(image->bytes + to);
        if (!log_file_append(&file, image->bytes + from, to - from))
            break;
    }
    log_file_close(&file);
}

static bool flush(struct mode *mode)
{
    if (streams(mode)) {
        finalize(mode);
    } else if (mode->status == XRAY_LOG_FINALIZED) {
        if (mode->image && mode->wants_file())
            write_image(mode);
        forget(mode);
    } else {
        return false;
    }
    report_losses(mode);
    return true;
}

XRayLogInitStatus mode_init(struct mode *mode, const char *options, size_t size)
{
    if (probe_interrupted())
        return __atomic_load_n(&mode->status, __ATOMIC_RELAXED);
    HOLD_LOCK();
    sessions_notice_fork();
    if (mode->provisional)
        forget(mode);
    if (mode->status == XRAY_LOG_UNINITIALIZED) {
        settings_read_mode(mode->group, options, size);
        start(mode);
    } else if (streams(mode)) {
        take_over(mode);
    }
    return mode->status;
}

XRayLogInitStatus mode_finalize(struct mode *mode)
{
    if (probe_interrupted())
        return __atomic_load_n(&mode->status, __ATOMIC_RELAXED);
    HOLD_LOCK();
    sessions_notice_fork();
    finalize(mode);
    return streams(mode) ? XRAY_LOG_FINALIZED : mode->status;
}

XRayLogFlushStatus mode_flush(struct mode *mode)
{
    if (probe_interrupted())
        return XRAY_LOG_NOT_FLUSHING;
    HOLD_LOCK();
    sessions_notice_fork();
    return flush(mode) ? XRAY_LOG_FLUSHED : XRAY_LOG_NOT_FLUSHING;
}

static struct image *borrow_image(struct mode *mode)
{
    HOLD_LOCK();
    struct image *image = mode->status == XRAY_LOG_FINALIZED ? mode->image : NULL;
    if (!image || (mode == &profiling_mode && image->size == IMAGE_HEADER_SIZE))
        return NULL;
    image->references++;
    return image;
}

void mode_process_buffers(struct mode *mode, const char *name,
                          void (*processor)(const char *, XRayBuffer))
{
    struct image *image = borrow_image(mode);
    if (!image)
        return;
    processor(name, (XRayBuffer){image->bytes, IMAGE_HEADER_SIZE});
    for (size_t at = IMAGE_HEADER_SIZE, size; at < image->size; at += size) {
        size = mode->buffer_size(image->bytes + at);
        processor(name, (XRayBuffer){image->bytes + at, size});
    }
    HOLD_LOCK();
    image_drop(image);
}

void mode_start_from_environment(struct mode *mode)
{
    settings_read_mode(mode->group, NULL, 0);
    // There is no caller to see the failure and try again.
    if (!start(mode)) {
        say("starting %s with its default options", mode_names[mode->group]);
        options_reset(&settings, mode->group);
        start(mode);
    }
    mode->provisional = !streams(mode) && mode->session;
}

void modes_end(bool last)
{
    sessions_notice_fork();
    if (last)
        end_session(&basic_mode);
    flush(&basic_mode);
    // A program that starts FDR itself decides whether the ring is worth keeping.
    for (size_t i = 0; last && i < COUNT_OF(modes); i++) {
        const struct session *session = modes[i]->session;
        if ((modes[i]->provisional && (!session || buffers_used(session))) ||
            modes[i] == &profiling_mode) {
            finalize(modes[i]);
            flush(modes[i]);
        }
    }
}
