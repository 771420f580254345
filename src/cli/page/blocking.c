#include "cli/page/blocking.h"

#include "analysis/calls/causes.h"
#include "base/text.h"
#include "cli/page/survey.h"

static bool count_length(void *lengths, const struct trace_blocking *call)
{
    ((uint64_t *)lengths)[histogram_bucket(call->end - call->start)]++;
    return true;
}

bool page_blocking_init(struct page_blocking *blocking, struct trace *trace, uint64_t from,
                        uint64_t to, uint64_t most, struct error *err)
{
    *blocking = (struct page_blocking){trace, tids_make(trace),
                                       .table = {{.name = "blocking.start", .steps = true},
                                                 {.name = "blocking.length"},
                                                 {.name = "blocking.woken"},
                                                 {.name = "blocking.waker"},
                                                 {.name = "blocking.site"}}};
    uint64_t lengths[HISTOGRAM_BUCKETS] = {0};
    for (uint32_t i = 0; trace->has_blocking && i < trace->thread_count; i++)
        if (!trace_read_blocking(trace, i, from, to, count_length, lengths, err))
            return false;
    blocking->least = lengths_threshold(lengths, most);
    return true;
}

static bool add_call(void *context, const struct trace_blocking *call)
{
    struct page_blocking *blocking = context;
    // A row holds no two at once, so one inside another, as from a signal handler, gives way.
    if (call->end - call->start < blocking->least || call->start < blocking->last_end) {
        blocking->left_out++;
        return true;
    }
    uint32_t waker = call->waker_tid ? tids_find(&blocking->tids, call->waker_tid,
                                                 call->woken ?: call->end, blocking->thread)
                                     : TRACE_NONE;
    SCOPED(free_pointer) char *site = wait_site_name(&call->site);
    SCOPED(free_pointer) char *escaped = text_escape(site);
    PAGE_ROW(blocking->table, call->start, call->end - call->start,
             page_optional(call->woken >= call->start, call->woken - call->start),
             page_optional(waker != TRACE_NONE, waker),
             page_strings_add(&blocking->sites, escaped));
    blocking->last_end = call->end;
    blocking->count++;
    return true;
}

bool page_blocking_add(struct page_blocking *blocking, uint32_t thread, uint64_t from, uint64_t to,
                       struct error *err)
{
    blocking->thread = thread;
    blocking->last_end = 0;
    return trace_read_blocking(blocking->trace, thread, from, to, add_call, blocking, err);
}

void page_blocking_finish(struct page_blocking *blocking, FILE *out)
{
    page_columns_write(out, blocking->table, COUNT_OF(blocking->table));
    page_strings_write(out, "blocking.sites", &blocking->sites);
    tids_free(&blocking->tids);
}
