// The frame that the trampolines build. See arch.h.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define ARCH_RETURNS_BY_STACK 0
#define ARCH_SIGNAL_FRAME 4096
#define ARCH_ARGUMENT_REGISTERS 8

struct registers {
    const uint8_t *sled; // where the trampoline returns to
    uint64_t flags;
    uint64_t general[31];
    uint64_t padding;
    uint64_t pushed[2]; // x16 and x30, by the sled or the landing block
};

// Takes the signature off a return address. Without pointer authentication this is a no-op.
static inline uintptr_t arch_unsigned(uintptr_t address)
{
    register uintptr_t link __asm__("x30") = address;
    __asm__("hint #7" : "+r"(link)); // xpaclri
    return link;
}

static inline uint32_t arch_id_word(const struct registers *registers)
{
    typedef uint32_t __attribute__((may_alias)) word;
    return *(const word *)(registers->sled - 24);
}

static inline uintptr_t arch_sp(const struct registers *registers)
{
    return (uintptr_t)(registers + 1);
}

static inline uintptr_t arch_callee_sp(uintptr_t sp)
{
    return sp;
}

static inline uintptr_t arch_return_address(const struct registers *registers)
{
    return arch_unsigned(registers->pushed[1]);
}

static inline uintptr_t arch_sled_address(const struct registers *registers)
{
    return (uintptr_t)registers->sled;
}

static inline uint64_t arch_argument(const struct registers *registers, int n)
{
    return registers->general[n];
}

static inline uint64_t arch_result(const struct registers *registers, int n)
{
    return registers->general[n != 0];
}

static inline uintptr_t arch_stack_arguments(const struct registers *registers)
{
    return arch_sp(registers);
}

// The instruction is `fmov x16, dN`, as a number, since the runtime is built without floats.
#define ARCH_READ_FLOAT(n, bits) \
    __asm__ volatile(".inst 0x9e660010 + 32 * " #n "\n mov %0, x16" : "=r"(bits) : : "x16")

bool arch_frame_intact(uintptr_t sp, uintptr_t return_address);

// No compiler splits stacks here.
static inline bool arch_stack_is_split(void)
{
    return false;
}

// A leaf function has its caller's stack pointer here, so this one would not tell them apart.
static inline uintptr_t arch_interrupted_sp(const struct registers *registers)
{
    (void)registers;
    return 0;
}
