// How Fluoro's stored files begin, for code that only needs to tell them from other files.
#pragma once

#include <stdbool.h>
#include <string.h>

#include "format/arena_image.h"

#define NATIVE_MAGIC "\211FLUORO\n"

enum { NATIVE_MAGIC_SIZE = 8 };

// Whether these first bytes are a recording's, written by a recorder or by a program itself.
static inline bool starts_recording(const char head[NATIVE_MAGIC_SIZE])
{
    const uint64_t image = IMAGE_MAGIC;
    return memcmp(head, NATIVE_MAGIC, NATIVE_MAGIC_SIZE) == 0 ||
           memcmp(head, &image, sizeof image) == 0;
}
