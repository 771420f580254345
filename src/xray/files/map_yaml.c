// An instrumentation map in YAML, as `llvm-xray extract` prints it.
#include "xray/files/map.h"
#include "xray/files/yaml.h"

struct parsing {
    struct xray_object *object;
    struct binary_sled sled;
    struct bytes name;
};

#define KEY(name, read, member) YAML_KEY(name, read, struct parsing, member)

static bool read_sled(struct yaml_input *in, void *context)
{
    enum { REQUIRED = 0xf }; // the first four keys
    static const struct yaml_key keys[] = {
        {KEY("id", yaml_id, sled.id)},
        {KEY("address", yaml_number, sled.address)},
        {KEY("function", yaml_number, sled.function)},
        {KEY("kind", yaml_choice, sled.kind), .choices = xray_sled_names},
        {KEY("always-instrument", yaml_flag, sled.always_instrument)},
        {KEY("function-name", yaml_bytes, name)},
        {KEY("version", yaml_number, sled.version)},
        {0},
    };
    struct parsing *parsing = context;
    struct xray_object *object = parsing->object;
    parsing->sled = (struct binary_sled){0};
    parsing->name.size = 0;
    if (!yaml_mapping(in, "a sled", keys, REQUIRED, parsing))
        return false;
    const char *name = (const char *)parsing->name.data;
    bool named = parsing->name.size && strncmp(name, "@(", 2) != 0; // which stands for no symbol
    vector_push(&object->listed, parsing->sled);
    vector_push(&object->symbols, named ? pool_string(&object->strings, name) : NULL);
    return true;
}

bool xray_object_read_yaml(struct xray_object *object, int fd, const char *path, struct error *err)
{
    SCOPED(trace_close) struct trace *file = trace_new(fd, path);
    SCOPED(yaml_input_free) struct yaml_input in = {.file = file, .err = err};
    if (!yaml_input_start(&in) || in.event.type != YAML_SEQUENCE_START_EVENT)
        return err->kind != ERR_IO &&
               error_set(err, ERR_DATA,
                         "%s is neither an ELF file nor an instrumentation map in YAML; give the "
                         "program that wrote the log",
                         path);
    struct parsing parsing = {.object = object};
    bool good = yaml_list(&in, "the map", read_sled, &parsing);
    bytes_free(&parsing.name);
    object->description = (struct trace_object){pool_string(&object->strings, path), ""};
    object->sleds = object->listed.items;
    object->sled_count = object->listed.count;
    return good;
}
