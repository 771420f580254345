// Functions that have no sleds, and that the patcher found. Once added to a binary, they have ids
// after those of its sleds, and symbols.h names and matches them like any other.
#pragma once

#include "symbols/symbols.h"

// An indirect function's resolver, and one of the functions that it may choose.
struct ifunc_choice {
    uint32_t resolver, function;
};

// Adds a function for each address that has none. A function that a resolver may choose takes the
// indirect function's name, as `strlen`, and the resolver becomes `strlen.resolver`.
void binary_add_functions(struct binary *binary, const uint64_t *addresses, size_t count,
                          const struct ifunc_choice *choices, size_t choice_count);
// Whether function `id` has sleds, as against having been added.
bool binary_function_has_sleds(const struct binary *binary, uint32_t id);
// False if the pattern could match none of the functions that the patcher would find. It is far
// cheaper than finding them.
bool binary_may_match(struct binary *binary, const char *pattern);
// Gives `accept` the name, symbol and address of each function symbol until it returns true, and
// returns whether it did. The strings last only for the call.
bool binary_find_symbol(struct binary *binary,
                        bool (*accept)(void *context, const struct trace_function *),
                        void *context);
