// Reads the buffers of trace and flight modes into a strand's stream.
#pragma once

#include "collect/collector.h"

void events_read(struct collector *collector, struct image *image, struct strand *strand,
                 const struct piece *piece);
// Closes the stream, and whatever is open in it at `end`.
void events_finish(struct strand *strand, uint64_t end);
