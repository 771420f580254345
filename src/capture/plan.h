// Compiles expressions into the fetch lists of one function, and keeps what is needed to turn the
// fetched words back into text.
#pragma once

#include "base/memory.h"
#include "capture/expression.h"
#include "capture/signature.h"

enum shown_as {
    SHOWN_NUMBER,
    SHOWN_HEX,
    SHOWN_BOOL,
    SHOWN_ENUM,
    SHOWN_STRING,
    SHOWN_HIDDEN, // a string's length
};

struct enumerator {
    uint64_t value; // in the form that the fetch yields
    char *name;
};

// How to show one fetch. A struct takes several, with its punctuation around them.
struct field {
    enum shown_as shown;
    char *before, *after; // such as "{x=" and "}"; NULL for nothing
    VECTOR(struct enumerator) enumerators;
};

// One expression's run of fetches.
struct plan_value {
    char *name;
    uint8_t first, count;
    bool compound; // a struct or an array
};

// The entry or the exit.
struct plan_side {
    struct fetch_list list;
    struct field fields[FETCH_MOST];
    VECTOR(struct plan_value) values;
};

// Zero is an empty plan.
struct capture_plan {
    struct plan_side entry, exit;
};

// A recording's plans. A fetch list's id says which plan it is of, and which side.
struct plan_list {
    VECTOR(struct capture_plan *);
};

static inline uint32_t plan_side_id(uint32_t plan, bool at_exit)
{
    return plan * 2 + at_exit;
}

// NULL if there is none.
static inline const struct plan_side *plan_side_find(const struct plan_list *plans, uint32_t id,
                                                     bool *at_exit)
{
    const struct capture_plan *plan = id / 2 < plans->count ? plans->items[id / 2] : NULL;
    *at_exit = id % 2;
    return !plan ? NULL : *at_exit ? &plan->exit : &plan->entry;
}

// Adds an expression, and its condition if it has one. If that fails, the plan is as before and
// `err` says why, listing the names that exist if one was not found. Of `*`, each value that can
// be read is added even so.
bool capture_plan_add(struct capture_plan *plan, struct signature *signature,
                      const struct expression *expression, struct error *err);
void capture_plan_free(struct capture_plan *plan);
