// The runtime as a library, linked or preloaded. One runtime owns a process: if the executable has
// its own, this one stays inert.
//
// A preloaded library reaches every program that the recorded one starts, and musl's loader refuses
// to start a program if a symbol is missing. So whatever only glibc has is weak here.
#include <link.h>
#include <pthread.h>
#include <sys/auxv.h>
#include <unistd.h>

#include "format/registration.h"
#include "runtime/link/start.h"
#include "runtime/os/elf_file.h"
#include "runtime/os/sandbox.h"
#include "runtime/os/text.h"

extern const char __ehdr_start[] __attribute__((visibility("hidden")));
extern const char _etext[] __attribute__((visibility("hidden")));

extern void *__dso_handle __attribute__((visibility("hidden")));
__attribute__((weak)) int __register_atfork(void (*prepare)(void), void (*parent)(void),
                                            void (*child)(void), void *library);

// glibc's own is a static stub, which would make the reference above a strong one. The runtime
// needs fork handlers only on kernels before 4.14 and in emulators.
int pthread_atfork(void (*prepare)(void), void (*parent)(void), void (*child)(void))
{
    return __register_atfork ? __register_atfork(prepare, parent, child, __dso_handle) : 0;
}

static int first_bias(struct dl_phdr_info *info, size_t size, void *bias)
{
    (void)size;
    *(uintptr_t *)bias = info->dlpi_addr;
    return 1;
}

// A preloaded library cannot see the executable's __start_xray_instr_map.
bool program_sled_map(const void **map, const void **map_end)
{
    struct elf_file file;
    Elf64_Shdr section;
    // With no interpreter the kernel ran the loader itself, as in `ld.so ./app`.
    const char *path = getauxval(AT_BASE) ? "/proc/self/exe" : (const char *)getauxval(AT_EXECFN);
    if (!path || !elf_file_open(&file, path))
        return false;
    bool found = elf_file_find(&file, "xray_instr_map", &section);
    elf_file_close(&file);
    uintptr_t bias = 0;
    if (!found || !dl_iterate_phdr(first_bias, &bias))
        return false;
    *map = (const void *)(bias + section.sh_addr);
    *map_end = (const char *)*map + section.sh_size;
    return true;
}

// Its symbols are hidden and may be stripped, but the names of its options stay.
static int find_stock_option(struct dl_phdr_info *info, size_t size, void *found)
{
    (void)size;
    static const char option[] = "xray_fdr_log_grace_period_us";
    for (const ElfW(Phdr) *segment = info->dlpi_phdr; segment < info->dlpi_phdr + info->dlpi_phnum;
         segment++) {
        const char *bytes = (const char *)(info->dlpi_addr + segment->p_vaddr);
        if (segment->p_type != PT_LOAD || (segment->p_flags & (PF_R | PF_W)) != PF_R)
            continue;
        for (size_t at = 0; at + sizeof option <= segment->p_filesz; at++)
            *(bool *)found |= bytes[at] == *option && text_equal(bytes + at, option);
    }
    return 1;
}

bool program_has_stock_xray(void)
{
    bool found = false;
    dl_iterate_phdr(find_stock_option, &found);
    return found;
}

const struct runtime_entries *runtime_owner(void)
{
    static const struct runtime_entries *owner;
    if (!owner)
        owner = owner_find(getauxval(AT_PHDR)) ?: &runtime_entries;
    return owner;
}

static void start(int count, char **arguments, char **environment)
{
    (void)count;
    // The loader binds this name to the first runtime that we can see, which may have no note.
    const char *volatile owner = (const char *)(uintptr_t)__fluoro_register;
    if (owner < __ehdr_start || owner >= _etext || runtime_owner() != &runtime_entries)
        return;
    // Without the recorder, a program that is only preloaded with us would make none of our calls.
    // glibc has yet to set __environ, and musl passes constructors no arguments.
    if (!sandbox_is_unknown(__environ ?: environment))
        runtime_start_in_constructor(arguments, environment);
}

__attribute__((section(".init_array.00000"), used)) static void (*const at_start)(int, char **,
                                                                                  char **) = start;
