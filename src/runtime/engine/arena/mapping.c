#include "runtime/engine/arena/mapping.h"

#include <errno.h>
#include <sys/mman.h>

#include "runtime/engine/trie.h"
#include "runtime/os/heap.h"

static size_t window_count(const struct arena_view *view)
{
    return view->layout.buffers_at / ARENA_ALIGNMENT;
}

static size_t segments_size(const struct arena_view *view)
{
    return arena_segment_count(&view->layout) * sizeof(struct arena_segment *);
}

static size_t segment_struct_size(const struct arena_view *view)
{
    return sizeof(struct segment) + view->layout.segment_buffers * sizeof(struct pool_entry);
}

static size_t segment_size(const struct arena_view *view, uint32_t number)
{
    return (size_t)arena_segment_buffers(&view->layout, number) * view->layout.buffer_size;
}

int mapping_open(struct mapping *mapping, struct arena_view *view, long fd)
{
    view->windows = heap_take(window_count(view) * sizeof *view->windows);
    view->segments = heap_take(segments_size(view));
    if (!view->windows || !view->segments)
        return ENOMEM;
    long head = file_map_open(&mapping->file, fd, ARENA_ALIGNMENT);
    if (head < 0)
        return (int)-head;
    view->windows[0] = (char *)head;
    view->header = (struct arena *)head;
    return 0;
}

bool mapping_add_table(struct mapping *mapping, struct arena_view *view, uint64_t offset,
                       size_t size)
{
    for (uint64_t at = offset, end = offset + size, length; at < end; at += length) {
        char **window = &view->windows[at / ARENA_ALIGNMENT];
        length = MIN(end - at, ARENA_ALIGNMENT - at % ARENA_ALIGNMENT);
        long start = (long)*window;
        if (!start)
            start = file_map_part(&mapping->file, at - at % ARENA_ALIGNMENT, ARENA_ALIGNMENT);
        if (start < 0)
            return false;
        *window = (char *)start;
        if (!sys_commit(*window + at % ARENA_ALIGNMENT, length))
            return false;
    }
    return true;
}

const struct watch *mapping_add_watches(struct mapping *mapping, const struct arena_view *view)
{
    if (!mapping->watches) {
        long start = file_map_part(&mapping->file, arena_watches_at(&view->layout), WATCHES_SIZE);
        mapping->watches = start < 0 ? NULL : (const struct watch *)start;
    }
    return mapping->watches;
}

static bool overlap_in_keys(uint64_t a, uint64_t b, uint64_t size)
{
    const uint64_t mask = UINT64_MAX >> TRIE_KEY_SHIFT;
    return MAX(a, b) - MIN(a, b) > mask / 2 && MIN((a - b) & mask, (b - a) & mask) < size;
}

// A trie's keys hold only the lower bits of a node's address, so no two parts may share those. It
// takes parts that lie a multiple of a terabyte apart.
static bool shares_keys(const struct mapping *mapping, const struct arena_view *view, long start)
{
    uint64_t size = segment_size(view, 0);
    bool shares = overlap_in_keys((uintptr_t)view->header, start, size);
    for (const struct segment *other = mapping->segments; other; other = other->next)
        shares |= overlap_in_keys((uintptr_t)other->mapped.start, start, size);
    return shares;
}

struct segment *mapping_add_segment(struct mapping *mapping, struct arena_view *view,
                                    uint32_t number)
{
    const struct arena_layout *layout = &view->layout;
    uint64_t first = (uint64_t)number * layout->segment_buffers;
    size_t size = segment_size(view, number);
    if (!mapping_add_table(mapping, view, layout->slots_at + first * sizeof(struct arena_slot),
                           arena_segment_buffers(layout, number) * sizeof(struct arena_slot)))
        return NULL;
    long start =
        file_map_part(&mapping->file, layout->buffers_at + first * layout->buffer_size, size);
    if (start < 0)
        return NULL;
    struct segment *segment =
        shares_keys(mapping, view, start) ? NULL : heap_take(segment_struct_size(view));
    if (!segment) {
        sys(SYS_munmap, start, size);
        return NULL;
    }
    *segment =
        (struct segment){.mapped = {(char *)start}, .next = mapping->segments, .number = number};
    // The list comes first: a child that is forked in between finds there all that it must forget.
    mapping->segments = segment;
    view->segments[number] = &segment->mapped;
    return segment;
}

void mapping_discard(const struct mapping *mapping, void *start, size_t size)
{
    uintptr_t mask = -sys_page_size();
    uintptr_t from = ((uintptr_t)start + ~mask) & mask, to = ((uintptr_t)start + size) & mask;
    if (from < to)
        sys(SYS_madvise, from, to - from, mapping->file.shared ? MADV_REMOVE : MADV_DONTNEED);
}

void mapping_discard_all(const struct mapping *mapping, const struct arena_view *view)
{
    for (const struct segment *segment = mapping->segments; segment; segment = segment->next)
        mapping_discard(mapping, segment->mapped.start, segment_size(view, segment->number));
}

void mapping_keep_address(const struct arena_view *view, uint32_t index)
{
    ((struct segment *)view->segments[index / view->layout.segment_buffers])->unguarded = true;
}

bool mapping_drop_segment(struct mapping *mapping, struct arena_view *view)
{
    struct segment *segment = mapping->segments;
    if (!segment)
        return false;
    mapping->segments = segment->next;
    view->segments[segment->number] = NULL;
    size_t size = segment_size(view, segment->number);
    if (segment->unguarded)
        sys(SYS_mmap, segment->mapped.start, size, PROT_READ | PROT_WRITE,
            MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED, -1, 0);
    else
        sys(SYS_munmap, segment->mapped.start, size);
    heap_give(segment, segment_struct_size(view));
    return true;
}

void mapping_close(struct mapping *mapping, struct arena_view *view)
{
    while (mapping_drop_segment(mapping, view))
        continue;
    for (size_t i = 0; view->windows && i < window_count(view); i++)
        if (view->windows[i])
            sys(SYS_munmap, view->windows[i], ARENA_ALIGNMENT);
    if (mapping->watches)
        sys(SYS_munmap, mapping->watches, WATCHES_SIZE);
    mapping->watches = NULL;
    file_map_close(&mapping->file);
    heap_give(view->windows, window_count(view) * sizeof *view->windows);
    heap_give(view->segments, segments_size(view));
    *view = (struct arena_view){.layout = view->layout};
}
