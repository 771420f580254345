#include "analysis/walk/tids.h"

#include <stdlib.h>

#include "base/memory.h"

struct tids tids_make(const struct trace *trace)
{
    struct tids tids = {trace, .next = xcalloc(trace->thread_count, sizeof *tids.next)};
    for (size_t i = trace->thread_count; i--;) {
        tids.next[i] = index_get(&tids.first, trace->threads[i].tid);
        index_put(&tids.first, trace->threads[i].tid, i);
    }
    return tids;
}

uint32_t tids_find(const struct tids *tids, uint32_t tid, uint64_t time, uint32_t near)
{
    const struct trace_thread *threads = tids->trace->threads;
    uint32_t best = TRACE_NONE, best_fit = 0;
    for (uint32_t i = tid ? index_get(&tids->first, tid) : NO_INDEX; i != NO_INDEX;
         i = tids->next[i]) {
        uint32_t fit = 1 + (threads[i].start <= time && time <= threads[i].end) +
                       2 * (threads[i].process == threads[near].process);
        best = fit > best_fit ? i : best;
        best_fit = MAX(fit, best_fit);
    }
    return best;
}

void tids_free(struct tids *tids)
{
    index_free(&tids->first);
    free(tids->next);
}
