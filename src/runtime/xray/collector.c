#include "runtime/xray/collector.h"

#include "format/buffer.h"
#include "runtime/os/heap.h"
#include "runtime/os/text.h"
#include "runtime/xray/patching.h"

// A trie has only parent links, and a profile wants each node before its children. Each node has
// one of these, at its own place among the thread's buffers.
struct branch {
    const struct trie_node *node;
    uint32_t parent, first_child, next_sibling; // indexes; branch 0 stands above the roots
    uint32_t id;                                // packed
};

struct tree {
    struct collector *collector;
    const struct arena_view *view;
    struct branch *branches; // NULL if there was no memory for them
    uint32_t last_root;
    size_t block; // where it starts in the image
};

static size_t places_per_buffer(const struct arena_view *view)
{
    return view->layout.buffer_size / sizeof(struct trie_node);
}

// Never 0, since a buffer starts with its header.
static uint32_t index_of(const struct tree *tree, uint64_t arena_offset)
{
    size_t size = tree->view->layout.buffer_size;
    size_t offset = arena_offset - tree->view->layout.buffers_at;
    const struct arena_buffer *buffer = arena_buffer(tree->view, (uint32_t)(offset / size));
    return (uint32_t)(buffer->sequence * places_per_buffer(tree->view) +
                      offset % size / sizeof(struct trie_node));
}

// XRay counts a call when it ends, and the engine when it begins.
static struct xray_profile_totals totals_of(const struct trie_node *node)
{
    uint64_t calls = __atomic_load_n(&node->calls, __ATOMIC_RELAXED);
    bool running = __atomic_load_n(&node->start, __ATOMIC_RELAXED);
    return (struct xray_profile_totals){calls - (running && calls),
                                        __atomic_load_n(&node->total, __ATOMIC_RELAXED)};
}

static void lose(struct collector *collector, const struct trie_node *node)
{
    collector->lost_paths++;
    collector->lost_calls += totals_of(node).calls;
}

// Roots go in the order of their first calls, and children newest first.
static void link_node(struct tree *tree, const struct trie_node *node, uint64_t arena_offset)
{
    if (!tree->branches) {
        lose(tree->collector, node);
        return;
    }
    uint32_t index = index_of(tree, arena_offset);
    struct branch *branch = &tree->branches[index];
    branch->node = node;
    branch->id = packed_id(objects_find(node->id), node->id, UINT64_MAX);
    if (node->parent) {
        branch->parent = index_of(tree, (uint64_t)node->parent * 16);
        branch->next_sibling = tree->branches[branch->parent].first_child;
        tree->branches[branch->parent].first_child = index;
    } else {
        tree->branches[tree->last_root].next_sibling = index;
        tree->last_root = index;
    }
}

static void link_buffer(struct tree *tree, uint32_t index)
{
    const struct arena_buffer *buffer = arena_buffer(tree->view, index);
    uint64_t offset = arena_buffer_offset(&tree->view->layout, index);
    struct trie_walk walk =
        trie_walk(buffer, buffer_filled(buffer, tree->view->layout.buffer_size));
    for (uint32_t tag; (tag = trie_next(&walk));)
        if (tag == TRIE_NODE)
            link_node(tree, walk.node, offset + ((uintptr_t)walk.node - (uintptr_t)buffer));
}

static void put_record(struct tree *tree, uint32_t index, size_t depth)
{
    struct collector *collector = tree->collector;
    struct image *image = collector->image;
    struct xray_profile_totals totals = totals_of(tree->branches[index].node);
    size_t size = (depth + 1) * sizeof(uint32_t) + sizeof totals;
    bool allowed = depth <= collector->max_frames && image->size + size - tree->block <= UINT32_MAX;
    uint32_t *ids = allowed ? (uint32_t *)image_reserve(image, size) : NULL;
    if (!ids) {
        lose(collector, tree->branches[index].node);
        return;
    }
    for (; index; index = tree->branches[index].parent)
        *ids++ = tree->branches[index].id;
    *ids++ = 0;
    memcpy(ids, &totals, sizeof totals);
    image->size += size;
}

// In pre-order. A child's record is longer than its parent's, so it never fits where that did not.
static void put_records(struct tree *tree)
{
    const struct branch *branches = tree->branches;
    size_t depth = 1;
    for (uint32_t index = branches[0].next_sibling; index;) {
        put_record(tree, index, depth);
        if (branches[index].first_child) {
            index = branches[index].first_child;
            depth++;
            continue;
        }
        for (; depth > 1 && !branches[index].next_sibling; depth--)
            index = branches[index].parent;
        index = branches[index].next_sibling;
    }
}

void collector_add(struct collector *collector, const struct session *session,
                   const struct listed_buffer *buffers, uint32_t count)
{
    struct image *image = collector->image;
    struct tree tree = {.collector = collector, .view = &session->view};
    struct xray_profile_block header = {.number = collector->blocks,
                                        .tid = arena_buffer(tree.view, buffers[0].index)->tid};
    size_t size = count * places_per_buffer(tree.view) * sizeof *tree.branches;
    if (image && image_reserve(image, sizeof header))
        tree.branches = heap_take(size);
    for (uint32_t i = 0; i < count; i++)
        link_buffer(&tree, buffers[i].index);
    if (!tree.branches)
        return;
    tree.block = image->size;
    image->size += sizeof header;
    put_records(&tree);
    heap_give(tree.branches, size);
    header.size = (uint32_t)(image->size - tree.block);
    if (header.size == sizeof header) {
        image->size = tree.block;
        return;
    }
    memcpy(image->bytes + tree.block, &header, sizeof header);
    collector->blocks++;
}
