// The general registers of this machine, numbered as DWARF numbers them.
#pragma once

#include <stdint.h>

#if defined(__x86_64__)
enum { REGISTER_FP = 6, REGISTER_SP = 7, REGISTER_COUNT = 17 };
#elif defined(__aarch64__)
enum { REGISTER_FP = 29, REGISTER_SP = 31, REGISTER_COUNT = 32 };
#endif

struct machine_state {
    uint64_t pc;
    uint64_t registers[REGISTER_COUNT];
};
