// An export's files are TABLE/ID.parquet, where ID is that of its first recording. The list of its
// recordings is .exported/ID, which counts only as long as functions/ID.parquet is there.
#include "export/parquet/tables.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>
#include <xxhash.h>

#include "analysis/profile/notices.h"
#include "base/output.h"
#include "export/export.h"
#include "export/parquet/rows.h"

#define LISTS ".exported"

enum { MOST_LABEL_KEYS = 256, ID_SIZE = 17, HEX = 16 };

struct part {
    char *path;
    struct output out;
    struct parquet *file;
};

struct tables {
    const char *folder;
    struct profile_options options;
    struct label_keys keys;
    int lock;       // on the folder, from the first tables_add on; or -1
    struct map ids; // of the recordings that are in the folder, or on their way
    char name[ID_SIZE];
    struct part parts[TABLE_COUNT], list;
    struct error mismatch; // why the last recording did not match the selection
    struct tables_outcome outcome;
};

struct tables *tables_new(const char *folder, const struct profile_options *options)
{
    struct tables *tables = xcalloc(1, sizeof *tables);
    tables->folder = folder;
    tables->options = *options;
    tables->lock = -1;
    return tables;
}

static void part_free(struct part *part)
{
    parquet_free(&part->file);
    output_discard(&part->out);
    free(part->path);
}

void tables_free(struct tables **address)
{
    struct tables *tables = *address;
    if (!tables)
        return;
    for (size_t i = 0; i < TABLE_COUNT; i++)
        part_free(&tables->parts[i]);
    part_free(&tables->list);
    vector_free_each(&tables->keys);
    map_free(&tables->ids);
    close_fd(&tables->lock);
    free(tables);
    *address = NULL;
}

bool tables_survey(struct tables *tables, const struct trace *trace, struct error *err)
{
    struct label_keys *keys = &tables->keys;
    for (size_t i = 0; i < trace->label_count; i++) {
        const char *label = trace->labels[i];
        SCOPED(free_pointer) char *key = xasprintf("%.*s", (int)strcspn(label, "="), label);
        bool known = !*key || strcmp(key, "host") == 0;
        for (size_t k = 0; k < keys->count && !known; k++)
            known = strcmp(keys->items[k], key) == 0;
        if (!known)
            vector_push(keys, xstrdup(key));
    }
    return keys->count <= MOST_LABEL_KEYS ||
           error_set(err, ERR_DATA,
                     "the recordings' labels have over %d keys, and each would be a column; export "
                     "fewer at a time",
                     MOST_LABEL_KEYS);
}

static bool make_folder(const char *path, struct error *err)
{
    return mkdir(path, 0777) == 0 || errno == EEXIST ||
           error_errno(err, "cannot make the folder %s", path);
}

static void read_list(struct tables *tables, const char *name)
{
    SCOPED(free_pointer) char *path = xasprintf("%s/" LISTS "/%s", tables->folder, name);
    SCOPED(free_pointer)
    char *part = xasprintf("%s/%s.parquet", table_folder(TABLE_FUNCTIONS), name);
    FILE *list = faccessat(tables->lock, part, F_OK, 0) == 0 ? fopen(path, "re") : NULL;
    if (!list)
        return;
    for (char line[ID_SIZE + 1]; fgets(line, sizeof line, list);)
        map_put(&tables->ids, strtoull(line, NULL, HEX), true);
    fclose(list);
}

