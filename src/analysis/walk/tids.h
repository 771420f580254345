// Finds a recording's threads by their ids, which a long recording can hold more than once.
#pragma once

#include "base/index.h"
#include "trace/reader.h"

struct tids {
    const struct trace *trace;
    struct index first; // by id
    uint32_t *next;     // by thread: another with the same id, or NO_INDEX
};

struct tids tids_make(const struct trace *trace);
// The thread that had the id `tid` at `time`, preferring one of the process that thread `near` is
// in; or TRACE_NONE.
uint32_t tids_find(const struct tids *tids, uint32_t tid, uint64_t time, uint32_t near);
void tids_free(struct tids *tids);
