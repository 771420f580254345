// The frame that the slow trampolines build. See arch.h.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "format/sled_x86_64.h"

#define ARCH_CAN_ERASE 1
#define ARCH_CAN_GO_DIRECT 1
#define ARCH_RETURNS_BY_STACK 1
#define ARCH_SIGNAL_FRAME 1024
#define ARCH_ARGUMENT_REGISTERS 6

enum { RAX, RCX, RDX, RBX, RSP, RBP, RSI, RDI, R8, R9 };

struct registers {
    uint64_t general[16]; // by their number in an instruction; the flags stand in for rsp
    const uint8_t *sled;  // where the trampoline returns to
    uintptr_t return_address;
};

static inline uint32_t arch_id_word(const struct registers *registers)
{
    typedef uint32_t __attribute__((may_alias, aligned(1))) loose;
    uint32_t next = *(const loose *)registers->sled;
    if (__builtin_expect((next & 0xffff) != BRANCH_JOINT, 1))
        return *(const loose *)(registers->sled + 2);
    const uint8_t *entry = registers->sled - BRANCH_RESUMES_AT - 2 * (size_t)(next >> 16);
    return *(const loose *)(entry + SLED_ID_AT) & ~(SLED_LOG_ARGS | SLED_COUNTED);
}

static inline uintptr_t arch_sp(const struct registers *registers)
{
    return (uintptr_t)&registers->return_address;
}

static inline uintptr_t arch_callee_sp(uintptr_t sp)
{
    return sp - sizeof(uintptr_t);
}

static inline uintptr_t arch_return_address(const struct registers *registers)
{
    return registers->return_address;
}

static inline uintptr_t arch_sled_address(const struct registers *registers)
{
    return (uintptr_t)registers->sled;
}

static inline uint64_t arch_argument(const struct registers *registers, int n)
{
    static const uint8_t order[ARCH_ARGUMENT_REGISTERS] = {RDI, RSI, RDX, RCX, R8, R9};
    return registers->general[order[n]];
}

static inline uint64_t arch_result(const struct registers *registers, int n)
{
    return registers->general[n ? RDX : RAX];
}

static inline uintptr_t arch_stack_arguments(const struct registers *registers)
{
    return (uintptr_t)(registers + 1);
}

#define ARCH_READ_FLOAT(n, bits) __asm__ volatile("movq %%xmm" #n ", %0" : "=r"(bits))

static inline bool arch_frame_intact(uintptr_t sp, uintptr_t return_address)
{
    return *(const uintptr_t *)sp == return_address;
}

// glibc reserves this word of the thread's control block for the limit of a split stack.
static inline bool arch_stack_is_split(void)
{
    uintptr_t limit;
    __asm__ volatile("mov %%fs:0x70, %0" : "=r"(limit));
    return limit;
}

// The kernel passes every handler the addresses of its ucontext_t and siginfo_t, which follow the
// return address.
static inline uintptr_t arch_interrupted_sp(const struct registers *registers)
{
    enum { CONTEXT_SIZE = 304, SP_IN_CONTEXT = 160 };
    uintptr_t context = arch_sp(registers) + sizeof(uintptr_t);
    return registers->general[RDX] == context && registers->general[RSI] == context + CONTEXT_SIZE
               ? *(const uintptr_t *)(context + SP_IN_CONTEXT)
               : 0;
}
