#include "runtime/os/clock.h"

#include <elf.h>
#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <time.h>

#include "runtime/os/process.h"
#include "runtime/os/text.h"

#define FIRST_TIME_NAMESPACE 0xeffffffaU // its inode

enum { MEASURING_NS = 1000000 };

// libc's may be the program's own, or a sanitizer's.
static int (*kernel_clock)(clockid_t, struct timespec *);
// The vDSO reads the counter, which kills a program that has forbidden itself that.
static _Atomic bool avoids_vdso;
static _Atomic uint64_t shift;

_Atomic bool counter_avoided;
static struct counter_reading last_counter; // when it was last read; zero if no session did
static _Atomic uint64_t counter_rate;
// The time stands still at this for a thread that may not ask the kernel either.
static _Atomic uint64_t latest_ns;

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
            if (text_equal(names + symbols[k].st_name, SYS_VDSO_CLOCK))
                kernel_clock = (int (*)(clockid_t, struct timespec *))(
                    base + (symbols[k].st_value - first->p_vaddr));
    }
}

uint64_t clock_monotonic(void)
{
    struct timespec now = {0};
    bool asks_kernel =
        !kernel_clock || avoids_vdso || counter_avoided || kernel_clock(CLOCK_MONOTONIC, &now) != 0;
    if (asks_kernel && sys(SYS_clock_gettime, CLOCK_MONOTONIC, &now) < 0)
        return latest_ns;
    uint64_t ns = (uint64_t)now.tv_sec * NS_PER_SECOND + (uint64_t)now.tv_nsec - shift;
    if (asks_kernel)
        latest_ns = ns;
    return ns;
}

void clock_avoid_counter(bool running)
{
    if (running && !counter_avoided) {
        last_counter = counter_compare(clock_monotonic);
        latest_ns = last_counter.ns;
    }
    counter_avoided = true;
}

uint64_t clock_derived_counter(void)
{
    uint64_t now = MAX(clock_monotonic(), last_counter.ns);
    return last_counter.ticks + scale(now - last_counter.ns, counter_rate, NS_PER_SECOND);
}

static uint64_t namespace_at(const char *path)
{
    struct stat link = {0};
    sys(SYS_newfstatat, AT_FDCWD, path, &link, 0);
    return link.st_ino;
}

void clock_notice_namespace(void)
{
    static uint64_t known = FIRST_TIME_NAMESPACE;
    uint64_t current = namespace_at("/proc/self/ns/time");
    char text[128];
    if (current && current != known && current == namespace_at("/proc/self/ns/time_for_children") &&
        sys_read_file(CLOCK_SHIFTS, text, sizeof text) > 0) {
        shift = clock_shift_listed(text);
        known = current;
    }
}

bool clock_prepare(const struct arena_config *config)
{
    int access = PR_TSC_ENABLE;
    avoids_vdso = config->mode == ARENA_COUNT;
    if (!avoids_vdso)
        sys(SYS_prctl, PR_GET_TSC, &access);
    if (config->clock == ARENA_CLOCK_COUNTER && counter_avoided && !last_counter.ticks)
        return false;
    if (config->clock == ARENA_CLOCK_COUNTER && config->ticks_per_second)
        counter_rate = config->ticks_per_second;
    if (config->clock == ARENA_CLOCK_MONOTONIC)
        clock_notice_namespace();
    return access == PR_TSC_ENABLE;
}

static bool counter_usable(void)
{
    const char *wish = process_variable(CLOCK_VARIABLE);
    char sources[256];
    return !counter_avoided && !(wish && text_equal(wish, "monotonic")) &&
           sys_read_file(CLOCK_SOURCES, sources, sizeof sources) > 0 && counter_listed(sources);
}

void clock_choose(struct arena_config *config)
{
    static _Atomic uint64_t frequency;
    config->clock = config->mode != ARENA_COUNT && counter_usable() ? ARENA_CLOCK_COUNTER
                                                                    : ARENA_CLOCK_MONOTONIC;
    clock_prepare(config);
    if (config->clock == ARENA_CLOCK_COUNTER && !atomic_load(&frequency)) {
        struct counter_reading from = counter_compare(clock_monotonic);
        struct counter_reading to;
        do
            to = counter_compare(clock_monotonic);
        while (to.ns - from.ns < MEASURING_NS);
        atomic_store(&frequency, counter_frequency(from, to));
        counter_rate = frequency;
    }
    config->ticks_per_second =
        config->clock == ARENA_CLOCK_COUNTER ? atomic_load(&frequency) : NS_PER_SECOND;
}
