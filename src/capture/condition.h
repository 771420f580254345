// Turns the constant of a --trigger-if into the form that its value's fetch yields.
#pragma once

#include "capture/plan.h"

// Adds the expression's condition on `value` to the side's fetch list.
bool condition_add(struct plan_side *side, const struct plan_value *value,
                   const struct expression *expression, struct error *err);
