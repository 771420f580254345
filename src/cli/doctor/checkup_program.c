// What a program's file says about whether it can be recorded. The program is never run.
#include <fcntl.h>
#include <gelf.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/paths.h"
#include "cli/doctor/checkup.h"
#include "format/control.h"
#include "format/sled_map.h"
#include "record/control/obstacles.h"
#include "symbols/symbols.h"

#define REBUILD "compile and link it through fluoro cc, as in: make CC=\"fluoro cc gcc\""

#ifdef __aarch64__
enum { HOST_MACHINE = EM_AARCH64 };
#else
enum { HOST_MACHINE = EM_X86_64 };
#endif

struct linkage {
    bool is_host_machine, has_loader, is_library, needs_runtime, exports_runtime;
};

// Looks through the libraries that a file needs, and the symbols that it exports.
static void read_dynamic_names(Elf *elf, struct linkage *linkage)
{
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        GElf_Shdr header;
        if (!gelf_getshdr(section, &header) ||
            (header.sh_type != SHT_DYNAMIC && header.sh_type != SHT_DYNSYM))
            continue;
        Elf_Data *data = elf_getdata(section, NULL);
        GElf_Dyn entry;
        GElf_Sym symbol;
        for (int i = 0; data && gelf_getdyn(data, i, &entry); i++) {
            const char *name =
                entry.d_tag == DT_NEEDED ? elf_strptr(elf, header.sh_link, entry.d_un.d_val) : NULL;
            linkage->needs_runtime |= name && strstr(name, "libfluoro.so");
        }
        for (int i = 0; data && gelf_getsym(data, i, &symbol); i++) {
            const char *name = elf_strptr(elf, header.sh_link, symbol.st_name);
            linkage->exports_runtime |= name && strcmp(name, "__fluoro_register") == 0;
        }
    }
}

static bool read_linkage(int fd, struct linkage *linkage)
{
    elf_version(EV_CURRENT);
    Elf *elf = elf_begin(fd, ELF_C_READ, NULL);
    GElf_Ehdr header;
    size_t count = 0;
    bool loadable = elf && gelf_getehdr(elf, &header) && elf_getphdrnum(elf, &count) == 0 && count;
    for (size_t i = 0; loadable && i < count; i++) {
        GElf_Phdr segment;
        linkage->has_loader |= gelf_getphdr(elf, (int)i, &segment) && segment.p_type == PT_INTERP;
    }
    if (loadable) {
        linkage->is_host_machine = header.e_machine == HOST_MACHINE;
        linkage->is_library = header.e_type == ET_DYN && header.e_entry == 0;
        read_dynamic_names(elf, linkage);
    }
    elf_end(elf);
    return loadable;
}

static void check_sleds(struct checkup *checkup, struct binary *binary, bool has_runtime)
{
    size_t count, entries = 0, exits = 0;
    const struct binary_sled *sleds = binary_sleds(binary, &count);
    for (size_t i = 0; i < count; i++) {
        entries += sleds[i].kind == SLED_ENTRY || sleds[i].kind == SLED_ENTRY_WITH_ARGUMENT;
        exits += sleds[i].kind == SLED_EXIT || sleds[i].kind == SLED_TAIL;
    }
    SCOPED(free_pointer) char *obstacle = obstacle_in_sleds(binary);
    if (obstacle)
        checkup_report(checkup, FINDING_PROBLEM, "sleds", NULL, "%s", obstacle);
    else if (count == 0)
        checkup_report(checkup, FINDING_PROBLEM, "sleds",
                       has_runtime ? "compile its objects through fluoro cc too, after a clean"
                                   : REBUILD,
                       "none, so at most its libraries that have sleds can be recorded");
    else if (!entries || !exits)
        checkup_report(checkup, FINDING_LIMIT, "sleds",
                       "build it without -fxray-instrumentation-bundle",
                       "%zu, but none at function %s", count, entries ? "exits" : "entries");
    else
        checkup_report(checkup, FINDING_OK, "sleds", NULL, "%zu in %u function%s", count,
                       binary_function_count(binary), binary_function_count(binary) > 1 ? "s" : "");
}

