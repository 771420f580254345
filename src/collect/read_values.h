// Turns a RECORD_VALUES into the packed values of an EVENT_VALUES.
#pragma once

#include "collect/collector.h"

// Appends to `packed`, and says whether they are a result. Returns false, and counts a lost event,
// if the words do not fit any of the recorder's plans.
bool values_read(struct collector *collector, const uint64_t *words, size_t count,
                 struct bytes *packed, bool *at_exit);
