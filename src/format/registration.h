// How a library built by `fluoro cc` tells the process's runtime about its sleds. Libraries and
// runtimes of different releases meet here, so a later version only appends fields.
#pragma once

#include <stdint.h>

enum { REGISTRATION_VERSION = 1 };

struct registration {
    uint32_t version;
    const void *map, *map_end;
    char **arguments, **environment; // as a constructor receives them
};

void __fluoro_register(const struct registration *registration);
void __fluoro_unregister(const struct registration *registration);
