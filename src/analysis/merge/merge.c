// The life of a merge, and what it keeps of each recording as a whole: header, losses and notes.
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#include "analysis/merge/state.h"
#include "analysis/profile/overhead.h"
#include "analysis/walk/saturate.h"
#include "base/units.h"
#include "format/counter.h"

enum { PS_PER_NS = 1000 };

struct merge *merge_new(enum merge_kind kind, bool keeps_threads, int fd, const char *path)
{
    struct merge *merge = xcalloc(1, sizeof *merge);
    *merge = (struct merge){kind, keeps_threads || kind == MERGE_TIMELINE, fd, .path = path};
    merge->header.ticks_per_second = NS_PER_SECOND;
    merge->header.labels = merge->labels;
    return merge;
}

void merge_free(struct merge **address)
{
    struct merge *merge = *address;
    if (!merge)
        return;
    if (merge->writer) {
        trace_writer_redirect(merge->writer, -1, merge->path, true);
        trace_writer_finish(merge->writer, 0, IGNORE_ERROR);
    }
    pool_free(&merge->strings);
    map_free(&merge->notes);
    free(merge->objects.items);
    free(merge->functions.items);
    free(merge->processes.items);
    for (size_t i = 0; i < merge->threads.count; i++)
        free(merge->threads.items[i].held.items);
    free(merge->threads.items);
    index_free(&merge->object_at);
    index_free(&merge->process_at);
    index_free(&merge->thread_at);
    map_free(&merge->demoted);
    map_free(&merge->muted);
    map_free(&merge->counts);
    gathering_free(&merge->paths);
    free(merge->frames.items);
    index_free(&merge->frame_at);
    pointer_map_free(&merge->files);
    for (size_t i = 0; i < merge->sample_sets.count; i++) {
        map_free(&merge->sample_sets.items[i].counts);
        map_free(&merge->sample_sets.items[i].sighted);
        free(merge->sample_sets.items[i].times.items);
    }
    free(merge->sample_sets.items);
    free(merge);
    *address = NULL;
}

// Whether a note has yet to be written. If there is no room for it, it is counted in `*more`.
static bool admit_note(struct merge *merge, const char *text, const char *rest, uint64_t *more)
{
    uint64_t key = XXH3_64bits_withSeed(rest, strlen(rest), XXH3_64bits(text, strlen(text)));
    if (map_get(&merge->notes, key))
        return false;
    if (merge->notes.count == MOST_NOTES)
        return !++*more;
    SCOPED(free_pointer) char *omission = xasprintf(OMISSION_FORMAT, text, rest);
    merge->sentences[merge->notes.count] = pool_string(&merge->strings, *rest ? omission : text);
    map_put(&merge->notes, key, true);
    return true;
}

void merge_add_omission(struct merge *merge, const char *what, const char *why)
{
    if (admit_note(merge, what, why, &merge->more_omissions))
        trace_writer_missing(merge->writer, what, "%s", why);
}

static void agree(struct merge *merge, const char **common, const char *text)
{
    if (!*common)
        *common = pool_string(&merge->strings, text);
    else if (strcmp(*common, text) != 0)
        *common = "(various)";
}

static void keep_common_labels(struct merge *merge, const struct trace *trace)
{
    size_t kept = 0;
    for (size_t i = 0; i < merge->header.label_count; i++) {
        const char *value = trace_label(trace, merge->labels[i]);
        if (value && strcmp(value - 1, strchrnul(merge->labels[i], '=')) == 0)
            merge->labels[kept++] = merge->labels[i];
    }
    merge->header.label_count = kept;
}

static void add_header(struct merge *merge, const struct trace *trace)
{
    struct trace_header *header = &merge->header;
    agree(merge, &header->command, trace->command);
    agree(merge, &header->host, trace->host);
    agree(merge, &header->architecture, trace->architecture);
    agree(merge, &header->options, trace->options);
    agree(merge, &header->clock, trace->clock);
    keep_common_labels(merge, trace);
    if (trace->started_unix_ns &&
        (!header->started_unix_ns || trace->started_unix_ns < header->started_unix_ns))
        header->started_unix_ns = trace->started_unix_ns;
    header->period_ns =
        trace->period && header->period_ns ? MAX(header->period_ns, trace->period) : 0;
    header->runs = (uint32_t)MIN((uint64_t)header->runs + trace->runs, (uint64_t)UINT32_MAX);
    accumulate(&merge->losses.lost_events, trace->losses.lost_events);
    accumulate(&merge->losses.overwritten_events, trace->losses.overwritten_events);
    accumulate(&merge->losses.filtered_calls, trace->losses.filtered_calls);
    if (merge->kind == MERGE_TIMELINE)
        accumulate(&merge->losses.triggers_fired, trace->losses.triggers_fired);
    accumulate(&merge->losses.stalls, trace->losses.stalls);
    accumulate(&merge->losses.stall_ns, trace->losses.stall_ns);
    merge->losses.longest_stall_ns =
        MAX(merge->losses.longest_stall_ns, trace->losses.longest_stall_ns);
    merge->losses.skipped_functions =
        MAX(merge->losses.skipped_functions, trace->losses.skipped_functions);
    for (size_t i = 0; i < trace->warning_count; i++)
        if (trace->omissions[i].what)
            merge_add_omission(merge, trace->omissions[i].what, trace->omissions[i].why);
        else if (admit_note(merge, trace->warnings[i], "", &merge->more_notes))
            trace_writer_note(merge->writer, trace->warnings[i]);
}

