// The analysis of a file with no sleds. Whatever the file holds, the plan must be one that can be
// carried out: no two jumps share a byte, and each leads to an instruction of its own function.
#include "base/index.h"
#include "fuzz.h"
#include "patch/stubs.h"

static void claim(struct index *taken, uint32_t address, size_t size)
{
    for (; size--; address++) {
        REQUIRE(index_get(taken, address) == NO_INDEX);
        index_put(taken, address, 0);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct error err;
    SCOPED(binary_close)
    struct binary *binary = binary_open_fd(fuzz_file(data, size), "program", &err);
    SCOPED(plan_close) struct plan *plan = binary ? plan_open(binary, false, &err) : NULL;
    if (!plan)
        return 0;
    plan_add_functions(plan, binary);
    SCOPED(index_free) struct index taken = {0};
    for (size_t i = 0; i < plan->functions.count; i++) {
        const struct plan_function *function = &plan->functions.items[i];
        REQUIRE(function->refusal ? refusal_text(function->refusal) != NULL
                                  : function->detour_count);
        for (size_t k = 0; k < function->detour_count; k++) {
            const struct detour *detour = &plan->detours.items[function->first_detour + k];
            REQUIRE(detour->move < function->move_count);
            claim(&taken, plan->moves.items[function->first_move + detour->move].address,
                  detour->call_size ? detour->call_size
                  : detour->slot    ? SHORT_JUMP_SIZE
                                    : LONG_JUMP_SIZE);
            claim(&taken, detour->slot, detour->slot ? LONG_JUMP_SIZE : 0);
        }
    }
    SCOPED(free_pointer) uint32_t *ids = xcalloc(plan->functions.count + 1, sizeof *ids);
    for (uint32_t i = 0; i < plan->functions.count; i++)
        ids[i] = plan->functions.items[i].refusal ? 0 : i + 1;
    SCOPED(stubs_free) struct stubs stubs = {0};
    stubs_build(&stubs, &(struct stubs_request){plan, ids, .hooks_waits = size % 2});
    SCOPED(bytes_free)
    struct bytes placed =
        stubs_relocate(&stubs, UINT64_C(1) << 32, (UINT64_C(1) << 32) - stubs.size);
    REQUIRE(!placed.size || placed.size == stubs.bytes.size);
    return 0;
}
