// The entries of arch/x86_64/hooks.S, and what they call. Nothing is patched on other machines.
#pragma once

#include <stdbool.h>

#include "format/wait_record.h"

#if defined(__x86_64__)
#define HOOK_ADDRESS(name) ((uintptr_t)(name))
#else
#define HOOK_ADDRESS(name) 0
#endif

#pragma GCC visibility push(hidden)
// Stands for a `syscall` instruction, whose end is in rcx.
void hook_system_call(void);
// See struct stubs_errands.
void hook_errands(void);
void hook_transfer(void);
#pragma GCC visibility pop

// waits.c. If the first returns true, the hook makes the call and gives its result to the second.
bool waits_begin(struct wait_record *call);
void waits_end(struct wait_record *call);
// detours.c
void detours_run_errands(void);
