// Turns threads' tries into the blocks of an XRay profile. Lock held.
#pragma once

#include "runtime/engine/arena/listing.h"
#include "runtime/xray/image.h"

struct collector {
    struct image *image;
    uint64_t max_frames; // in one path
    uint32_t blocks;
    uint64_t lost_paths, lost_calls; // for want of memory
};

// Adds one block, from all of one thread's buffers in their order. The thread may still be
// finishing an event. What does not fit is left out with its callees, and counted.
void collector_add(struct collector *collector, const struct session *session,
                   const struct listed_buffer *buffers, uint32_t count);
