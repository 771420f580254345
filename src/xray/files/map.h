// Instrumentation maps, which turn the function ids of a log into functions. A map comes from an
// ELF file, or from the YAML that `extract` prints. One thread at a time.
#pragma once

#include "base/index.h"
#include "base/memory.h"
#include "base/pool.h"
#include "symbols/symbols.h"

// The map of a program or of one library.
struct xray_object {
    struct trace_object description;
    const struct binary_sled *sleds;
    size_t sled_count;
    struct index first_sleds; // from a function's id to its first sled
    struct map kinds;         // from a function's id to a bit for each kind of sled that it has

    struct binary *binary; // NULL for a map in YAML, which has the rest instead
    VECTOR(struct binary_sled) listed;
    VECTOR(const char *) symbols; // for each sled, or NULL
    struct pool strings;
};

// By object id. Zero is an empty map, which knows no function.
struct xray_map {
    VECTOR(struct xray_object);
};

// Adds the program, or a map of it in YAML, and then its libraries in the order of their object
// ids. Given no libraries, it takes the instrumented ones that the program links. A file with no
// sleds opens too.
bool xray_map_open(struct xray_map *map, const char *program, const char *const *libraries,
                   size_t library_count, struct error *err);
void xray_map_close(struct xray_map *map);

// False if the map lacks the packed id. A function without a symbol has an empty `symbol`. Strings
// live as long as the map.
bool xray_map_function(struct xray_map *map, int32_t id, struct trace_function *function);

// Bit N is set if the function has a sled of kind N; 0 if the map lacks the id.
unsigned xray_map_sled_kinds(const struct xray_map *map, int32_t id);

// The source of a function's first instruction, which is what llvm-xray shows.
struct binary_location xray_map_location(struct xray_map *map, int32_t id);

// As a YAML map spells each kind of sled. Ends with NULL.
extern const char *const xray_sled_names[];

// For map.c: fills `listed` and `symbols`. Takes over `fd`.
bool xray_object_read_yaml(struct xray_object *object, int fd, const char *path, struct error *err);
