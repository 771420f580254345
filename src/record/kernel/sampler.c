#include <stdio.h>
#include <stdlib.h>

#include "record/kernel/batch.h"

// A batch is full when its nodes and samples, and its threads at this weight, come to so many.
enum { BATCH_ITEMS = 1 << 17, THREAD_WEIGHT = 16 };
// So many samples give each share to within a point. A longer run can do with fewer a second.
enum { BOOSTED_SAMPLES = 12000 };

void sampled_thread_settle(struct sampled_thread *thread, uint64_t now)
{
    if (!thread->waits_from || now < thread->waits_from)
        return;
    sighting_settle(thread, now);
    *(thread->is_preempted ? &thread->preempted : &thread->blocked) += now - thread->waits_from;
    thread->waits_from = now;
}

static void end_thread(struct sampler *sampler, uint32_t tid, uint64_t now)
{
    struct sampled_thread *thread = pointer_get(&sampler->living, tid);
    if (!thread)
        return;
    sampled_thread_settle(thread, now);
    thread->waits_from = 0;
    thread->died = now;
    thread->last_batch = sampler->batch_number;
    pointer_put(&sampler->living, tid, NULL);
}

static struct sampled_thread *begin_thread(struct sampler *sampler,
                                           const struct kernel_record *record, uint64_t born)
{
    end_thread(sampler, record->tid, record->time);
    struct sampled_thread *thread = xcalloc(1, sizeof *thread);
    *thread = (struct sampled_thread){.serial = sampler->next_serial++,
                                      .pid = record->pid,
                                      .tid = record->tid,
                                      .born = born,
                                      .since = born ? born : sampler->started,
                                      .number = TRACE_NONE,
                                      .process = TRACE_NONE};
    vector_push(&sampler->threads, thread);
    pointer_put(&sampler->living, thread->tid, thread);
    return thread;
}

// A thread of which there is no record yet was there before we were.
static struct sampled_thread *thread_of(struct sampler *sampler, const struct kernel_record *record)
{
    struct sampled_thread *thread = pointer_get(&sampler->living, record->tid);
    if (thread)
        return thread;
    thread = begin_thread(sampler, record, 0);
    thread->parent_pid = (uint32_t)proc_status((pid_t)record->pid, "PPid");
    proc_read(thread->name, sizeof thread->name, "/proc/%u/task/%u/comm", record->pid, record->tid);
    return thread;
}

uint32_t batch_node(struct batch *batch, uint32_t parent, uint32_t point)
{
    return vector_intern(&batch->nodes, &batch->node_at, (uint64_t)parent << 32 | point,
                         (struct stack_node){parent, point});
}

void sampler_add(struct sampler *sampler, struct sampled_thread *thread, uint32_t node,
                 uint32_t count, uint64_t time)
{
    struct batch *batch = &sampler->current;
    struct batch_sample sample = {.thread = thread, .node = node};
    size_t at = batch->samples.count;
    if (sampler->collector->config.mode <= ARENA_COUNT)
        at = index_intern(&batch->sample_at, (uint64_t)thread->serial << 32 | node, at);
    else
        sample.time = time;
    if (at == batch->samples.count)
        vector_push(&batch->samples, sample);
    batch->samples.items[at].count += count;
    sampler->count += count;
    thread->sampled += count * batch->period;
    thread->has_samples = true;
}

static void take_sample(struct sampler *sampler, const struct kernel_record *record)
{
    if (record->sample.origin == NO_INDEX)
        return;
    struct sampled_thread *thread = thread_of(sampler, record);
    thread->origin = thread->origin ? thread->origin : record->sample.origin;
    if (thread->origin != record->sample.origin)
        return;
    struct backtrace *trace = &sampler->trace;
    struct batch *batch = &sampler->current;
    backtrace_take(trace, &sampler->spaces, &sampler->live, record->pid, &record->sample);
    // As the kernel replaces or ends a process, there is no stack for that time to belong to.
    if (record->sample.in_kernel && !trace->in_probe &&
        (!trace->count || !record->sample.stack_size)) {
        trace->count = 0;
        trace->cut = false;
    }
    uint32_t node = trace->cut ? batch_node(batch, TRACE_NONE, POINT_CUT) : TRACE_NONE;
    for (size_t i = trace->count; i--;)
        node = batch_node(batch, node, trace->frames[i]->number);
    sampler->probe_count += trace->in_probe;
    if (trace->in_probe || record->sample.in_kernel)
        node = batch_node(batch, node, trace->in_probe ? POINT_PROBE : POINT_KERNEL);
    sampler_add(sampler, thread, node, 1, timebase_tick_at(sampler->timebase, record->time));
}

static void batch_free(struct batch *batch)
{
    free(batch->nodes.items);
    free(batch->samples.items);
    index_free(&batch->node_at);
    index_free(&batch->sample_at);
    *batch = (struct batch){0};
}

static void thread_free(struct sampled_thread *thread)
{
    map_free(&thread->sighted);
    free(thread);
}

// The current batch becomes the previous one, and the threads that only the one before knew go.
static void next_batch(struct sampler *sampler)
{
    batch_free(&sampler->previous);
    sampler->previous = sampler->current;
    sampler->current = (struct batch){.period = rings_status(sampler->rings).sample_period};
    size_t kept = 0;
    for (size_t i = 0; i < sampler->threads.count; i++) {
        struct sampled_thread *thread = sampler->threads.items[i];
        if (thread->died && thread->last_batch < sampler->batch_number)
            thread_free(thread);
        else
            sampler->threads.items[kept++] = thread;
    }
    sampler->threads.count = kept;
    sampler->batch_number++;
}

