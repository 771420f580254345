#include "analysis/calls/groups.h"

#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#include "analysis/walk/saturate.h"
#include "format/histogram.h"

static int compare_keys(const struct value *a, const struct value *b)
{
    if (!a->text || !b->text)
        return COMPARE(!a->text, !b->text);
    return memcmp(a->text, b->text, MIN(a->size, b->size))
               ?: COMPARE(a->size, b->size)
               ?: COMPARE(a->kind, b->kind);
}

static struct call_group *find_group(struct call_groups *groups, const struct value *key)
{
    for (uint64_t hash = XXH3_64bits(key->text, key->size);; hash++) {
        uint32_t number = index_intern(&groups->by_hash, hash, groups->list.count);
        if (number == groups->list.count) {
            struct value copy = {.kind = key->kind, .size = key->size};
            copy.text = key->text ? memcpy(xmalloc(key->size + 1), key->text, key->size) : NULL;
            vector_push(&groups->list, (struct call_group){.key = copy});
        }
        if (compare_keys(&groups->list.items[number].key, key) == 0)
            return &groups->list.items[number];
    }
}

void groups_add(struct call_groups *groups, const struct value *key, uint64_t duration, size_t call)
{
    struct call_group *group = find_group(groups, key);
    if (!group->calls++ || duration > group->max)
        group->slowest = call;
    accumulate(&group->total, duration);
    group->max = MAX(group->max, duration);

    uint32_t bucket = histogram_bucket(duration);
    size_t at = 0;
    while (at < group->buckets.count && group->buckets.items[at].bucket < bucket)
        at++;
    if (at == group->buckets.count || group->buckets.items[at].bucket != bucket) {
        vector_reserve(&group->buckets, group->buckets.count + 1);
        struct trace_bucket *place = &group->buckets.items[at];
        memmove(place + 1, place, (group->buckets.count++ - at) * sizeof *place);
        *place = (struct trace_bucket){.bucket = bucket};
    }
    group->buckets.items[at].count++;
}

uint64_t group_quantile(const struct call_group *group, double fraction)
{
    return buckets_quantile(group->buckets.items, group->buckets.count, group->max, fraction);
}

static int compare_groups(const void *left, const void *right, void *by_calls)
{
    const struct call_group *a = left, *b = right;
    if (*(bool *)by_calls && a->calls != b->calls)
        return COMPARE(b->calls, a->calls);
    return COMPARE(b->total, a->total) ?: compare_keys(&a->key, &b->key);
}

void groups_sort(struct call_groups *groups, bool by_calls)
{
    index_free(&groups->by_hash);
    if (groups->list.count)
        qsort_r(groups->list.items, groups->list.count, sizeof *groups->list.items, compare_groups,
                &by_calls);
}

void groups_free(struct call_groups *groups)
{
    for (size_t i = 0; i < groups->list.count; i++) {
        free((void *)groups->list.items[i].key.text);
        free(groups->list.items[i].buckets.items);
    }
    free(groups->list.items);
    index_free(&groups->by_hash);
}
