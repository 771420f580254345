#include "runtime/os/clock.h"

#include <elf.h>
#include <time.h>

#include "runtime/arch/arch.h"
#include "runtime/os/process.h"
#include "runtime/os/text.h"

enum { MEASURING_NS = 1000000 };

// libc's may be the program's own, or a sanitizer's.
static int (*kernel_clock)(clockid_t, struct timespec *);

void clock_start(const void *image)
{
    const char *base = image;
    const Elf64_Ehdr *header = image;
    if (!header)
        return;
    const Elf64_Phdr *first = (const Elf64_Phdr *)(base + header->e_phoff);
    const Elf64_Shdr *sections = (const Elf64_Shdr *)(base + header->e_shoff);
    for (size_t i = 0; i < header->e_shnum; i++) {
        if (sections[i].sh_type != SHT_DYNSYM)
            continue;
        const Elf64_Sym *symbols = (const Elf64_Sym *)(base + sections[i].sh_offset);
        const char *names = base + sections[sections[i].sh_link].sh_offset;
        for (size_t k = 0; k < sections[i].sh_size / sizeof *symbols; k++)
            if (text_equal(names + symbols[k].st_name, ARCH_VDSO_CLOCK))
                kernel_clock = (int (*)(clockid_t, struct timespec *))(
                    base + (symbols[k].st_value - first->p_vaddr));
    }
}

uint64_t clock_monotonic(void)
{
    struct timespec now = {0};
    if (!kernel_clock || kernel_clock(CLOCK_MONOTONIC, &now) != 0)
        sys(SYS_clock_gettime, CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * NS_PER_SECOND + (uint64_t)now.tv_nsec;
}

static bool counter_usable(void)
{
    const char *wish = process_variable(CLOCK_VARIABLE);
    char sources[256];
    return !(wish && text_equal(wish, "monotonic")) &&
           sys_read_file(CLOCK_SOURCES, sources, sizeof sources) > 0 && counter_listed(sources);
}

void clock_choose(struct arena_config *config)
{
    static _Atomic uint64_t frequency;
    config->clock = counter_usable() ? ARENA_CLOCK_COUNTER : ARENA_CLOCK_MONOTONIC;
    if (config->clock == ARENA_CLOCK_COUNTER && !atomic_load(&frequency)) {
        struct counter_reading from = counter_compare(clock_monotonic);
        struct counter_reading to;
        do
            to = counter_compare(clock_monotonic);
        while (to.ns - from.ns < MEASURING_NS);
        atomic_store(&frequency, counter_frequency(from, to));
    }
    config->ticks_per_second =
        config->clock == ARENA_CLOCK_COUNTER ? atomic_load(&frequency) : NS_PER_SECOND;
}