// Exports to one folder take turns, so that each knows what the last has added.
static bool open_folder(struct tables *tables, struct error *err)
{
    if (!make_folder(tables->folder, err))
        return false;
    tables->lock = open(tables->folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (tables->lock < 0)
        return error_errno(err, "parquet is a folder of tables, and cannot go to %s",
                           tables->folder);
    flock(tables->lock, LOCK_EX);
    SCOPED(free_pointer) char *path = xasprintf("%s/" LISTS, tables->folder);
    DIR *lists = opendir(path);
    if (!lists)
        return true;
    for (struct dirent *entry; (entry = readdir(lists));)
        read_list(tables, entry->d_name);
    closedir(lists);
    return true;
}

static bool open_part(const struct tables *tables, struct part *part, const char *table,
                      const char *suffix, struct error *err)
{
    SCOPED(free_pointer) char *folder = xasprintf("%s/%s", tables->folder, table);
    part->path = xasprintf("%s/%s%s", folder, tables->name, suffix);
    return make_folder(folder, err) && output_open(&part->out, part->path, NULL, 0, err);
}

// The same for every copy of a recording. One that does not know when it began goes by its path.
static uint64_t identify(const struct trace *trace)
{
    const uint64_t numbers[] = {trace->started_unix_ns, trace->duration, trace->file_size,
                                trace->process_count ? trace->processes[0].pid : 0};
    const char *texts[] = {trace->host, trace->command, trace->started_unix_ns ? "" : trace->path};
    uint64_t id = XXH3_64bits(numbers, sizeof numbers);
    for (size_t i = 0; i < COUNT_OF(texts) + trace->label_count; i++) {
        const char *text = i < COUNT_OF(texts) ? texts[i] : trace->labels[i - COUNT_OF(texts)];
        id = XXH3_64bits_withSeed(text, strlen(text), id);
    }
    return id;
}

static bool add_rows(struct tables *tables, enum table_name table, const struct profile *profile,
                     const char *id, struct error *err)
{
    struct part *part = &tables->parts[table];
    if (!part->file) {
        if (!open_part(tables, part, table_folder(table), ".parquet", err))
            return false;
        part->file = parquet_new(part->out.file);
        rows_add_columns(part->file, table, &tables->keys);
    }
    struct rows rows = {part->file, &tables->keys, profile, &tables->options.selection, .id = id};
    return rows_write(&rows, table, err) &&
           (!ferror(part->out.file) || error_errno(err, "cannot write %s", part->path));
}

bool tables_add(struct tables *tables, struct trace *trace, struct error *err)
{
    if (tables->lock < 0 && !open_folder(tables, err))
        return false;
    uint64_t number = identify(trace);
    if (map_get(&tables->ids, number)) {
        tables->outcome.repeated++;
        return true;
    }
    struct error failure = {0};
    SCOPED(profile_free) struct profile *profile = profile_build(trace, &tables->options, &failure);
    if (!profile) {
        // Among many recordings, some may lack the function or thread that was selected.
        *(failure.kind == ERR_IO ? err : &tables->mismatch) = failure;
        return !err->kind;
    }
    char id[ID_SIZE];
    snprintf(id, sizeof id, "%016" PRIx64, number);
    if (!tables->outcome.added) {
        memcpy(tables->name, id, sizeof id);
        if (!open_part(tables, &tables->list, LISTS, "", err))
            return false;
    }
    map_put(&tables->ids, number, true);
    fprintf(tables->list.out.file, "%s\n", id);
    for (enum table_name table = TABLE_COUNT; table--;)
        if ((table != TABLE_CALLS || trace_has_events(trace)) &&
            !add_rows(tables, table, profile, id, err))
            return false;
    tables->outcome.added++;
    tables->outcome.incomplete += !trace_is_complete(trace);
    return true;
}

bool tables_commit(struct tables *tables, struct tables_outcome *outcome, struct error *err)
{
    *outcome = tables->outcome;
    if (!outcome->added) {
        *err = tables->mismatch;
        return !err->kind;
    }
    for (size_t i = 0; i < TABLE_COUNT; i++) {
        struct part *part = &tables->parts[i];
        if (!part->file)
            continue;
        parquet_finish(part->file);
        if (fflush(part->out.file) != 0)
            return error_errno(err, "cannot write %s", part->path);
    }
    for (size_t i = 0; i < TABLE_COUNT; i++)
        if (tables->parts[i].file && i != TABLE_FUNCTIONS &&
            !output_commit(&tables->parts[i].out, err))
            return false;
    return output_commit(&tables->list.out, err) &&
           output_commit(&tables->parts[TABLE_FUNCTIONS].out, err);
}

const struct export_format parquet_format = {.name = "parquet", .threads = THREADS_MERGED};
