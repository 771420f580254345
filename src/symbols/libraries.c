// A library gets its object id when its constructor runs. glibc's loader reads libraries breadth
// first, and runs constructors depth first from the last library back, dependencies before users.
#include "symbols/libraries.h"

#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/index.h"
#include "base/strings.h"
#include "symbols/binary.h"

enum { MAX_LIBRARIES = 1024 };

struct library {
    const char *path; // resolved
    const char *name; // by which it was first asked for; NULL for the program
    const char *rpath, *runpath;
    VECTOR(const char *) needed;
    VECTOR(size_t) uses; // the libraries that `needed` names
    size_t loader;       // the one that asked for it first
    unsigned machine;
    bool registers_sleds, visited;
};

struct search {
    VECTOR(struct library) libraries; // the program first
    struct pool strings;
    const char *system_folders;
};

static void read_dynamic(struct search *search, struct library *library,
                         const struct elf_file *file)
{
    GElf_Shdr header;
    Elf_Scn *section = section_of_type(file, NULL, SHT_DYNAMIC, &header);
    Elf_Data *data = elf_getdata(section, NULL);
    GElf_Dyn entry;
    for (int i = 0; section && gelf_getdyn(data, i, &entry) && entry.d_tag != DT_NULL; i++) {
        if (entry.d_tag != DT_NEEDED && entry.d_tag != DT_RPATH && entry.d_tag != DT_RUNPATH)
            continue;
        const char *text =
            pool_string(&search->strings, elf_strptr(file->elf, header.sh_link, entry.d_un.d_val));
        if (entry.d_tag != DT_NEEDED)
            *(entry.d_tag == DT_RPATH ? &library->rpath : &library->runpath) = text;
        else if (text)
            vector_push(&library->needed, text);
    }
}

// Whether the library has sleds, and calls a runtime to register them: XRay's, or Fluoro's.
static bool registers_sleds(const struct elf_file *file)
{
    GElf_Shdr header;
    if (!section_named(file, NULL, "xray_instr_map", &header))
        return false;
    struct symbol_table table =
        symbol_table_at(file, elf_ndxscn(section_of_type(file, NULL, SHT_DYNSYM, &header)));
    GElf_Sym symbol;
    for (size_t i = 0, section; symbol_get(&table, i, &symbol, &section); i++) {
        const char *name = elf_strptr(file->elf, table.names, symbol.st_name);
        if (name &&
            (strcmp(name, "__xray_register_dso") == 0 || strcmp(name, "__fluoro_register") == 0))
            return true;
    }
    return false;
}

bool library_keeps_sleds_to_itself(const char *path)
{
    SCOPED(elf_file_close) struct elf_file file = {0};
    return elf_file_try(&file, path) && !registers_sleds(&file);
}

// Returns the library's number, or NO_INDEX if `path` is no library for the program's machine.
static size_t load(struct search *search, const char *path, size_t loader)
{
    SCOPED(free_pointer) char *resolved = realpath(path, NULL);
    if (!resolved || search->libraries.count == MAX_LIBRARIES)
        return NO_INDEX;
    for (size_t i = 0; i < search->libraries.count; i++)
        if (strcmp(search->libraries.items[i].path, resolved) == 0)
            return i;
    SCOPED(elf_file_close) struct elf_file file = {0};
    if (!elf_file_try(&file, resolved) ||
        (search->libraries.count && file.header.e_machine != search->libraries.items->machine))
        return NO_INDEX;
    struct library library = {.path = pool_string(&search->strings, resolved),
                              .loader = loader,
                              .machine = file.header.e_machine,
                              .registers_sleds = registers_sleds(&file)};
    read_dynamic(search, &library, &file);
    vector_push(&search->libraries, library);
    return search->libraries.count - 1;
}