static void write_and_clear(struct sampler *sampler)
{
    batches_write(sampler);
    sightings_forget(sampler);
    next_batch(sampler);
    next_batch(sampler);
}

static void end_drain(struct sampler *sampler, uint64_t now)
{
    sampler->drained = now;
    live_pages_expire(&sampler->live);
    if (sampler->options.boost_rate && sampler->count >= BOOSTED_SAMPLES) {
        sampler->options.boost_rate = 0;
        rings_end_boost(sampler->rings);
        next_batch(sampler);
    }
    size_t dead = sampler->threads.count - sampler->living.map.count;
    if (sampler->current.nodes.count + sampler->current.samples.count + dead * THREAD_WEIGHT <
        BATCH_ITEMS)
        return;
    if (sampler->collector->config.mode == ARENA_FLIGHT) {
        next_batch(sampler);
    } else {
        collector_find_threads(sampler->collector);
        write_and_clear(sampler);
    }
}

// A new thread waits for a processor until its first switch. An exec begins a new thread, as it
// does in the recording.
static void take_start(struct sampler *sampler, const struct kernel_record *record)
{
    bool is_fork = record->kind == KERNEL_FORK;
    struct sampled_thread from =
        *thread_of(sampler, is_fork ? &(struct kernel_record){.pid = record->parent.pid,
                                                              .tid = record->parent.tid}
                                    : record);
    struct sampled_thread *thread = begin_thread(sampler, record, record->time);
    thread->parent_pid = from.pid == record->pid ? from.parent_pid : from.pid;
    snprintf(thread->name, sizeof thread->name, "%s", is_fork ? from.name : record->name);
    thread->is_preempted = true;
    thread->waits_from = is_fork && sampler->options.switches ? record->time : 0;
    if (record->pid == record->tid)
        index_put(&sampler->untraced_processes, record->pid, NO_INDEX);
}

static void take(void *context, const struct kernel_record *record)
{
    struct sampler *sampler = context;
    struct sampled_thread *thread;
    spaces_take(&sampler->spaces, record);
    switch (record->kind) {
    case KERNEL_SAMPLE:
        take_sample(sampler, record);
        break;
    case KERNEL_SWITCH_IN:
        thread = thread_of(sampler, record);
        sampled_thread_settle(thread, record->time);
        thread->waits_from = 0;
        break;
    case KERNEL_SWITCH_OUT:
        thread = thread_of(sampler, record);
        thread->waits_from = record->time;
        thread->is_preempted = record->preempted;
        thread->sighting.time = 0;
        sampler->has_new_waits = true;
        break;
    case KERNEL_FORK:
    case KERNEL_EXEC:
        take_start(sampler, record);
        break;
    case KERNEL_NAME:
        thread = thread_of(sampler, record);
        snprintf(thread->name, sizeof thread->name, "%s", record->name);
        break;
    case KERNEL_EXIT:
        end_thread(sampler, record->tid, record->time);
        break;
    case KERNEL_DRAINED:
        end_drain(sampler, record->time);
        break;
    default:
        break;
    }
}

static void take_numbering(void *context, uint32_t tid, const struct tracee_thread *thread)
{
    struct sampler *sampler = context;
    vector_push(&sampler->numberings,
                (struct numbering){tid, thread->number, thread->facts.process,
                                   index_get(&sampler->numbering_at, tid), thread->facts.start});
    index_put(&sampler->numbering_at, tid, sampler->numberings.count - 1);
}

struct sampler *sampler_new(struct rings *rings, const struct rings_options *options,
                            struct collector *collector, const struct timebase *timebase,
                            struct stub_lookup stubs)
{
    struct sampler *sampler = xcalloc(1, sizeof *sampler);
    sampler->rings = rings;
    sampler->options = *options;
    sampler->current.period = rings_status(rings).sample_period;
    sampler->collector = collector;
    sampler->timebase = timebase;
    sampler->started = sampler->drained = sampler->looked = monotonic_ns();
    sampler->spaces.catalog = &collector->catalog;
    sampler->spaces.stubs = stubs;
    collector->thread_numbered = take_numbering;
    collector->thread_listener = sampler;
    rings_listen(rings, take, sampler);
    return sampler;
}

void sampler_write(struct sampler *sampler)
{
    if (!sampler)
        return;
    write_and_clear(sampler);
    for (size_t i = 0; i < sampler->threads.count; i++) {
        struct sampled_thread *thread = sampler->threads.items[i];
        thread->number = thread->process = TRACE_NONE;
        thread->is_untraced = false;
    }
    index_free(&sampler->untraced_processes);
}

uint64_t sampler_probe_count(const struct sampler *sampler)
{
    return sampler ? sampler->probe_count : 0;
}

uint64_t sampler_count(const struct sampler *sampler)
{
    return sampler ? sampler->count : 0;
}

void sampler_free(struct sampler **address)
{
    struct sampler *sampler = *address;
    if (!sampler)
        return;
    sightings_forget(sampler);
    for (size_t i = 0; i < sampler->threads.count; i++)
        thread_free(sampler->threads.items[i]);
    free((void *)sampler->threads.items);
    free(sampler->numberings.items);
    batch_free(&sampler->current);
    batch_free(&sampler->previous);
    spaces_free(&sampler->spaces);
    pointer_map_free(&sampler->living);
    index_free(&sampler->numbering_at);
    index_free(&sampler->untraced_processes);
    index_free(&sampler->functions);
    free(sampler);
    *address = NULL;
}