// The sums are whole numbers that their mean gives back, so a mean of means is the mean of all.
static void add_cost(struct merge *merge, const struct trace *trace, uint64_t calls)
{
    if (!calls || merge->header.mode == MODE_COUNT)
        return;
    struct trace_cost cost = probe_cost(trace);
    merge->seen |= trace->calibration.count ? SEEN_COST : SEEN_NO_COST;
    merge->seen |= trace->sampling.period ? SEEN_SAMPLES : SEEN_NO_SAMPLES;
    merge->costed_calls += (double)calls;
    merge->cost.inside_ns += round(cost.inside_ns * PS_PER_NS * (double)calls);
    merge->cost.outside_ns += round(cost.outside_ns * PS_PER_NS * (double)calls);
}

static enum trace_mode mode_for(const struct merge *merge, const struct trace *trace)
{
    if (merge->kind == MERGE_TIMELINE)
        return merge->writer ? merge->header.mode : trace->mode;
    return merge->kind == MERGE_COUNTS || trace->mode == MODE_COUNT ? MODE_COUNT : MODE_PROFILE;
}

static void begin(struct merge *merge, const struct trace *first)
{
    merge->first_path = pool_string(&merge->strings, first->path);
    merge->header.mode = mode_for(merge, first);
    merge->header.period_ns = first->period;
    merge->header.started_unix_ns = first->started_unix_ns;
    for (size_t i = 0; i < first->label_count; i++)
        merge->labels[merge->header.label_count++] = pool_string(&merge->strings, first->labels[i]);
    merge->writer = trace_writer_new(merge->fd, merge->path, &merge->header);
}

static void input_free(struct merge_input *input)
{
    free(input->functions);
    free(input->processes);
    free(input->threads);
}

bool merge_add(struct merge *merge, struct trace *trace, struct error *err)
{
    bool timeline = merge->kind == MERGE_TIMELINE;
    assert(!timeline || trace_has_events(trace));
    if (!merge->writer)
        begin(merge, trace);
    enum trace_mode mode = mode_for(merge, trace);
    if (mode != merge->header.mode)
        return error_set(err, ERR_DATA,
                         "%s has times and %s, recorded in count mode, has none; `fluoro merge "
                         "--counts` adds up their calls alone",
                         mode == MODE_COUNT ? merge->first_path : trace->path,
                         mode == MODE_COUNT ? trace->path : merge->first_path);
    SCOPED(input_free) struct merge_input input = {merge, .trace = trace};
    if (timeline)
        input.offset = saturating_sub(trace->started_unix_ns, merge->header.started_unix_ns);
    merge->inputs++;
    merge_number_rows(&input);
    uint64_t calls = 0;
    if (!(timeline ? merge_add_events : merge_add_paths)(&input, &calls, err) ||
        (merge->kind != MERGE_COUNTS && !merge_add_samples(&input, err)))
        return false;
    add_header(merge, trace);
    add_cost(merge, trace, calls);
    uint64_t end = saturating_add(timeline ? input.offset : merge->duration, trace->duration);
    merge->duration = MAX(merge->duration, end);
    return true;
}

static void write_notes(const struct merge *merge)
{
    struct trace_writer *writer = merge->writer;
    if (merge->seen & SEEN_COST && merge->seen & SEEN_NO_COST)
        trace_writer_note(writer, "some of the merged recordings did not measure the probes' cost, "
                                  "so only --raw times are exact sums");
    if (merge->seen & SEEN_SAMPLES && merge->seen & SEEN_NO_SAMPLES)
        trace_writer_missing(writer, "the samples of some of the merged recordings",
                             "they have none, so their time is divided as the others' is");
    if (merge->more_omissions)
        trace_writer_missing(writer, "more than is listed here",
                             "the merged recordings have %s further entries",
                             format_count(merge->more_omissions).text);
    SCOPED(free_pointer)
    char *more = xasprintf("the merged recordings have %s further warnings",
                           format_count(merge->more_notes).text);
    if (merge->more_notes)
        trace_writer_note(writer, more);
}

bool merge_finish(struct merge *merge, struct error *err)
{
    struct trace_writer *writer = merge->writer;
    assert(writer);
    trace_writer_set_header(writer, &merge->header);
    for (size_t i = 0; i < merge->threads.count; i++)
        merge_close_stream(&merge->threads.items[i]);
    merge_write_rows(merge);
    write_notes(merge);
    if (merge->kind != MERGE_TIMELINE) {
        merge_write_paths(merge);
        merge_write_samples(merge);
    }
    if (merge->seen & SEEN_COST) {
        double inside = merge->cost.inside_ns / (PS_PER_NS * merge->costed_calls);
        double outside = merge->cost.outside_ns / (PS_PER_NS * merge->costed_calls);
        trace_writer_calibration(writer,
                                 &(struct trace_calibration){1, {{inside, inside, outside}}});
    }
    trace_writer_losses(writer, &merge->losses);
    merge->writer = NULL;
    return trace_writer_finish(writer, merge->duration, err);
}

struct notices merge_gaps(const struct merge *merge)
{
    struct notices gaps =
        notices_collect(&(struct trace){.losses = merge->losses, .mode = merge->header.mode}, NULL);
    for (size_t i = 0; i < merge->notes.count; i++)
        vector_push(&gaps, xstrdup(merge->sentences[i]));
    return gaps;
}
