// xray-profiling: a profile whose tries are collected as their threads are found dead, which frees
// their buffers, and at finalize for all the others.

#include "format/xray_files.h"
#include "runtime/engine/arena/pool.h"
#include "runtime/engine/thread.h"
#include "runtime/os/clock.h"
#include "runtime/os/say.h"
#include "runtime/os/text.h"
#include "runtime/xray/collector.h"
#include "runtime/xray/handlers.h"
#include "runtime/xray/mode.h"
#include "runtime/xray/settings.h"

enum {
    LARGEST_PIECE = 16 << 10, // a larger buffer is taken piece by piece, as it is needed
    BUFFERS_PER_THREAD = 4,
    XRAY_BUFFERS = 128, // what programs that set only the size count on
};

static struct collector collector;

static uint64_t thread_serial(const struct arena_buffer *buffer)
{
    return buffer->thread;
}

// As in XRay, the thread that finalises comes last.
static uint64_t caller_last(const struct arena_buffer *buffer)
{
    bool own = current_thread && current_thread->tid == buffer->tid;
    return buffer->thread | (uint64_t)own << 63;
}

static bool collect(struct session *session, bool held_too)
{
    SCOPED(buffers_free_list) struct buffer_list list = {0};
    if (!buffers_list(&list, session, held_too, held_too ? caller_last : thread_serial))
        return false;
    for (uint32_t first = 0, end = 0; first < list.count; first = end) {
        while (end < list.count && list.items[end].key == list.items[first].key)
            end++;
        collector_add(&collector, session, list.items + first, end - first);
    }
    for (uint32_t i = 0; !held_too && i < list.count; i++)
        pool_recycle(session, list.items[i].index);
    return true;
}

static void consume(struct session *session)
{
    if (!session->row->queued)
        return;
    HOLD_LOCK();
    if (session == profiling_mode.session)
        collect(session, false);
}

static void drain(struct session *session)
{
    if (!collect(session, true))
        say("xray-profiling lost every thread that was still running: out of memory");
    if (collector.image)
        *(struct xray_profile_header *)collector.image->bytes = (struct xray_profile_header){
            XRAY_PROFILE_MAGIC, XRAY_PROFILE_VERSION, sys_wall_time(), page.pid};
}

static size_t buffer_size(const char *bytes)
{
    struct xray_profile_block block;
    memcpy(&block, bytes, sizeof block);
    return block.size;
}

static bool wants_file(void)
{
    if (collector.lost_paths)
        say("xray-profiling lost %lu call paths with %lu calls: raise global_allocator_max or "
            "stack_allocator_max",
            collector.lost_paths, collector.lost_calls);
    return !setting(OPTION_PROFILE_NO_FILE) && collector.blocks;
}

static void reset_collector(void)
{
    profiling_mode.image = image_create(setting(OPTION_PROFILE_SIZE));
    collector = (struct collector){.image = profiling_mode.image,
                                   .max_frames = setting(OPTION_PROFILE_PATH_SIZE) / 4};
}

// The parent's image is left alone, since another thread may have been moving it.
static void forked(struct session *session)
{
    (void)session;
    reset_collector();
}

static struct session *create(void)
{
    static const struct session_traits traits = {.wants = FUNCTION_XRAY,
                                                 .xray_conventions = true,
                                                 .consume = consume,
                                                 .orphaned = mode_orphaned,
                                                 .forked = forked};
    uint64_t asked = MIN(setting(OPTION_PROFILE_BUFFER_SIZE), ARENA_MAX_SIZE);
    uint64_t count = MIN(setting(OPTION_PROFILE_BUFFERS), (uint64_t)INT32_MAX);
    uint64_t pieces = (asked + LARGEST_PIECE - 1) / LARGEST_PIECE;
    uint32_t size = sizeof(struct arena_buffer) +
                    (MAX(asked / pieces, (uint64_t)sizeof(struct trie_node)) & ~15U);
    struct arena_config config = mode_config(ARENA_PROFILE, 0);
    config.quota = mode_affordable(
        settings.given[OPTION_PROFILE_BUFFERS] ? count * pieces : MAX(count, XRAY_BUFFERS * pieces),
        size);
    reset_collector();
    struct session *session = collector.image ? session_create(&config, size, &traits) : NULL;
    if (!session)
        say_once("xray-profiling cannot start: out of memory for buffers_max=%lu", count);
    else if (settings.given[OPTION_PROFILE_BUFFER_SIZE])
        session->tracer_quota = (uint32_t)(BUFFERS_PER_THREAD * pieces);
    return session;
}

struct mode profiling_mode = {
    .group = GROUP_PROFILING,
    .takes = 1 << HANDLER_PLAIN | 1 << HANDLER_ARGUMENT,
    .create = create,
    .drain = drain,
    .buffer_size = buffer_size,
    .wants_file = wants_file,
    .loss_advice = "the buffers were full; raise per_thread_allocator_max or buffers_max",
};
