// The executables and libraries of a recording. Each file is opened once, while its process waits,
// so it may be rebuilt or deleted afterwards. A function enters the recording when it is first
// seen.
#pragma once

#include "base/index.h"
#include "base/memory.h"
#include "collect/proc.h"
#include "format/arena.h"
#include "symbols/symbols.h"
#include "trace/writer.h"

// How a function is known to have run.
enum evidence { SEEN_BY_PROBE = 1, SEEN_IN_SAMPLE = 2 };

struct catalog_file {
    struct binary *binary; // NULL if the file could not be read
    char *path;
    struct stat identity;
    uint32_t object; // its number in the recording, or TRACE_NONE
    uint32_t sled_count;
    uint32_t id_count;      // one for each sled, or more once the patcher has added functions
    struct index functions; // by XRay id: the function's number in the recording
    uint16_t *choices;      // by XRay id: see choice.h
    uint32_t chosen_count;  // of the functions that those cover
    bool announced;         // a process has loaded it
    struct map evidence;    // by the first XRay id of each function
    char *why_unread;       // for one that was announced, and has no binary
    // With no binary, what the process itself said of the file. The symbols are not ours to free.
    char *build_id;
    VECTOR(struct trace_function) listed;
    struct index listed_at; // by XRay id
};

struct catalog {
    VECTOR(struct catalog_file *) files;
    struct mapping_cache mappings;
    struct map tokens; // to struct catalog_file *
};

// A file with no binary.
struct catalog_file *catalog_add(struct catalog *catalog, const char *name, size_t id_count);
// The ELF file at `path`, shown as `name`; NULL if it is none.
struct catalog_file *catalog_open(struct catalog *catalog, const char *path, const char *name);
// The file behind a mapping of process `pid`, even if deleted or in a container; or NULL.
struct catalog_file *catalog_open_mapping(struct catalog *catalog, pid_t pid,
                                          const struct mapping *mapping);
// The file that process `pid` has at `address` and knows as `path`; or NULL.
struct catalog_file *catalog_locate(struct catalog *catalog, pid_t pid, uint64_t address,
                                    const char *path);
// Gives the file at least so many ids.
void catalog_grow(struct catalog_file *file, size_t id_count);
// Finds the object that process `pid`, if not 0, has at `address` and knows as `path`, and binds
// the token to it. One that cannot be read gets a file without a binary.
struct catalog_file *catalog_announce(struct catalog *catalog, pid_t pid, uint64_t address,
                                      const char *path, const struct arena_object *object);

static inline struct catalog_file *catalog_find(const struct catalog *catalog, uint64_t token)
{
    return (struct catalog_file *)map_get(&catalog->tokens, token);
}

// The file's number among the recording's objects.
uint32_t catalog_object(struct catalog_file *file, struct trace_writer *writer);
// The number in the recording of function `id`, from 1 to id_count.
uint32_t catalog_function(struct catalog_file *file, uint32_t id, struct trace_writer *writer);
void catalog_note_run(struct catalog_file *file, uint32_t id, enum evidence evidence);
void catalog_free(struct catalog *catalog);