// `folders` is a list with colons, in which $ORIGIN is the folder of library `owner`.
static size_t load_from(struct search *search, const char *folders, size_t owner, const char *name,
                        size_t loader)
{
    if (!folders)
        return NO_INDEX;
    SCOPED(free_pointer) char *origin = path_real_folder(search->libraries.items[owner].path);
    SCOPED(free_pointer) char *list = xstrdup(folders);
    size_t found = NO_INDEX;
    for (char *rest = list, *folder; found == NO_INDEX && (folder = strsep(&rest, ":"));) {
        size_t skip = strncmp(folder, "$ORIGIN", 7) == 0 ? 7 : 0;
        if (strncmp(folder, "${ORIGIN}", 9) == 0)
            skip = 9;
        SCOPED(free_pointer)
        char *path = xasprintf("%s%s/%s", skip ? origin : "", *folder ? folder + skip : ".", name);
        found = load(search, path, loader);
    }
    return found;
}

static size_t resolve(struct search *search, size_t user, const char *name)
{
    for (size_t i = 1; i < search->libraries.count; i++)
        if (strcmp(search->libraries.items[i].name, name) == 0)
            return i;
    if (strchr(name, '/'))
        return load(search, name, user);
    size_t found = NO_INDEX;
    const char *runpath = search->libraries.items[user].runpath;
    for (size_t at = user; !runpath && found == NO_INDEX; at = search->libraries.items[at].loader) {
        found = load_from(search, search->libraries.items[at].rpath, at, name, user);
        if (at == 0)
            break;
    }
    // Last, beside the program: it may have run with a library path that is not set now.
    const char *lists[] = {getenv("LD_LIBRARY_PATH"), runpath, search->system_folders, "$ORIGIN"};
    for (size_t i = 0; i < COUNT_OF(lists) && found == NO_INDEX; i++)
        found = load_from(search, lists[i], lists[i] == runpath ? user : 0, name, user);
    return found;
}

// The folders that the loader's cache is made from.
static const char *system_folders(struct pool *strings)
{
    SCOPED(free_pointer) char *list = NULL;
    glob_t files = {0};
    glob("/etc/ld.so.conf", 0, NULL, &files);
    glob("/etc/ld.so.conf.d/*.conf", GLOB_APPEND, NULL, &files);
    for (size_t i = 0; i < files.gl_pathc; i++) {
        FILE *file = fopen(files.gl_pathv[i], "re");
        if (!file)
            continue;
        for (char line[1024]; fgets(line, sizeof line, file);)
            if (line[0] == '/')
                string_append(&list, "%.*s:", (int)strcspn(line, "#\n"), line);
        fclose(file);
    }
    globfree(&files);
    string_append(&list, "/lib64:/usr/lib64:/lib:/usr/lib");
    return pool_string(strings, list);
}

// As deep as MAX_LIBRARIES at most.
// NOLINTNEXTLINE(misc-no-recursion)
static void construct(struct search *search, size_t number, struct path_list *list)
{
    struct library *library = &search->libraries.items[number];
    if (number == 0 || library->visited)
        return;
    library->visited = true;
    for (size_t i = 0; i < library->uses.count; i++)
        construct(search, library->uses.items[i], list);
    if (library->registers_sleds)
        vector_push(list, xstrdup(library->path));
}

struct path_list linked_libraries(const char *program)
{
    struct search search = {0};
    search.system_folders = system_folders(&search.strings);
    load(&search, program, 0);
    for (size_t user = 0; user < search.libraries.count; user++) {
        for (size_t i = 0; i < search.libraries.items[user].needed.count; i++) {
            const char *name = search.libraries.items[user].needed.items[i];
            size_t known = search.libraries.count;
            size_t found = resolve(&search, user, name);
            if (found == known)
                search.libraries.items[found].name = name;
            if (found != NO_INDEX)
                vector_push(&search.libraries.items[user].uses, found);
        }
    }
    struct path_list list = {0};
    for (size_t i = search.libraries.count; i--;)
        construct(&search, i, &list);
    for (size_t i = 0; i < search.libraries.count; i++) {
        free((void *)search.libraries.items[i].needed.items);
        free(search.libraries.items[i].uses.items);
    }
    free(search.libraries.items);
    pool_free(&search.strings);
    return list;
}
