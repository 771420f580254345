// Tells unwinders and debuggers of the stubs, which lie in no file that the loader knows.
//
// libgcc asks _dl_find_object, which takes no lock and is safe in a signal handler; its other way,
// __register_frame, would put a mutex and malloc into every throw. GDB and LLDB read a list under
// two agreed names, which stay local so that a program's own compiler can have them too.
#include "runtime/engine/patch/areas.h"

#include "format/sled.h"
#include "runtime/engine/objects.h"
#include "runtime/os/heap.h"

// struct dl_find_object, which older C libraries lack.
struct found_object {
    uint64_t flags;
    uintptr_t start, end;
    void *link_map;
    const void *unwind_table;
};

enum { DEBUGGER_ADD = 1, DEBUGGER_REMOVE };

static __attribute__((used)) struct {
    uint32_t version, action;
    struct debugger_entry *changed, *first;
} __jit_debug_descriptor = {.version = 1};

static __attribute__((used, noinline)) void __jit_debug_register_code(void)
{
    __asm__ volatile("" ::: "memory");
}

static struct area *_Atomic areas;

static void tell_debugger(uint32_t action, struct debugger_entry *entry)
{
    struct debugger_entry **first = &__jit_debug_descriptor.first;
    if (action == DEBUGGER_ADD)
        entry->next = *first;
    if (entry->next)
        entry->next->previous = action == DEBUGGER_ADD ? entry : entry->previous;
    *(entry->previous ? &entry->previous->next : first) =
        action == DEBUGGER_ADD ? entry : entry->next;
    __jit_debug_descriptor.action = action;
    __jit_debug_descriptor.changed = entry;
    __jit_debug_register_code();
}

_Static_assert(offsetof(struct area, next) == 0 && offsetof(struct area, header) == 8,
               "see struct stubs_errands");

struct area *areas_first(void)
{
    return areas;
}

struct area *areas_add(const struct stubs_header *header, size_t size)
{
    struct area *area = areas;
    while (area && area->header)
        area = area->next;
    if (!area) {
        if (!(area = heap_take(sizeof *area)))
            return NULL;
        area->next = areas;
        areas = area;
    }
    area->size = size;
    area->header = header;
    // A range is empty until its end is stored.
    area->code = (uintptr_t)area_part(header, header->code);
    area->code_end = area->code + header->code.count;
    area->text = header->text;
    area->text_end = header->text_end;
    area->entry =
        (struct debugger_entry){.file = area_part(header, header->elf), .size = header->elf.count};
    tell_debugger(DEBUGGER_ADD, &area->entry);
    return area;
}

void areas_remove(struct area *area)
{
    area->code_end = area->text_end = 0;
    tell_debugger(DEBUGGER_REMOVE, &area->entry);
    sys(SYS_munmap, area->header, area->size);
    area->header = NULL;
}

// Whether the unwind information has an entry that starts at `address`, as a slot's does.
static bool is_slot(const struct stubs_header *header, uintptr_t address)
{
    const char *table = area_part(header, header->unwind_table);
    const struct unwind_row *rows = (const struct unwind_row *)(table + UNWIND_ROWS_AT);
    intptr_t wanted = (intptr_t)(address - (uintptr_t)table);
    size_t low = 0, high = header->unwind_table.count;
    while (high - low > 1) {
        size_t middle = (low + high) / 2;
        *(rows[middle].code <= wanted ? &low : &high) = middle;
    }
    return high && rows[low].code == wanted;
}

// Sleds call into a landing block, in which the return address stays on top of the stack. This
// .eh_frame_hdr says so of every address, and so serves for any block.
static const _Alignas(8) uint8_t landing_unwind_table[] = {
    // clang-format off
    1, 0x1b, 0xff, 0xff, 4, 0, 0, 0,                  // no search table; the entries follow
    20, 0, 0, 0, 0, 0, 0, 0, 1, 0, 1, 0x78, 16,       // a CIE
    0x0c, 7, 8, 0x90, 1, 0, 0, 0, 0, 0, 0,            // CFA = rsp + 8, and rip is beneath that
    20, 0, 0, 0, 28, 0, 0, 0, 1, 0, 0, 0, 0, 0, 0, 0, // an FDE, from address 1
    0, 0, 0, 0, 0, 0, 0, 0x7f, 0, 0, 0, 0,
    // clang-format on
};

static bool is_landing(uintptr_t address)
{
    EACH_OBJECT (object)
        if (object->shared.landing &&
            address - (object->shared.landing - LANDING_MARGIN) < LANDING_SIZE + 2 * LANDING_MARGIN)
            return true;
    return false;
}

int areas_find_object(void *address, struct found_object *found,
                      int (*rest)(void *, struct found_object *))
{
    uintptr_t at = (uintptr_t)address;
    int result = rest(address, found);
    for (const struct area *area = areas; area; area = area->next) {
        bool in_stub = result != 0 && at < area->code_end && at >= area->code;
        if (in_stub)
            *found = (struct found_object){.start = area->code, .end = area->code_end};
        if (in_stub ||
            (result == 0 && at < area->text_end && at >= area->text && is_slot(area->header, at))) {
            found->unwind_table = area_part(area->header, area->header->unwind_table);
            return 0;
        }
    }
    if (result == 0 || !is_landing(at))
        return result;
    *found =
        (struct found_object){.start = at, .end = at + 1, .unwind_table = landing_unwind_table};
    return 0;
}
