// Small blocks come in powers of two, carved from chunks and kept on free lists. Large ones are
// mappings of their own.
#include "runtime/os/heap.h"

#include "runtime/os/process.h"
#include "runtime/os/text.h"

enum { SMALLEST = 64, LARGEST = SMALLEST << (HEAP_CLASSES - 1), CHUNK = 4 * LARGEST };

static unsigned class_of(size_t size)
{
    return size <= SMALLEST ? 0 : 64 - __builtin_clzll((size - 1) / SMALLEST);
}

void *heap_take(size_t size)
{
    if (size > LARGEST)
        return sys_map(size);
    unsigned class = class_of(size);
    void *block = page.heap_free[class];
    if (block) {
        page.heap_free[class] = *(void **)block;
        return memset(block, 0, MAX(size, sizeof block));
    }
    size_t rounded = (size_t)SMALLEST << class;
    if ((size_t)(page.heap_end - page.heap_next) < rounded) {
        char *chunk = sys_map(CHUNK);
        if (!chunk)
            return NULL;
        page.heap_next = chunk;
        page.heap_end = chunk + CHUNK;
    }
    page.heap_next += rounded;
    return page.heap_next - rounded;
}

void heap_give(void *block, size_t size)
{
    if (!block)
        return;
    if (size > LARGEST) {
        sys(SYS_munmap, block, size);
        return;
    }
    *(void **)block = page.heap_free[class_of(size)];
    page.heap_free[class_of(size)] = block;
}
