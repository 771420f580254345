// An arena image: the file that a process writes when it records itself. docs/file-format.md
// specifies it.
//
//   struct image_header | chunk | chunk | ...
//
// It is written front to back, so a cut one holds all that came before the cut. Later releases read
// it: within a version they only add chunk types, and fields at a chunk's end.
#pragma once

#include "format/arena.h"

#define IMAGE_MAGIC 0x494f524f554c46U // "FLUOROI"
#define IMAGE_CHUNK_MARK 0x6b6e6863U  // "chnk"

// Meanwhile the arena is the file FOLDER/PREFIX + FAMILY-PID-NONCE, all three in decimal. The
// process holds a shared flock on it.
#define SHARED_ARENA_FOLDER "/dev/shm"
#define SHARED_ARENA_PREFIX "fluoro-self-"

enum { IMAGE_VERSION = 1, IMAGE_ALIGNMENT = 8, IMAGE_LARGEST_CHUNK = ARENA_ALIGNMENT };

struct image_header {
    uint64_t magic;
    uint32_t version, reserved;
};

enum image_chunk_type {
    IMAGE_START = 1, // struct image_start
    // A buffer up to its `filled`, at `index` in the arena. Buffers come in any order, and of
    // several with one kind, thread and sequence, the fullest counts.
    IMAGE_BUFFER,
    IMAGE_END, // struct image_end
};

struct image_chunk {
    uint32_t mark, type;
    uint32_t size; // of what follows, a multiple of IMAGE_ALIGNMENT
    uint32_t index;
    uint64_t checksum;
};

// The fields are those of struct arena_config, arena_layout and arena_process.
struct image_start {
    uint32_t mode, clock;
    uint64_t ticks_per_second, min_ticks;
    uint32_t max_depth, buffer_size, buffer_count;
    uint32_t pid, parent_pid, reserved;
    uint64_t started;
    char name[16];
};

struct image_end {
    uint64_t ticks, monotonic_ns; // one instant
    uint64_t lost_events, overwritten_events, filtered_calls;
    uint32_t faults;
    uint32_t write_error; // the errno of a write that failed, after which buffers are missing
};

_Static_assert(sizeof(struct image_header) == 16 && sizeof(struct image_chunk) == 24 &&
                   sizeof(struct image_start) == 72 && sizeof(struct image_end) == 48,
               "files rely on these");

static inline struct image_start image_start_of(const struct arena_view *view,
                                                const struct arena_config *config)
{
    const struct arena_process *row = arena_process(view, 0);
    struct image_start start = {.mode = config->mode,
                                .clock = config->clock,
                                .ticks_per_second = config->ticks_per_second,
                                .min_ticks = config->min_ticks,
                                .max_depth = config->max_depth,
                                .buffer_size = view->layout.buffer_size,
                                .buffer_count = view->layout.buffer_count,
                                .pid = row->pid,
                                .parent_pid = row->parent_pid,
                                .started = row->started};
    for (size_t i = 0; i < sizeof start.name; i++)
        start.name[i] = row->name[i];
    return start;
}

// Where the buffer at `index` lay in the arena, which is what its trie's parent links count from.
static inline uint64_t image_buffer_offset(const struct image_start *start, uint32_t index)
{
    uint64_t first = (5120 + 8 * (uint64_t)start->buffer_count + 0xffff) & ~UINT64_C(0xffff);
    return first + (uint64_t)index * start->buffer_size;
}

// All but the time.
static inline struct image_end image_end_of(const struct arena_view *view)
{
    const struct arena_process *row = arena_process(view, 0);
    return (struct image_end){.lost_events = row->lost_events + row->deferred,
                              .overwritten_events = row->overwritten_events,
                              .filtered_calls = row->filtered_calls,
                              .faults = view->header->faults};
}

// Fletcher's two sums over 64-bit words, for a chunk that is followed in memory by its content.
static inline uint64_t image_checksum(const struct image_chunk *chunk)
{
    typedef uint64_t __attribute__((may_alias)) word;
    const word *words = (const word *)(chunk + 1);
    uint64_t sum = (uint64_t)chunk->type << 32 | chunk->index, sum_of_sums = chunk->size;
    for (size_t i = 0; i < chunk->size / sizeof *words; i++) {
        sum += words[i];
        sum_of_sums += sum;
    }
    return sum ^ (sum_of_sums << 32 | sum_of_sums >> 32);
}
