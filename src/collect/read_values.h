// Turns a RECORD_VALUES into the packed values of an EVENT_VALUES.
#pragma once

#include "collect/collector.h"

// Says whether they are a result. They last until the next call. Returns NULL, and counts a lost
// event, if the words do not fit any of the recorder's plans.
const struct bytes *values_read(struct collector *collector, const uint64_t *words, size_t count,
                                bool *at_exit);
