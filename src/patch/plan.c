// Runs the steps of the analysis, and names the functions that it found.
#include "patch/plan.h"

#include <stdlib.h>

#include "patch/analysis.h"

const char *refusal_text(enum refusal refusal)
{
#define TEXT(name, text) [REFUSAL_##name] = (text),
    static const char *const texts[REFUSAL_COUNT] = {REFUSALS(TEXT)};
#undef TEXT
    return texts[refusal];
}

// An indirect function is whichever of the functions whose addresses its resolver takes.
static void find_choices(const struct analysis *analysis, struct plan *plan)
{
    for (size_t i = 0; i < analysis->parts.count; i++) {
        struct part *resolver = &analysis->parts.items[i];
        EACH_PART_OF (part, analysis, resolver->resolver ? resolver : NULL) {
            EACH_INSTRUCTION_OF (at, analysis, part) {
                const struct part *chosen =
                    at->traits & TAKES_ADDRESS ? part_at(analysis, at->target) : NULL;
                if (chosen && chosen->start == at->target && chosen != resolver)
                    vector_push(&plan->choices, (struct ifunc_choice){resolver->start, at->target});
            }
        }
    }
}

ORDERING(by_address, struct plan_function, COMPARE(a->address, b->address));

static void add_loose_functions(const struct analysis *analysis, struct plan *plan)
{
    SCOPED(index_free) struct index seen = {0};
    size_t sled_count;
    const struct binary_sled *sleds = binary_sleds(analysis->code->binary, &sled_count);
    for (size_t i = 0; i < sled_count; i++)
        index_put(&seen, sleds[i].function, 0);
    for (size_t i = 0; i < analysis->loose_functions.count; i++) {
        struct plan_function function = analysis->loose_functions.items[i];
        function.refusal = analysis->refusal ? analysis->refusal : function.refusal;
        if (index_intern(&seen, function.address, i + 1) == i + 1)
            vector_push(&plan->functions, function);
    }
    vector_sort(&plan->functions, by_address);
}

static void analyse(struct plan *plan)
{
    struct analysis analysis = {.code = plan->code};
    parts_read(&analysis);
    instructions_decode(&analysis);
    symbols_apply(&analysis);
    references_find(&analysis);
    functions_check(&analysis);
    room_find(&analysis, plan);
    find_choices(&analysis, plan);
    add_loose_functions(&analysis, plan);
    if (analysis.cfi)
        dwarf_cfi_end(analysis.cfi);
    free(analysis.parts.items);
    free(analysis.instructions.items);
    free(analysis.block_starts);
    free(analysis.loose_functions.items);
}

struct plan *plan_open(const struct binary *binary, bool cached, struct error *err)
{
    struct code *code = code_open(binary, err);
    if (!code)
        return NULL;
    struct plan *plan = xcalloc(1, sizeof *plan);
    plan->code = code;
    if (cached && cache_read(plan))
        return plan;
    analyse(plan);
    if (cached)
        cache_write(plan);
    return plan;
}

void plan_close(struct plan **address)
{
    struct plan *plan = *address;
    if (!plan)
        return;
    code_close(plan->code);
    free(plan->functions.items);
    free(plan->moves.items);
    free(plan->detours.items);
    free(plan->choices.items);
    free(plan);
    *address = NULL;
}

void plan_add_functions(const struct plan *plan, struct binary *binary)
{
    SCOPED(free_pointer)
    uint64_t *addresses = xcalloc(plan->functions.count + 1, sizeof *addresses);
    for (size_t i = 0; i < plan->functions.count; i++)
        addresses[i] = plan->functions.items[i].address;
    binary_add_functions(binary, addresses, plan->functions.count, plan->choices.items,
                         plan->choices.count);
}
