#include "runtime/os/file_map.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include "runtime/os/sys.h"

// A stretch takes at most this fraction of a limited address space, and only for a moment.
enum { STRETCH_SHARE = 256 };

static long map_hidden(size_t size, int protection, long fd)
{
    int flags = MAP_NORESERVE | (fd < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED);
    long address = sys(SYS_mmap, 0, size, protection, flags, fd, 0);
    if (address >= 0)
        sys(SYS_madvise, address, size, MADV_DONTDUMP);
    return address;
}

long file_map_open(struct file_map *map, long fd, size_t size)
{
    map->shared = fd >= 0;
    for (size_t i = 0; map->shared && i < COUNT_OF(map->anchors); i++) {
        long anchor = map_hidden(sys_page_size(), PROT_NONE, fd);
        if (anchor < 0)
            return anchor;
        map->anchors[i] = (char *)anchor;
    }
    return map_hidden(size, PROT_READ | PROT_WRITE, fd);
}

// From the one page at `*from`, which may move, maps the page that lies `distance` further on in
// the file.
static long reach(long *from, uint64_t distance)
{
    size_t page = sys_page_size();
    long start = sys(SYS_mremap, *from, page, distance + page, MREMAP_MAYMOVE);
    if (start < 0)
        return start;
    if (distance > page)
        sys(SYS_munmap, start + page, distance - page);
    *from = start;
    return start + (long)distance;
}

static long map_page(struct file_map *map, uint64_t offset)
{
    uint64_t step = MAX(sys_limit(RLIMIT_AS) / STRETCH_SHARE & -sys_page_size(), sys_page_size());
    char *_Atomic *anchor = &map->anchors[!map->anchors[0]];
    long from = (long)atomic_exchange(anchor, NULL);
    if (!from)
        return -ENOMEM;
    // After mlockall, whatever grew from the anchor would count as locked.
    sys(SYS_munlock, from, sys_page_size());
    long page = reach(&from, MIN(step, offset));
    *anchor = (char *)from;
    for (uint64_t at = step; at < offset && page >= 0; at += step) {
        from = page;
        page = reach(&from, MIN(step, offset - at));
        sys(SYS_munmap, from, sys_page_size());
    }
    return page;
}

// A page that grew where it lies would stay far from the others, and the next stretch would have to
// begin beyond it: a thousand parts would be spread over a terabyte. With a second page behind it,
// it has to move, to wherever mmap would put it. The page is gone even if this fails.
static long grow_elsewhere(long page, size_t size)
{
    size_t page_size = sys_page_size();
    long pair = sys(SYS_mremap, page, page_size, 2 * page_size, MREMAP_MAYMOVE);
    if (pair < 0) {
        sys(SYS_munmap, page, page_size);
        return pair;
    }
    long part = sys(SYS_mremap, pair, page_size, size, MREMAP_MAYMOVE);
    sys(SYS_munmap, pair + page_size, page_size);
    if (part < 0)
        sys(SYS_munmap, pair, page_size);
    return part;
}

long file_map_part(struct file_map *map, uint64_t offset, size_t size)
{
    if (!map->shared)
        return map_hidden(size, PROT_READ | PROT_WRITE, -1);
    long page = map_page(map, offset);
    if (page < 0)
        return page;
    long part = grow_elsewhere(page, size);
    if (part < 0)
        return part;
    long error = sys(SYS_mprotect, part, size, PROT_READ | PROT_WRITE);
    if (error)
        sys(SYS_munmap, part, size);
    return error ? error : part;
}

void file_map_close(struct file_map *map)
{
    for (size_t i = 0; i < COUNT_OF(map->anchors); i++) {
        char *anchor = atomic_exchange(&map->anchors[i], NULL);
        if (anchor)
            sys(SYS_munmap, anchor, sys_page_size());
    }
}
