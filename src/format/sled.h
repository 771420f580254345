// Brings an object's sleds into line with its functions' flags. The runtime does this to its own
// code, and a recorder to a copy, which it writes back after each step.
#pragma once

#include "format/control.h"
#include "format/event.h"
#include "format/sled_map.h"

#if defined(__x86_64__)
#include "format/sled_x86_64.h"
#elif defined(__aarch64__)
#include "format/sled_aarch64.h"
#else
#error "Fluoro does not support this architecture"
#endif

// Every processor must have seen one step before the next begins.
enum sled_step { STEP_PREPARE, STEP_SWITCH };

struct sled_job {
    const struct control_object *object;
    const struct sled_map_entry *map; // the object's map, flags and code, or copies of them
    const uint16_t *flags;
    uint8_t *code;
    uint32_t only; // one function's XRay id, or 0 for all
};

// Returns the number of wanted sleds that cannot be patched.
static inline size_t sleds_update(const struct sled_job *job, enum sled_step step)
{
    const struct control_object *object = job->object;
    struct sled_walk walk = {
        .entries = job->map, .address = object->map, .count = object->sled_count};
    const struct sled *sled = &walk.sled;
    size_t refused = 0;
    while (sled_next(&walk)) {
        // A linker leaves entries for functions that it dropped.
        if ((job->only && sled->id != job->only) || sled->kind >= SLED_KINDS ||
            sled->address < object->code ||
            sled->address > object->code_end - sled_size(sled->kind))
            continue;
        uint8_t *code = job->code + (sled->address - object->code);
        uint16_t flags = job->flags[sled->id];
        bool wanted = flags & (FUNCTION_RECORDED | FUNCTION_XRAY);
        if (!sled_recognised(code, sled)) {
            refused += wanted;
            continue;
        }
        // Identical code folding lists a sled twice. It keeps the first id that it was given.
        uint32_t id = object->base + sled->id;
        uint32_t held = sled_id_word(code, sled->kind) & WORD_ID_MASK;
        if (held && held != id)
            continue;
        if (step == STEP_SWITCH) {
            sled_switch(code, sled, wanted);
        } else if (wanted) {
            id |= flags & (FUNCTION_ARGUMENT | FUNCTION_TRIGGER) ? SLED_WATCHED : 0;
            id |= sled->kind == SLED_ENTRY_WITH_ARGUMENT ? SLED_LOG_ARGS : 0;
            sled_prepare(code, sled, id, object->landing);
        }
    }
    return refused;
}
