// perf_event_open(2) gives the layouts. Records are whole words, and may wrap between any two.
#include "record/kernel/ring.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#include "base/memory.h"
#include "collect/proc.h"
#include "collect/timebase.h"

// The sampled registers in the kernel's order, as DWARF numbers them. PC is the program counter.
enum { PC = 0xff };
#if defined(__x86_64__)
#define SAMPLED_MASK 0xff01ffU
static const uint8_t sampled_registers[] = {0, 3, 2,  1,  4,  5,  6,  7, PC,
                                            8, 9, 10, 11, 12, 13, 14, 15};
#else
#define SAMPLED_MASK 0x1fff80000U
static const uint8_t sampled_registers[] = {19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31, PC};
#endif

enum {
    WORD = sizeof(uint64_t),
    LARGEST_SWITCH = 5 * WORD,
    LARGEST_WAKE = 12 * WORD,
    LARGEST_SAMPLE = SAMPLE_STACK_SIZE + 256
};

struct ids {
    uint32_t pid, tid;
};

struct task_record {
    uint32_t pid, parent_pid, tid, parent_tid;
};

struct name_record {
    struct ids ids;
    char name[];
};

struct mmap_record {
    struct ids ids;
    uint64_t start, size, offset;
    uint32_t major, minor;
    uint64_t inode, generation;
    uint32_t protection, flags;
    char path[];
};

struct sample_record {
    struct ids ids;
    uint64_t time, id, abi;
    uint64_t words[]; // the registers, the stack's room, the stack, and how much of it was copied
};

struct wake_record {
    struct ids ids; // of the thread that was running
    uint64_t time;
    uint32_t size;
    uint8_t data[];
};

struct perf_event_attr ring_attributes(bool samples)
{
    struct perf_event_attr attributes = {
        .type = PERF_TYPE_SOFTWARE,
        .size = sizeof attributes,
        .config = samples ? PERF_COUNT_SW_CPU_CLOCK : PERF_COUNT_SW_DUMMY,
        .sample_type = PERF_SAMPLE_TID | PERF_SAMPLE_TIME,
        .sample_id_all = 1,
        .inherit = 1,
        .exclude_hv = 1,
        .use_clockid = 1,
        .clockid = CLOCK_MONOTONIC,
    };
    if (samples) {
        attributes.sample_type |= PERF_SAMPLE_ID | PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER;
        attributes.sample_regs_user = SAMPLED_MASK;
        attributes.sample_stack_user = SAMPLE_STACK_SIZE;
    } else {
        attributes.task = attributes.comm = attributes.comm_exec = 1;
        attributes.mmap = attributes.mmap2 = attributes.exclude_kernel = 1;
    }
    return attributes;
}

struct wake_event ring_find_wake_event(void)
{
    static const char field[] = " pid;\toffset:";
    // A tracepoint names threads as the first PID namespace does, which has this inode.
    const ino_t first_namespace = 0xeffffffc;
    char text[4096];
    if (proc_stat(getpid(), "ns/pid").st_ino != first_namespace ||
        !proc_read(text, sizeof text, "/sys/kernel/tracing/events/sched/sched_waking/format"))
        return (struct wake_event){0};
    const char *id = strstr(text, "ID: "), *offset = strstr(text, field);
    return id && offset ? (struct wake_event){strtoull(id + 4, NULL, 10),
                                              (uint32_t)strtoul(offset + strlen(field), NULL, 10)}
                        : (struct wake_event){0};
}

struct perf_event_attr ring_wake_attributes(const struct wake_event *event)
{
    struct perf_event_attr attributes = ring_attributes(true);
    attributes.type = PERF_TYPE_TRACEPOINT;
    attributes.config = event->id;
    attributes.sample_period = 1;
    attributes.sample_type = PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_RAW;
    attributes.sample_regs_user = attributes.sample_stack_user = 0;
    return attributes;
}

bool ring_map(struct ring *ring, size_t size)
{
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    uint8_t *memory = mmap(NULL, page + size, PROT_READ | PROT_WRITE, MAP_SHARED, ring->fd, 0);
    if (memory == MAP_FAILED)
        return false;
    ring->control = (struct perf_event_mmap_page *)memory;
    ring->data = memory + page;
    ring->size = size;
    return true;
}

void ring_unmap(struct ring *ring)
{
    if (ring->control)
        munmap(ring->control, (size_t)sysconf(_SC_PAGESIZE) + ring->size);
    ring->control = NULL;
}

void ring_refresh(struct ring *ring)
{
    // Acquire: pairs with the kernel's barrier between a record and the head that shows it.
    ring->head = __atomic_load_n(&ring->control->data_head, __ATOMIC_ACQUIRE);
}

// `offset` counts from the ring's tail.
static const void *word_at(const struct ring *ring, size_t offset)
{
    return ring->data + ((ring->tail + offset) & (ring->size - 1));
}

// Every record but a sample ends with the thread's ids, the time and, among samples, the event's
// id.
static size_t ids_offset(const struct ring *ring, const struct perf_event_header *header)
{
    return header->type == PERF_RECORD_SAMPLE ? WORD : header->size - (2U + ring->samples) * WORD;
}

bool ring_peek(struct ring *ring, uint64_t horizon)
{
    if (ring->tail >= ring->head)
        return false;
    ring->next_time = *(const uint64_t *)word_at(ring, ids_offset(ring, word_at(ring, 0)) + WORD);
    return ring->next_time <= horizon;
}

