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

__attribute__((section(".preinit_array"), used)) static void (*const at_start)(int, char **,
                                                                               char **) = start;
