#include "runtime/engine/sites/landing.h"

#include <elf.h>
#include <fcntl.h>
#include <sys/mman.h>

#include "format/sled.h"
#include "runtime/engine/sites/patching.h"
#include "runtime/os/sandbox.h"
#include "runtime/os/sys.h"

extern const Elf64_Ehdr __ehdr_start __attribute__((weak, visibility("hidden")));

enum { SEARCH_STEP = 1 << 20, SEARCH_STEPS = 1024 };

// Lies after its code, which is a landing block between its margins.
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

static struct island *write_island(uintptr_t code, uintptr_t code_end)
{
    struct arch_targets *targets;
    arch_landing(&targets);
    size_t page_size = sys_page_size();
    size_t size = (LANDING_SIZE + 2 * LANDING_MARGIN + page_size - 1) & -page_size;
    uint8_t *start = landing_map_near(code, code_end, size + page_size);
    if (!start)
        return NULL;
    uint8_t *block = start + LANDING_MARGIN;
    struct island *island = (struct island *)(start + size);
    *island = (struct island){*targets, (uintptr_t)block, islands};
    arch_write_landing(block, &island->targets);
    arch_code_changed((uintptr_t)block, (uintptr_t)block + LANDING_SIZE);
    if (sys(SYS_mprotect, start, size, PROT_READ | PROT_EXEC) == 0)
        return island;
    sys(SYS_munmap, start, size + page_size);
    return NULL;
}

// Where an address of the runtime lies in its file, or -1.
static long own_file_offset(uintptr_t address)
{
    const Elf64_Phdr *segments =
        (const Elf64_Phdr *)((uintptr_t)&__ehdr_start + __ehdr_start.e_phoff);
    uintptr_t bias = 0;
    for (const Elf64_Phdr *each = segments; each < segments + __ehdr_start.e_phnum; each++) {
        if (each->p_type != PT_LOAD)
            continue;
        bias = each->p_offset ? bias : (uintptr_t)&__ehdr_start - each->p_vaddr;
        if (address - bias - each->p_vaddr < each->p_filesz)
            return (long)(address - bias - each->p_vaddr + each->p_offset);
    }
    return -1;
}

// Fails unless the runtime is part of the executable.
static bool map_own_code(uint8_t *to, size_t size, long offset)
{
    long fd = sys(SYS_openat, AT_FDCWD, "/proc/self/exe", O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return false;
    Elf64_Ehdr file = {0};
    bool mapped = sys(SYS_read, fd, &file, sizeof file) == sizeof file &&
                  file.e_entry == __ehdr_start.e_entry && file.e_shoff == __ehdr_start.e_shoff &&
                  sys(SYS_mmap, to, size, PROT_READ | PROT_EXEC,
                      MAP_PRIVATE | MAP_FIXED | MAP_DENYWRITE, fd, offset) >= 0;
    sys(SYS_close, fd);
    return mapped;
}

// A sandbox may kill for making memory executable, but it has just let the loader map a library. So
// this maps the runtime's own block a second time, by the loader's calls, and puts the targets as
// far from it as the first block has them.
static struct island *map_island(uintptr_t code, uintptr_t code_end)
{
    struct arch_targets *targets;
    uintptr_t own = arch_landing(&targets), mask = -sys_page_size();
    uintptr_t first = (own - LANDING_MARGIN) & mask, data = (uintptr_t)targets & mask;
    uintptr_t last = (own + LANDING_SIZE + LANDING_MARGIN + ~mask) & mask;
    size_t size = (uintptr_t)targets + sizeof(struct island) - first;
    long offset = &__ehdr_start && last <= data ? own_file_offset(own) : -1;
    uint8_t *start = offset < 0 ? NULL : landing_map_near(code, code_end, size);
    if (!start)
        return NULL;
    if (!map_own_code(start, last - first, offset - (long)(own - first))) {
        sys(SYS_munmap, start, size);
        return NULL;
    }
    if (last < data)
        sys(SYS_munmap, start + (last - first), data - last);
    struct island *island = (struct island *)(start + ((uintptr_t)targets - first));
    *island = (struct island){*targets, (uintptr_t)start + (own - first), islands};
    return island;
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

    struct island *island =
        patching_is_safe_under(sandbox_listed_filters()) ? NULL : map_island(code, code_end);
    island = island ?: write_island(code, code_end);
    if (!island)
        return 0;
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