// The record's body in one piece.
static const void *body_of(const struct ring *ring, size_t size, struct ring_scratch *scratch)
{
    const uint8_t *start = word_at(ring, WORD);
    size_t before_end = (size_t)(ring->data + ring->size - start);
    if (size <= before_end)
        return start;
    memcpy(scratch->bytes, start, before_end);
    memcpy(scratch->bytes + before_end, ring->data, size - before_end);
    return scratch->bytes;
}

static void decode_sample(const struct sample_record *from, struct machine_state *state,
                          struct kernel_sample *sample)
{
    if (from->abi != PERF_SAMPLE_REGS_ABI_64)
        return;
    const uint64_t *word = from->words;
    for (size_t i = 0; i < COUNT_OF(sampled_registers); i++)
        *(sampled_registers[i] == PC ? &state->pc : &state->registers[sampled_registers[i]]) =
            *word++;
    sample->state = state;
    uint64_t room = *word++;
    sample->stack = (const uint8_t *)word;
    sample->stack_size = room ? MIN(word[room / WORD], room) : 0;
}

// In an interrupt, the thread that happens to be running is not the waker.
static bool decode_wake(const struct ring *ring, const struct wake_record *from,
                        struct kernel_record *record)
{
    enum { FLAGS_AT = 2, IN_INTERRUPT = 0x08 | 0x10 | 0x40 };
    if (from->size < ring->woken_at + sizeof record->tid)
        return false;
    *record =
        (struct kernel_record){.kind = KERNEL_WAKE,
                               .time = record->time,
                               .waker = from->data[FLAGS_AT] & IN_INTERRUPT ? 0 : from->ids.tid};
    memcpy(&record->tid, from->data + ring->woken_at, sizeof record->tid);
    return true;
}

bool ring_take(struct ring *ring, const struct index *origins, struct ring_scratch *scratch,
               struct kernel_record *record)
{
    const struct perf_event_header *header = word_at(ring, 0);
    const struct ids *ids = word_at(ring, ids_offset(ring, header));
    const void *body = body_of(ring, header->size - WORD, scratch);
    const struct task_record *task = body;
    const struct name_record *name = body;
    const struct mmap_record *map = body;
    const struct sample_record *sample = body;
    *record = (struct kernel_record){.pid = ids->pid, .tid = ids->tid, .time = ring->next_time};
    ring->tail += header->size;
    switch (header->type) {
    case PERF_RECORD_SAMPLE:
        if (!ring->samples)
            return decode_wake(ring, body, record);
        record->kind = KERNEL_SAMPLE;
        record->sample = (struct kernel_sample){
            .in_kernel = (header->misc & PERF_RECORD_MISC_CPUMODE_MASK) == PERF_RECORD_MISC_KERNEL,
            .origin = index_get(origins, sample->id)};
        decode_sample(sample, &scratch->state, &record->sample);
        return true;
    case PERF_RECORD_SWITCH:
        record->kind =
            header->misc & PERF_RECORD_MISC_SWITCH_OUT ? KERNEL_SWITCH_OUT : KERNEL_SWITCH_IN;
        record->preempted = header->misc & PERF_RECORD_MISC_SWITCH_OUT_PREEMPT;
        return true;
    case PERF_RECORD_FORK:
    case PERF_RECORD_EXIT:
        record->kind = header->type == PERF_RECORD_FORK ? KERNEL_FORK : KERNEL_EXIT;
        record->pid = task->pid;
        record->tid = task->tid;
        record->parent.pid = task->parent_pid;
        record->parent.tid = task->parent_tid;
        return true;
    case PERF_RECORD_COMM:
        record->kind = header->misc & PERF_RECORD_MISC_COMM_EXEC ? KERNEL_EXEC : KERNEL_NAME;
        record->pid = name->ids.pid;
        record->tid = name->ids.tid;
        record->name = name->name;
        return true;
    case PERF_RECORD_MMAP2:
        record->kind = KERNEL_MMAP;
        record->mapping = (struct kernel_mapping){map->start, map->start + map->size, map->offset,
                                                  map->inode, map->path};
        return true;
    case PERF_RECORD_LOST: {
        // A large record can be dropped from a ring that still has room for small ones.
        bool is_news = !ring->samples && !ring->overflowing;
        *record = (struct kernel_record){
            .kind = KERNEL_LOST, .time = ring->next_time, .until = ring->next_time};
        ring->lost += ((const uint64_t *)body)[1];
        ring->overflowing = false;
        return is_news;
    }
    default:
        return false;
    }
}

void ring_release(struct ring *ring)
{
    uint64_t head = __atomic_load_n(&ring->control->data_head, __ATOMIC_RELAXED);
    size_t largest = ring->samples    ? LARGEST_SAMPLE
                     : ring->woken_at ? LARGEST_WAKE
                                      : LARGEST_SWITCH;
    bool full = head - ring->control->data_tail + largest > ring->size;
    ring->overflowing |= full;
    // Release: the kernel may overwrite the records only after they have been read.
    __atomic_store_n(&ring->control->data_tail, ring->tail, __ATOMIC_RELEASE);
    if (full && !ring->samples) {
        ring->full_at = ring->full_until ? ring->full_at : head;
        ring->full_until = monotonic_ns();
    }
}

bool ring_take_loss(struct ring *ring, struct kernel_record *record)
{
    if (!ring->full_until || ring->tail < ring->full_at)
        return false;
    *record = (struct kernel_record){
        .kind = KERNEL_LOST, .time = record->time, .until = ring->full_until};
    ring->full_until = 0;
    return true;
}
