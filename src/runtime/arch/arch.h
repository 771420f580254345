// All that the runtime asks of an architecture, apart from format/sled.h and format/counter.h.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "format/sled_map.h"

// Where the landing blocks send each kind of sled.
struct arch_targets {
    void (*entry)(void), (*exit)(void), (*tail)(void), (*custom)(void), (*typed)(void);
    void (*branch)(void), (*counter)(void); // x86-64 alone: see format/sled_x86_64.h
};

// What a trampoline saved. The architecture's header defines it, with these inline functions:
//   uint32_t  arch_id_word(registers)         from the sled
//   uintptr_t arch_sp(registers)              the same at a function's entry and exit sleds
//   uintptr_t arch_callee_sp(sp)              that, for a function called with the stack at `sp`
//   uintptr_t arch_return_address(registers)
//   uintptr_t arch_sled_address(registers)    anywhere inside the sled
//   uint64_t  arch_argument(registers, n)     below ARCH_ARGUMENT_REGISTERS
//   uint64_t  arch_result(registers, n)       0 or 1
//   uintptr_t arch_stack_arguments(registers) the first that was passed on the stack
//   ARCH_READ_FLOAT(n, bits)                  from the register itself, which probes leave alone
//   bool      arch_frame_intact(sp, return_address)   may read the stack at `sp`
//   uintptr_t arch_interrupted_sp(registers)  at a signal handler's entry; otherwise 0
//   bool      arch_stack_is_split()           with glibc: whether the thread uses -fsplit-stack
// and ARCH_SIGNAL_FRAME, the least that a signal puts on the stack.
struct registers;

#if defined(__x86_64__)
#include "runtime/arch/x86_64/registers.h"
#elif defined(__aarch64__)
#include "runtime/arch/aarch64/registers.h"
#endif

// Fast paths. A thread has a gate for each, so that none runs on the state of another.
enum fast_path {
    FAST_PROFILE,
    FAST_COUNT,
    FAST_EVENTS,
    FAST_PATHS,
    FAST_NONE = FAST_PATHS,
    FAST_LOGGING, // FAST_EVENTS that also watches the thread's processor, behind the same gate
    FAST_ERASING, // the same under a minimum time; needs ARCH_CAN_ERASE
    FAST_DIRECT,  // to the direct observer, with no session and no gate; needs ARCH_CAN_GO_DIRECT
};

// For a function whose caller expects it to change no register. Only x86-64 has such callers.
#if defined(__x86_64__)
#define ARCH_KEEPS_REGISTERS __attribute__((no_caller_saved_registers))
#else
#define ARCH_KEEPS_REGISTERS
#endif

#ifndef ARCH_CAN_GO_DIRECT
#define ARCH_CAN_GO_DIRECT 0
#endif
#ifndef ARCH_CAN_ERASE
#define ARCH_CAN_ERASE 0
#endif

void arch_start(void);
// The trampolines of a fast path, or for FAST_NONE those that always call probe_dispatch.
struct arch_targets arch_trampolines(enum fast_path path);
// The runtime's own landing block, and the targets that it jumps through.
uintptr_t arch_landing(struct arch_targets **targets);
// Writes another block at `code`, which jumps through `targets`.
void arch_write_landing(uint8_t *code, const struct arch_targets *targets);
// Makes changed code reach the instruction caches. sys_sync_cores() does the rest.
void arch_code_changed(uintptr_t from, uintptr_t to);
// What the loader gave this object's code besides PROT_READ and PROT_EXEC.
struct dl_phdr_info;
int arch_code_protection(const struct dl_phdr_info *object);
// Calls a function that may use any register, and keeps those that the trampolines do not.
void arch_call_preserving(void (*function)(void *), void *argument);
// Where a function that makecontext started returns to.
uintptr_t arch_fiber_return(void);

enum tail_outcome {
    TAIL_TRACED, // to a function that is timed
    TAIL_UNTRACED,
    TAIL_UNBOUND, // to the lazy binder; `*slot` will hold the target afterwards
};

// Where the jump after a tail sled is about to go.
enum tail_outcome arch_tail_target(const struct registers *registers, const uintptr_t **slot);
// The id of the function at `address`, if it is timed; otherwise 0.
uint32_t arch_traced_function(uintptr_t address);
// The id of the nearest traced function before `address`, which most likely holds it; or 0.
uint32_t arch_function_around(uintptr_t address);
