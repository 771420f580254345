#include "xray/files/map.h"

#include <elf.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "format/xray_files.h"
#include "symbols/libraries.h"
#include "symbols/names.h"

const char *const xray_sled_names[] = {
    "function-enter", "function-exit", "tail-exit", "log-args-enter",
    "custom-event",   "typed-event",   NULL,
};

static bool read_sleds(struct xray_object *object, const char *path, struct error *err)
{
    SCOPED(close_fd) int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    char magic[SELFMAG] = {0};
    if (fd < 0 || pread(fd, magic, sizeof magic, 0) < 0)
        return error_errno(err, "cannot read %s", path);
    if (memcmp(magic, ELFMAG, SELFMAG) != 0)
        return xray_object_read_yaml(object, dup(fd), path, err);
    object->binary = binary_open(path, err);
    if (!object->binary)
        return false;
    object->description = *binary_object(object->binary);
    object->sleds = binary_sleds(object->binary, &object->sled_count);
    return true;
}

static bool add_object(struct xray_map *map, const char *path, struct error *err)
{
    vector_push(map, (struct xray_object){0});
    struct xray_object *object = &map->items[map->count - 1];
    if (!read_sleds(object, path, err))
        return false;
    for (size_t i = 0; i < object->sled_count; i++) {
        const struct binary_sled *sled = &object->sleds[i];
        index_intern(&object->first_sleds, sled->id, i);
        map_put(&object->kinds, sled->id,
                map_get(&object->kinds, sled->id) | 1U << MIN(sled->kind, (uint8_t)31));
    }
    return true;
}

bool xray_map_open(struct xray_map *map, const char *program, const char *const *libraries,
                   size_t library_count, struct error *err)
{
    if (!add_object(map, program, err))
        return false;
    SCOPED(vector_free_each) struct path_list linked = {0};
    if (!library_count && map->items[0].binary) {
        linked = linked_libraries(program);
        libraries = (const char *const *)linked.items;
        library_count = linked.count;
    }
    for (size_t i = 0; i < library_count; i++)
        if (!add_object(map, libraries[i], err))
            return false;
    return true;
}

void xray_map_close(struct xray_map *map)
{
    for (struct xray_object *object = map->items; map->count; map->count--, object++) {
        binary_close(&object->binary);
        free(object->listed.items);
        free((void *)object->symbols.items);
        pool_free(&object->strings);
        index_free(&object->first_sleds);
        map_free(&object->kinds);
    }
    free(map->items);
}

// The object that holds a function, and its id there; NULL if there is none. A YAML map may list
// packed ids itself.
static struct xray_object *find(const struct xray_map *map, int32_t packed, uint32_t *id)
{
    *id = (uint32_t)packed;
    if (map->count && map_get(&map->items[0].kinds, *id))
        return &map->items[0];
    size_t number = *id >> XRAY_OBJECT_SHIFT;
    *id &= XRAY_FUNCTION_MASK;
    if (number < map->count && map_get(&map->items[number].kinds, *id))
        return &map->items[number];
    return NULL;
}

bool xray_map_function(struct xray_map *map, int32_t id, struct trace_function *function)
{
    uint32_t local;
    struct xray_object *object = find(map, id, &local);
    if (!object)
        return false;
    if (object->binary) {
        *function = binary_function(object->binary, local);
    } else {
        size_t sled = index_get(&object->first_sleds, local);
        const char *symbol = object->symbols.items[sled];
        SCOPED(free_pointer)
        char *name = symbol ? name_demangle(symbol) : xasprintf("#%d", id);
        *function = (struct trace_function){
            .name = pool_string(&object->strings, name),
            .symbol = symbol ? symbol : "",
            .xray_id = local & XRAY_FUNCTION_MASK,
            .address = object->sleds[sled].function,
        };
    }
    function->object = (uint32_t)(object - map->items);
    return true;
}

unsigned xray_map_sled_kinds(const struct xray_map *map, int32_t id)
{
    uint32_t local;
    const struct xray_object *object = find(map, id, &local);
    return object ? (unsigned)map_get(&object->kinds, local) : 0;
}

struct binary_location xray_map_location(struct xray_map *map, int32_t id)
{
    uint32_t local;
    struct xray_object *object = find(map, id, &local);
    return object && object->binary ? binary_function_location(object->binary, local)
                                    : (struct binary_location){0};
}
