// Instrumentation maps, which turn the function ids of a log into functions. One thread at a time.
#pragma once

#include "symbols/symbols.h"

struct xray_map;

// `paths` are the program, or a map of it in YAML, and then its libraries in the order of their
// object ids. Given the program alone, it takes the instrumented libraries that the program links.
// Returns NULL on failure. A file with no sleds opens too.
struct xray_map *xray_map_open(const char *const *paths, size_t count, struct error *err);
void xray_map_close(struct xray_map **address);

size_t xray_map_object_count(const struct xray_map *map);
const struct trace_object *xray_map_object(const struct xray_map *map, size_t object);
const struct binary_sled *xray_map_sleds(const struct xray_map *map, size_t object, size_t *count);

// False if the map lacks the packed id. A function without a symbol has an empty `symbol`. Strings
// live as long as the map.
bool xray_map_function(struct xray_map *map, int32_t id, struct trace_function *function);

// Bit N is set if the function has a sled of kind N; 0 if the map lacks the id.
unsigned xray_map_sled_kinds(const struct xray_map *map, int32_t id);

// The source of a function's first instruction, which is what llvm-xray shows.
struct binary_location xray_map_location(struct xray_map *map, int32_t id);

// As a YAML map spells each kind of sled. Ends with NULL.
extern const char *const xray_sled_names[];
