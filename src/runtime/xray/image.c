#include "runtime/xray/image.h"

#include <sys/mman.h>

#include "runtime/os/heap.h"
#include "runtime/os/sys.h"

enum { GRAIN = 64 << 10 };

struct image *image_create(size_t limit)
{
    struct image *image = heap_take(sizeof *image);
    char *bytes = image ? sys_map(GRAIN) : NULL;
    if (!bytes) {
        heap_give(image, sizeof *image);
        return NULL;
    }
    *image = (struct image){.bytes = bytes,
                            .size = IMAGE_HEADER_SIZE,
                            .capacity = GRAIN,
                            .limit = MAX(limit, (size_t)IMAGE_HEADER_SIZE),
                            .references = 1};
    return image;
}

static bool grow(struct image *image, size_t capacity)
{
    capacity = (capacity + GRAIN - 1) & -(size_t)GRAIN;
    long moved = sys(SYS_mremap, image->bytes, image->capacity, capacity, MREMAP_MAYMOVE);
    if (moved < 0)
        return false;
    image->bytes = (char *)moved;
    image->capacity = capacity;
    return true;
}

char *image_reserve(struct image *image, size_t size)
{
    if (size > image->limit - image->size)
        return NULL;
    size_t needed = image->size + size;
    if (needed > image->capacity && !grow(image, MIN(2 * needed, image->limit)) &&
        !grow(image, needed)) {
        image->limit = needed - 1; // asking again would only cost time
        return NULL;
    }
    return image->bytes + image->size;
}

void image_drop(struct image *image)
{
    if (!image || --image->references)
        return;
    sys(SYS_munmap, image->bytes, image->capacity);
    heap_give(image, sizeof *image);
}
