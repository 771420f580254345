#include "collect/read_values.h"

#include "capture/values.h"
#include "trace/values.h"

static void pack(void *packed, const char *name, enum value_kind kind, const char *text,
                 size_t size)
{
    values_append(packed, &(struct value){name, kind, text, size});
}

const struct bytes *values_read(struct collector *collector, const uint64_t *words, size_t count,
                                bool *at_exit)
{
    struct bytes *packed = &collector->packed_values;
    packed->size = 0;
    uint32_t id = (uint32_t)words[0];
    const struct plan_side *side =
        collector->plans ? plan_side_find(collector->plans, id, at_exit) : NULL;
    if (!side || !values_decode(side, words, count, pack, packed)) {
        collector->losses.lost_events++;
        return NULL;
    }
    collector->untested_calls += count == 1 && side->list.condition_count;
    return packed;
}
