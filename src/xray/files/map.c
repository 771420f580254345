#include <elf.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "format/xray_files.h"
#include "symbols/names.h"
#include "xray/files/map_parts.h"

const char *const xray_sled_names[] = {
    "function-enter", "function-exit", "tail-exit", "log-args-enter",
    "custom-event",   "typed-event",   NULL,
};

struct object {
    struct binary *binary; // or else the table holds the map
    struct sled_table table;
    struct trace_object description;
    const struct binary_sled *sleds;
    size_t sled_count;
    struct map first_sleds, kinds; // by function id: 1 + an index; a bit for each kind of sled
};

struct xray_map {
    VECTOR(struct object) objects;
};

static bool read_sleds(struct object *object, const char *path, struct error *err)
{
    SCOPED(close_fd) int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    char magic[SELFMAG] = {0};
    if (fd < 0 || pread(fd, magic, sizeof magic, 0) < 0)
        return error_errno(err, "cannot read %s", path);
    if (memcmp(magic, ELFMAG, SELFMAG) == 0) {
        object->binary = binary_open(path, err);
        if (!object->binary)
            return false;
        object->description = *binary_object(object->binary);
        object->sleds = binary_sleds(object->binary, &object->sled_count);
        return true;
    }
    struct sled_table *table = &object->table;
    if (!sled_table_read_yaml(table, fd, path, err))
        return false;
    object->description = (struct trace_object){pool_string(&table->strings, path), ""};
    object->sleds = table->sleds.items;
    object->sled_count = table->sleds.count;
    return true;
}

static bool add_object(struct xray_map *map, const char *path, struct error *err)
{
    vector_push(&map->objects, (struct object){0});
    struct object *object = &map->objects.items[map->objects.count - 1];
    if (!read_sleds(object, path, err))
        return false;
    for (size_t i = 0; i < object->sled_count; i++) {
        const struct binary_sled *sled = &object->sleds[i];
        uint64_t kinds = map_get(&object->kinds, sled->id);
        if (!kinds)
            map_put(&object->first_sleds, sled->id, i + 1);
        map_put(&object->kinds, sled->id, kinds | 1U << MIN(sled->kind, (uint8_t)31));
    }
    return true;
}

static bool add_objects(struct xray_map *map, const char *const *paths, size_t count,
                        struct error *err)
{
    for (size_t i = 0; i < count; i++)
        if (!add_object(map, paths[i], err))
            return false;
    return true;
}

struct xray_map *xray_map_open(const char *const *paths, size_t count, struct error *err)
{
    struct xray_map *map = xcalloc(1, sizeof *map);
    bool good = add_objects(map, paths, count, err);
    if (good && count == 1 && map->objects.items[0].binary) {
        SCOPED(path_list_free) struct path_list libraries = xray_linked_libraries(paths[0]);
        good = add_objects(map, (const char *const *)libraries.items, libraries.count, err);
    }
    if (!good)
        xray_map_close(&map);
    return map;
}

void xray_map_close(struct xray_map **address)
{
    struct xray_map *map = *address;
    if (!map)
        return;
    for (size_t i = 0; i < map->objects.count; i++) {
        struct object *object = &map->objects.items[i];
        if (object->binary)
            binary_close(&object->binary);
        free(object->table.sleds.items);
        free((void *)object->table.symbols.items);
        pool_free(&object->table.strings);
        map_free(&object->first_sleds);
        map_free(&object->kinds);
    }
    free(map->objects.items);
    free(map);
    *address = NULL;
}

size_t xray_map_object_count(const struct xray_map *map)
{
    return map->objects.count;
}

const struct trace_object *xray_map_object(const struct xray_map *map, size_t object)
{
    return &map->objects.items[object].description;
}

const struct binary_sled *xray_map_sleds(const struct xray_map *map, size_t object, size_t *count)
{
    *count = map->objects.items[object].sled_count;
    return map->objects.items[object].sleds;
}

// The object that holds a function, and its id there; NULL if there is none. A YAML map may list
// packed ids itself.
static struct object *find(const struct xray_map *map, int32_t packed, uint32_t *id)
{
    *id = (uint32_t)packed;
    if (map->objects.count && map_get(&map->objects.items[0].kinds, *id))
        return &map->objects.items[0];
    size_t number = *id >> XRAY_OBJECT_SHIFT;
    *id &= XRAY_FUNCTION_MASK;
    if (number < map->objects.count && map_get(&map->objects.items[number].kinds, *id))
        return &map->objects.items[number];
    return NULL;
}

bool xray_map_function(struct xray_map *map, int32_t id, struct trace_function *function)
{
    uint32_t local;
    struct object *object = find(map, id, &local);
    if (!object)
        return false;
    if (object->binary) {
        *function = binary_function(object->binary, local);
    } else {
        size_t sled = map_get(&object->first_sleds, local) - 1;
        const char *symbol = object->table.symbols.items[sled];
        SCOPED(free_pointer)
        char *name = symbol ? name_demangle(symbol) : xasprintf("#%d", id);
        *function = (struct trace_function){
            .name = pool_string(&object->table.strings, name),
            .symbol = symbol ? symbol : "",
            .xray_id = local & XRAY_FUNCTION_MASK,
            .address = object->sleds[sled].function,
        };
    }
    function->object = (uint32_t)(object - map->objects.items);
    return true;
}

unsigned xray_map_sled_kinds(const struct xray_map *map, int32_t id)
{
    uint32_t local;
    const struct object *object = find(map, id, &local);
    return object ? (unsigned)map_get(&object->kinds, local) : 0;
}

struct binary_location xray_map_location(struct xray_map *map, int32_t id)
{
    uint32_t local;
    struct object *object = find(map, id, &local);
    return object && object->binary ? binary_function_location(object->binary, local)
                                    : (struct binary_location){0};
}
