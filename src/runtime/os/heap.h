// Private memory for shadow stacks, tables and the like. Lock held. Never calls malloc.
#pragma once

#include <stddef.h>

// Zeroed and aligned to 64 bytes; NULL when the system has no more.
void *heap_take(size_t size);
// `size` as it was asked for. NULL is fine.
void heap_give(void *block, size_t size);
