// An instrumentation map in YAML, as `llvm-xray extract` prints it.
#include <unistd.h>

#include "xray/files/map_parts.h"
#include "xray/files/yaml.h"

enum key { KEY_ID, KEY_ADDRESS, KEY_FUNCTION, KEY_KIND, KEY_ALWAYS, KEY_NAME, KEY_VERSION };
static const char *const keys[] = {
    "id", "address", "function", "kind", "always-instrument", "function-name", "version", NULL};

struct parsing {
    struct yaml_input in;
    int fd;
    struct sled_table *table;
    struct binary_sled sled;
    const char *symbol;
};

static bool read_symbol(struct parsing *parsing)
{
    const char *text;
    size_t size;
    if (!yaml_text(&parsing->in, keys[KEY_NAME], &text, &size))
        return false;
    if (size && strncmp(text, "@(", 2) != 0) // which stands for no symbol
        parsing->symbol = pool_text(&parsing->table->strings, text, size);
    return true;
}

static bool sled_field(void *context, unsigned key)
{
    struct parsing *parsing = context;
    struct yaml_input *in = &parsing->in;
    struct binary_sled *sled = &parsing->sled;
    int32_t id = 0;
    unsigned kind = 0;
    bool always = false;
    uint64_t version = 0;
    bool good;
    switch (key) {
    case KEY_ID:
        good = yaml_id(in, keys[key], &id);
        sled->id = (uint32_t)id;
        return good;
    case KEY_ADDRESS:
        return yaml_number(in, keys[key], UINT64_MAX, &sled->address);
    case KEY_FUNCTION:
        return yaml_number(in, keys[key], UINT64_MAX, &sled->function);
    case KEY_KIND:
        good = yaml_choice(in, keys[key], xray_sled_names, &kind);
        sled->kind = (uint8_t)kind;
        return good;
    case KEY_ALWAYS:
        good = yaml_flag(in, keys[key], &always);
        sled->always_instrument = always;
        return good;
    case KEY_VERSION:
        good = yaml_number(in, keys[key], UINT8_MAX, &version);
        sled->version = (uint8_t)version;
        return good;
    default:
        return read_symbol(parsing);
    }
}

static bool read_sled(void *context)
{
    struct parsing *parsing = context;
    parsing->sled = (struct binary_sled){0};
    parsing->symbol = NULL;
    unsigned seen;
    if (!yaml_mapping(&parsing->in, "a sled", keys, sled_field, parsing, &seen) ||
        !yaml_require(&parsing->in, "a sled", keys, seen, (1U << KEY_ALWAYS) - 1))
        return false;
    vector_push(&parsing->table->sleds, parsing->sled);
    vector_push(&parsing->table->symbols, parsing->symbol);
    return true;
}

static ssize_t read_file(void *context, void *buffer, size_t size, uint64_t offset,
                         struct error *err)
{
    const struct parsing *parsing = context;
    ssize_t got = pread(parsing->fd, buffer, size, (off_t)offset);
    if (got < 0)
        error_errno(err, "cannot read %s", parsing->in.path);
    return got;
}

bool sled_table_read_yaml(struct sled_table *table, int fd, const char *path, struct error *err)
{
    struct parsing parsing = {
        .in = {.path = path, .err = err, .read = read_file, .file = &parsing},
        .fd = fd,
        .table = table,
    };
    bool is_list =
        yaml_input_start(&parsing.in) && parsing.in.event.type == YAML_SEQUENCE_START_EVENT;
    bool good = is_list && yaml_list(&parsing.in, "the map", read_sled, &parsing);
    if (!is_list && err->kind != ERR_IO)
        error_set(err, ERR_DATA,
                  "%s is neither an ELF file nor an instrumentation map in YAML; give the program "
                  "that wrote the log",
                  path);
    yaml_input_free(&parsing.in);
    return good;
}
