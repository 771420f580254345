// Brings an object's sites into line with its functions' flags. The runtime does this to its own
// code, and a recorder to a copy, which it writes back after each step.
//
// The program is right after every single byte, so whoever patches may stop or die at any point,
// and running the steps again completes the work. A function is off, timed (all its sites are on)
// or counted (its entry alone is on, and leads to its counter). No entry is missed or seen twice as
// it moves between the last two.
#pragma once

#include "format/event.h"
#include "format/site.h"

#if defined(__x86_64__)
#include "format/sled_x86_64.h"
#elif defined(__aarch64__)
#include "format/sled_aarch64.h"
#else
#error "Fluoro does not support this architecture"
#endif

#include "format/entry_loop.h"

// Exits go on before entries and off after them, so a call that is timed has both its probes.
enum patch_step {
    STEP_PREPARE, // writes code that nothing runs yet; every processor must see it before the next
    STEP_EXITS_ON,
    STEP_ENTRIES,
    STEP_EXITS_OFF,
    PATCH_STEPS,
};

struct patch_job {
    const struct control_object *object;
    const void *table; // the object's table, flags and states, or copies of them
    uint16_t *flags;   // a function that cannot be counted after all loses FUNCTION_COUNTED
    const struct function_state *states;
    const bool *only; // by function, those to look at; NULL for all
    int32_t counter_tls;
    struct code_access code;
};

static inline bool function_is_counted(uint16_t flags)
{
    return (flags & (FUNCTION_RECORDED | FUNCTION_COUNTED | FUNCTION_XRAY)) ==
           (FUNCTION_RECORDED | FUNCTION_COUNTED);
}

static inline bool site_is_wanted(const struct site *site, uint16_t flags)
{
    bool leaves = site->kind == SLED_EXIT || site->kind == SLED_TAIL;
    return flags & (FUNCTION_RECORDED | FUNCTION_XRAY) && !(leaves && function_is_counted(flags));
}

static inline enum patch_step site_switches_at(const struct site *site, bool wanted)
{
    return site_is_entry(site) ? STEP_ENTRIES : wanted ? STEP_EXITS_ON : STEP_EXITS_OFF;
}

// Returns false if the site does not hold what it should. `entry` is that of its function, or 0.
static inline bool site_patch(const struct patch_job *job, const struct site *site, uint64_t entry,
                              enum patch_step step)
{
    const struct code_access *access = &job->code;
    uint16_t *flags = &job->flags[site->function];
    uint8_t *code = access->at(access->context, site->address, sled_window(site->kind));
    if (!code || !sled_recognised(code, site, entry))
        return false;
    // Identical code folding lists a sled twice. It keeps the first id that it was given.
    uint32_t id = job->object->base + site->function;
    uint32_t held = sled_held_id(access, code, site, entry) & WORD_ID_MASK;
    if (held && held != id)
        return true;
    if (!site_is_wanted(site, *flags)) {
        sled_switch_off(code, site);
        return true;
    }
    if (step == STEP_PREPARE && site_is_entry(site) && *flags & FUNCTION_RECORDED && !job->only &&
        job->object->source == SITES_FROM_MAP &&
        !entry_leave_loops(access, job->object, site->address)) {
        *flags &= ~FUNCTION_RECORDED;
        return false;
    }
    id |= *flags & (FUNCTION_ARGUMENT | FUNCTION_TRIGGER) ? SLED_WATCHED : 0;
    id |= site->kind == SLED_ENTRY_WITH_ARGUMENT ? SLED_LOG_ARGS : 0;
    uint64_t stub = 0;
    if (site_is_entry(site) && function_is_counted(*flags)) {
        struct counter_place place = {job->counter_tls, job->states[site->function].counter};
        stub = sled_counting_stub(access, site, job->object->landing, place, step == STEP_PREPARE);
        if (!stub)
            *flags &= ~FUNCTION_COUNTED;
    }
    if (step == STEP_PREPARE)
        sled_prepare(code, site, entry, id, job->object->landing);
    else if (held || site->kind >= SLED_CUSTOM_EVENT)
        sled_switch_on(code, site, stub ? id | SLED_COUNTED : id, job->object->landing, stub);
    return true;
}

// Returns the number of wanted sites that cannot be patched.
static inline size_t sites_patch(const struct patch_job *job, enum patch_step step)
{
    const struct control_object *object = job->object;
    struct site_walk walk = site_walk(object, job->table);
    const struct site *site = &walk.site;
    struct site entry = {0};
    size_t refused = 0;
    while (site_next(&walk)) {
        // A linker leaves entries for functions that it dropped.
        if (site->function > object->site_count || (job->only && !job->only[site->function]) ||
            site->kind >= SLED_KINDS || site->address < object->code ||
            site->address > object->code_end - sled_size(site->kind))
            continue;
        if (site_is_entry(site))
            entry = *site;
        bool wanted = site_is_wanted(site, job->flags[site->function]);
        if ((step == STEP_PREPARE ? wanted : step == site_switches_at(site, wanted)) &&
            !site_patch(job, site, entry.function == site->function ? entry.address : 0, step))
            refused += wanted;
    }
    return refused;
}
