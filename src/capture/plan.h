// Compiles expressions into the fetch lists of one function, and keeps what is needed to turn the
// fetched words back into text.
#pragma once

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
struct plan {
    struct plan_side entry, exit;
};

// Adds an expression, and its condition if it has one. If that fails, the plan is as before and
// `err` says why, listing the names that exist if one was not found. Of `*`, each value that can
// be read is added even so.
bool plan_add(struct plan *plan, struct signature *signature, const struct expression *expression,
              struct error *err);
void plan_free(struct plan *plan);
