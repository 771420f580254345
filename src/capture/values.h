// Turns the words that a probe fetched (format/fetch.h) into named values, as text. A recording
// stores that text, so its readers need neither the program nor its types.
#pragma once

#include "capture/plan.h"
#include "format/value.h"

// `text` is `size` bytes, which may be any, and is valid during the call.
typedef void value_visitor(void *context, const char *name, enum value_kind kind, const char *text,
                           size_t size);

// Visits each value of a record's payload. The words come from the traced program: if they do not
// fit the list, this visits nothing and returns false.
bool values_decode(const struct plan_side *side, const uint64_t *words, size_t count,
                   value_visitor *visit, void *context);
