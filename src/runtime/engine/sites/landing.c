#include "runtime/engine/sites/landing.h"

#include <sys/mman.h>

#include "format/sled.h"
#include "runtime/os/sys.h"

enum { SEARCH_STEP = 1 << 20, SEARCH_STEPS = 1024 };

// Lies in the page after its code, which is a landing block between its margins.
struct island {
    struct arch_targets targets;
    uintptr_t code;
    struct island *next;
};

static struct island *islands;

static bool reaches(uintptr_t block, uintptr_t code, uintptr_t code_end)
{
    return MAX(block + LANDING_SIZE, code_end) - MIN(block, code) < LANDING_REACH(code_end - code);
}

// Tries where the kernel would put it, which is among the libraries, and then below the code, where
// it is not in the way of the heap. Below a program at a fixed address there is little room, so the
// last resort is as far above it as can be reached.
void *landing_map_near(uintptr_t code, uintptr_t code_end, size_t size)
{
    uintptr_t reach = LANDING_REACH(code_end - code), top = code + reach - SEARCH_STEP;
    for (uintptr_t step = 0; step <= 2 * SEARCH_STEPS; step++) {
        uintptr_t from = step > SEARCH_STEPS ? top : code;
        uintptr_t down = size + ((step - 1) % SEARCH_STEPS + 1) * SEARCH_STEP;
        if (step && down >= from)
            continue;
        long block =
            sys(SYS_mmap, step ? (from - down) & -sys_page_size() : 0, size, PROT_READ | PROT_WRITE,
                MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
        if (block < 0)
            return NULL;
        if (MAX((uintptr_t)block + size, code_end) - MIN((uintptr_t)block, code) < reach)
            return (void *)block;
        sys(SYS_munmap, block, size);
    }
    return NULL;
}

uintptr_t landing_near(uintptr_t code, uintptr_t code_end)
{
    struct arch_targets *targets;
    uintptr_t own = arch_landing(&targets);
    if (reaches(own, code, code_end))
        return own;
    for (const struct island *island = islands; island; island = island->next)
        if (reaches(island->code, code, code_end))
            return island->code;

    size_t page_size = sys_page_size();
    size_t size = (LANDING_SIZE + 2 * LANDING_MARGIN + page_size - 1) & -page_size;
    uint8_t *start = landing_map_near(code, code_end, size + page_size);
    if (!start)
        return 0;
    uint8_t *block = start + LANDING_MARGIN;
    struct island *island = (struct island *)(start + size);
    *island = (struct island){*targets, (uintptr_t)block, islands};
    arch_write_landing(block, &island->targets);
    arch_code_changed((uintptr_t)block, (uintptr_t)block + LANDING_SIZE);
    if (sys(SYS_mprotect, start, size, PROT_READ | PROT_EXEC) < 0) {
        sys(SYS_munmap, start, size + page_size);
        return 0;
    }
    islands = island;
    return island->code;
}

static void store_targets(struct arch_targets *to, const struct arch_targets *from)
{
    __atomic_store_n(&to->entry, from->entry, __ATOMIC_RELAXED);
    __atomic_store_n(&to->exit, from->exit, __ATOMIC_RELAXED);
    __atomic_store_n(&to->tail, from->tail, __ATOMIC_RELAXED);
}

void landings_retarget(struct arch_targets targets)
{
    struct arch_targets *own;
    arch_landing(&own);
    store_targets(own, &targets);
    for (struct island *island = islands; island; island = island->next)
        store_targets(&island->targets, &targets);
}
