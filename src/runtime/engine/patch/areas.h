// The areas of stubs that this process holds: one for each object that a recorder has patched.
// format/stubs.h has their layout. The list only grows, so unwinders read it with no lock.
#pragma once

#include "format/stubs.h"
#include "runtime/os/process.h"

struct area {
    struct area *_Atomic next;
    const struct stubs_header *_Atomic header; // at the area's start; NULL while the row is free
    size_t size;
    // Copies, which a thread may still read while another unloads the object.
    _Atomic uintptr_t code, code_end, text, text_end;
    struct debugger_entry {
        struct debugger_entry *next, *previous;
        const void *file;
        uint64_t size;
    } entry;
};

static inline void *area_part(const struct stubs_header *header, struct stubs_span span)
{
    return (char *)header + span.at;
}

struct area *areas_first(void);
// Lock held. Makes an area known to unwinders and debuggers. NULL if memory is short.
struct area *areas_add(const struct stubs_header *header, size_t size);
// Lock held. Unmaps the area of an object that has been unloaded.
void areas_remove(struct area *area);

// What _dl_find_object's hook leads to. `rest` is the C library's own function.
struct found_object;
int areas_find_object(void *address, struct found_object *found,
                      int (*rest)(void *, struct found_object *));
