// The runtime as part of an executable.
#include "runtime/link/start.h"

extern const char __start_xray_instr_map[] __attribute__((weak, visibility("hidden")));
extern const char __stop_xray_instr_map[] __attribute__((weak, visibility("hidden")));

bool program_sled_map(const void **map, const void **map_end)
{
    *map = __start_xray_instr_map;
    *map_end = __stop_xray_instr_map;
    return *map != *map_end;
}

const struct runtime_entries *runtime_owner(void)
{
    return &runtime_entries;
}

bool program_has_stock_xray(void)
{
    return false; // it would not have linked
}

// getenv does not work yet, but the loader passes the environment.
static void start(int count, char **arguments, char **environment)
{
    (void)count;
    runtime_start(arguments, environment);
}

static void start_late(int count, char **arguments, char **environment)
{
    (void)count;
    runtime_start_in_constructor(arguments, environment);
}

typedef void constructor(int, char **, char **);
__attribute__((section(".preinit_array"), used)) static constructor *const at_start = start;
__attribute__((section(".init_array.00000"), used)) static constructor *const later = start_late;