static void check_runtime(struct checkup *checkup, const struct linkage *linkage, bool has_runtime)
{
    if (has_runtime && linkage->has_loader && !linkage->needs_runtime && !linkage->exports_runtime)
        checkup_report(checkup, FINDING_LIMIT, "runtime",
                       "list __fluoro_* and __xray_* as global in its version script",
                       "linked in but hidden, so its libraries cannot use fluoro.h or XRay's API");
    else if (has_runtime)
        checkup_report(checkup, FINDING_OK, "runtime", NULL, "linked in");
    else if (linkage->is_library)
        checkup_report(checkup, FINDING_OK, "runtime", NULL,
                       "this is a library: record the program that loads it");
    else if (linkage->has_loader)
        checkup_report(checkup, FINDING_LIMIT, "runtime", "link it through fluoro cc",
                       "not linked in: record preloads it, and record -p cannot attach");
    else
        checkup_report(checkup, FINDING_PROBLEM, "runtime", "link it through fluoro cc",
                       "not linked in, and a static program cannot have it preloaded");
}

// An even sample stands for the whole, since reading every unit's lines takes long.
static void check_names(struct checkup *checkup, struct binary *binary)
{
    enum { SAMPLES = 64 };
    uint32_t count = binary_function_count(binary);
    bool named = false, located = false;
    for (uint32_t id = 1; id <= count && !(named && located); id += count / SAMPLES + 1) {
        struct trace_function function = binary_function(binary, id);
        named |= function.symbol && *function.symbol;
        located |= function.file != NULL;
    }
    if (count && !named)
        checkup_report(checkup, FINDING_LIMIT, "names",
                       "do not strip it, or keep its debug file where its debug link or build id "
                       "leads",
                       "none, so functions are shown by address");
    else if (count && !located && binary_section(binary, ".debug_line", NULL))
        checkup_report(checkup, FINDING_LIMIT, "names",
                       "compile the objects that have sleds with -g, and keep any .dwo files",
                       "it has debug information, but none that locates its functions");
    else if (count && !located && binary_section(binary, ".gnu_debuglink", NULL))
        checkup_report(checkup, FINDING_LIMIT, "names",
                       "put that file beside it, or name its folder in FLUORO_DEBUG_DIRS",
                       "its source lines are in a debug file that was not found");
    else if (count && !located)
        checkup_report(checkup, FINDING_LIMIT, "names", "compile with -g",
                       "functions have names, but no source lines");
    else if (count)
        checkup_report(checkup, FINDING_OK, "names", NULL, "functions have names and source lines");
}

static void check_mode(struct checkup *checkup, const char *path, const struct stat *status,
                       const struct linkage *linkage)
{
    if (checkup_obstacle(checkup, "program", obstacle_in_file(status)))
        return;
    if (!linkage->is_library && access(path, X_OK) != 0)
        checkup_report(checkup, FINDING_PROBLEM, "program", "allow it with chmod +x",
                       "%s may not be run", path);
    else if (!linkage->is_host_machine)
        checkup_report(checkup, FINDING_LIMIT, "program",
                       "record it on such a machine, or under qemu-user",
                       "%s is for another kind of processor", path);
    else
        checkup_report(checkup, FINDING_OK, "program", NULL, "%s", path);
}

bool check_program(struct checkup *checkup, const char *name, struct error *err)
{
    SCOPED(free_pointer) char *path = program_path(name);
    SCOPED(close_fd) int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) != 0)
        return error_errno(err, "cannot open %s", path);

    struct linkage linkage = {0};
    char magic[2] = "";
    if (!S_ISREG(status.st_mode) || !read_linkage(fd, &linkage)) {
        if (pread(fd, magic, sizeof magic, 0) > 0 && memcmp(magic, "#!", sizeof magic) == 0)
            checkup_report(checkup, FINDING_LIMIT, "program", "check the programs that it starts",
                           "%s is a script; record follows it into its child processes", path);
        else
            checkup_report(checkup, FINDING_PROBLEM, "program",
                           "name a linked program or a shared library", "%s is neither", path);
        return true;
    }
    struct error damage = {0};
    SCOPED(binary_close) struct binary *binary = binary_open(path, &damage);
    if (!binary) {
        checkup_report(checkup, FINDING_PROBLEM, "program", REBUILD, "%s", damage.message);
        return true;
    }
    bool has_runtime = linkage.needs_runtime || binary_section(binary, CONTROL_SECTION, NULL);
    check_mode(checkup, path, &status, &linkage);
    check_sleds(checkup, binary, has_runtime);
    bool is_instrumented_library = linkage.is_library && binary_function_count(binary);
    if (!checkup_obstacle(checkup, "runtime",
                          is_instrumented_library ? obstacle_in_library(binary)
                                                  : obstacle_in_runtime(binary)))
        check_runtime(checkup, &linkage, has_runtime);
    check_names(checkup, binary);
    return true;
}
