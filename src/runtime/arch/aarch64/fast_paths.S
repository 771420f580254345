// The trampolines for counted entries and for each mode's plain entries and exits. They start as
// those in trampolines.S do, and keep the flags, so they compare by subtracting. A fast path changes
// nothing that counts until it is sure, and on anything unusual starts again in the slow path, which
// does the same work in C: stack.c, trie.c and writer.c say why each check is there. Tail calls
// always go there.
//
// Labels: 8 gives up with the guard held, and 9 without.
#include "runtime/arch/aarch64/assembly.inc"
#include "runtime/arch/offsets.h"

// From where the trampoline returns to.
#define SLED_ID -24
#define SLED_COUNTER -20
#define SLED_NEXT 4

// From the stack pointer, once the registers are saved.
#define SAVED 48
#define CALLER_LINK (SAVED + 8)
#define CALLER_SP (SAVED + 16)

#define ID_BITS 28
#define COUNTED_BIT 29
#define SAVE_AREA 1024 // see arch_frame_intact()
#define LONGEST_NS_BITS 41

// To an unwinder, a trampoline stands in the function's place: see trampolines.S.
.macro TRAMPOLINE name
FUNCTION \name
    .cfi_def_cfa_offset 16
    .cfi_offset x30, -8
.endm

// Leaves the thread in x0, its guard held, its top frame in x1, the id word in w2, the function's
// stack pointer in x3, and the way back in x16.
.macro BEGIN gate
    stp x0, x1, [sp, #-SAVED]!
    .cfi_adjust_cfa_offset SAVED
    stp x2, x3, [sp, #16]
    stp x4, x5, [sp, #32]
    mov x16, x30
    adrp x0, :gottprel:current_thread
    ldr x0, [x0, :gottprel_lo12:current_thread]
    mrs x1, tpidr_el0
    ldr x0, [x1, x0]
    cbz x0, 9f
    ldr x1, [x0, #THREAD_GUARD]
    cbnz x1, 9f
    // The guard goes up before the gate is read: see sessions_reclaim().
    add x3, sp, #CALLER_SP - 8
    str x3, [x0, #THREAD_GUARD]
    adrp x1, page
    ldr x1, [x1, :lo12:page]
    ldr x2, [x0, #\gate]
    eor x1, x1, x2
    cbnz x1, 8f
    ldr x1, [x0, #TRACER_TOP]
    ldur w2, [x16, #SLED_ID]
    add x3, sp, #CALLER_SP
.endm

.macro LEAVE instruction:vararg
    .cfi_remember_state
    ldp x4, x5, [sp, #32]
    ldp x2, x3, [sp, #16]
    ldp x0, x1, [sp], #SAVED
    .cfi_adjust_cfa_offset -SAVED
    mov x30, x16
    \instruction
    .cfi_restore_state
.endm

// THREAD_GUARD is 0.
.macro FINISH slow
    str x1, [x0, #TRACER_TOP]
    stlr xzr, [x0]
    LEAVE ret
8:  stlr xzr, [x0]
9:  LEAVE b \slow
.endm

.macro REQUIRE_EQUAL a, b
    eor \a, \a, \b
    cbnz \a, 8f
.endm

.macro READ_CLOCK register
    isb
    mrs \register, cntvct_el0
.endm

// Each mode is two macros, which may use x2 to x5 and x30:
//   MODE_ENTER   logs the entry of the frame above the one at x1, whose id is in w2
//   MODE_EXIT    logs the exit of the frame at x1, whose id is in w2

// Finds the child for the id, counts the call, and leaves the node in x2.
.macro count_ENTER
    ldr x3, [x1, #FRAME_PLACE]
    orr x3, x2, x3, lsl #KEY_SHIFT
    ldr x4, =KEY_MULTIPLIER
    mul x4, x4, x3
    rev x4, x4
    ldp x5, x30, [x0, #TRACER_TABLE] // and its mask
1:  and x4, x4, x30
    ldr x2, [x5, x4]
    add x4, x4, #16
    cbz x2, 8f
    eor x2, x2, x3
    cbnz x2, 1b
    add x5, x5, x4
    ldur x2, [x5, #-8]
    str x2, [x1, #FRAME_SIZE + FRAME_PLACE]
    ldr x3, [x2, #NODE_CALLS]
    add x3, x3, #1
    str x3, [x2, #NODE_CALLS]
.endm

.macro count_EXIT
.endm

.macro profile_ENTER
    count_ENTER
    READ_CLOCK x3
    str x3, [x2, #NODE_START]
.endm

.macro profile_EXIT
    READ_CLOCK x3
    ldr x2, [x1, #FRAME_PLACE]
    ldr x4, [x2, #NODE_START]
    cbz x4, 8f
    sub x3, x3, x4
    tbnz x3, #63, 8f
    adrp x4, ns_per_tick
    ldr x4, [x4, :lo12:ns_per_tick]
    umulh x5, x3, x4
    mul x4, x3, x4
    extr x4, x5, x4, #32
    lsr x5, x5, #LONGEST_NS_BITS - 32
    cbnz x5, 8f
    // The arena is not trusted. The index, less one, is a 32-bit number.
    ldr w5, [x2, #NODE_HISTOGRAM]
    sub w5, w5, #1
    ldr w30, [x0, #TRACER_HISTOGRAM_COUNT]
    sub x30, x5, x30
    tbz x30, #63, 8f
    // The frame goes first, so that a handler which never returns cannot have it end twice.
    sub x30, x1, #FRAME_SIZE
    str x30, [x0, #TRACER_TOP]
    ldr x30, [x0, #TRACER_HISTOGRAMS]
    ldr x30, [x30, x5, lsl #3]
    // As histogram_bucket() does.
    orr x5, x4, #8
    clz x5, x5
    neg x5, x5
    add x5, x5, #60
    lsr x4, x4, x5
    add x4, x4, x5, lsl #3
    add x30, x30, x4, lsl #3
    ldr x4, [x30, #8]
    add x4, x4, #1
    str x4, [x30, #8]
    str xzr, [x2, #NODE_START]
    ldp x4, x5, [x2, #NODE_TOTAL] // and its longest call
    add x4, x4, x3
    str x4, [x2, #NODE_TOTAL]
    sub x5, x5, x3
    tbz x5, #63, 1f
    str x3, [x2, #NODE_MAX]
1:
.endm

// Commits the word whose upper half is w2 and whose time is x3.
.macro WRITE_WORD
    ldr w4, [x0, #TRACER_TIME_HIGH]
    eor x4, x4, x3, lsr #32
    cbnz x4, 8f
    ldr x4, [x0, #TRACER_CPU_SOURCE]
    ldr w4, [x4]
    ldr w5, [x0, #TRACER_CPU]
    REQUIRE_EQUAL w4, w5
    ldp w4, w5, [x0, #TRACER_FILLED] // and its room
    sub x5, x4, x5
    tbz x5, #63, 8f
    ldr x5, [x0, #TRACER_BUFFER]
    bfi x3, x2, #32, #32
    str x3, [x5, x4]
    add w4, w4, #8
    str w4, [x0, #TRACER_FILLED]
    stlr w4, [x5]
.endm

.macro events_ENTER
    READ_CLOCK x3
    str x3, [x1, #FRAME_SIZE + FRAME_PLACE]
    WRITE_WORD
.endm

.macro events_EXIT
    READ_CLOCK x3
    orr w2, w2, #EXIT_WORD
    WRITE_WORD
.endm

// Goes on only if the entry is a timed one.
.macro UNLESS_COUNTED
    ldur w16, [x30, #SLED_ID]
    tbnz w16, #COUNTED_BIT, counted_entry
.endm

// qemu-user does not wipe the gate in a forked child, so there each trampoline is entered through
// one that asks for the process's id.
.macro EMULATED name, slow
TRAMPOLINE emulated_\name
    str x30, [sp, #-16]!
    .cfi_adjust_cfa_offset 16
    bl has_forked
    ldr x30, [sp], #16
    .cfi_adjust_cfa_offset -16
    cbz x16, \name
    b \slow
END emulated_\name
.endm

// Takes a call that is plainly inside the top frame.
.macro ENTRY mode, gate
TRAMPOLINE \mode\()_entry
    UNLESS_COUNTED
    BEGIN \gate
    ldr x4, [x0, #TRACER_LIMIT]
    sub x4, x1, x4
    tbz x4, #63, 8f
    lsr w4, w2, #ID_BITS
    cbnz w4, 8f
    ldp x4, x5, [x1, #FRAME_SP] // and its return address
    sub x30, x4, x3
    sub x30, x30, #1
    tbnz x30, #63, 8f
    ldr x3, [x0, #TRACER_REACH]
    sub x3, x30, x3
    tbz x3, #63, 8f
    // The top frame's return address must still lie near its top, perhaps with a signature.
    lsr x3, x30, #3
    lsr x30, x3, #7
    cbz x30, 1f
    mov x3, #SAVE_AREA / 8 - 1
1:  ldr x30, [x4, #-8]!
    eor x30, x30, x5
    lsl x30, x30, #16
    cbz x30, 2f
    sub x3, x3, #1
    tbz x3, #63, 1b
    b 8f
2:  ldr x30, [sp, #CALLER_LINK]
    hint #7 // xpaclri
    ldr x4, [x0, #TRACER_FIBER_RETURN]
    eor x4, x4, x30
    cbz x4, 8f
    add x3, sp, #CALLER_SP
    stp x3, x30, [x1, #FRAME_SIZE + FRAME_SP]
    str w2, [x1, #FRAME_SIZE + FRAME_ID]
    \mode\()_ENTER
    add x1, x1, #FRAME_SIZE
    FINISH slow_entry
    .ltorg
END \mode\()_entry
EMULATED \mode\()_entry, slow_entry
.endm

// Takes the return of the top frame. Up to version 19, clang lists a tail sled as an exit.
.macro EXIT mode, gate
TRAMPOLINE \mode\()_exit
    BEGIN \gate
    ldr x4, [x1, #FRAME_SP]
    REQUIRE_EQUAL x4, x3
    ldr w4, [x1, #FRAME_ID]
    REQUIRE_EQUAL w4, w2
    ldr w4, [x16, #SLED_NEXT]
    mov w5, #0xd65f0000 // ret, retaa or retab
    eor w4, w4, w5
    lsr w4, w4, #12
    cbnz w4, 8f
    \mode\()_EXIT
    sub x1, x1, #FRAME_SIZE
    FINISH slow_exit
END \mode\()_exit
EMULATED \mode\()_exit, slow_exit
.endm

ENTRY count, THREAD_GATE_COUNT
EXIT count, THREAD_GATE_COUNT
ENTRY profile, THREAD_GATE_PROFILE
EXIT profile, THREAD_GATE_PROFILE
ENTRY events, THREAD_GATE_EVENTS
EXIT events, THREAD_GATE_EVENTS

// For a session that has no fast path.
TRAMPOLINE plain_entry
    UNLESS_COUNTED
    b slow_entry
END plain_entry
EMULATED plain_entry, slow_entry

// See engine/sites/counters.h. A signal between the exclusive load and store makes the store fail,
// so a handler's calls are not lost.
TRAMPOLINE counted_entry
    stp x0, x1, [sp, #-16]!
    .cfi_adjust_cfa_offset 16
    adrp x16, control + CONTROL_COUNTER_TLS
    ldrsw x16, [x16, :lo12:control + CONTROL_COUNTER_TLS]
    mrs x0, tpidr_el0
    add x0, x0, x16
    ldr x1, [x0], #8
    ldur w16, [x30, #SLED_COUNTER]
    ldr x16, [x1, x16, lsl #3]
    add x0, x0, x16
1:  ldxr x1, [x0]
    tbnz x1, #63, 2f
    add x1, x1, #1
    stxr w16, x1, [x0]
    cbnz w16, 1b
    .cfi_remember_state
    ldp x0, x1, [sp], #16
    .cfi_adjust_cfa_offset -16
    ret
    .cfi_restore_state
    // A real counter has a count beside the recorder's alert, which is taken back.
2:  lsl x1, x1, #1
    cbz x1, 3f
    strb wzr, [x0, #7]
3:  ldp x0, x1, [sp], #16
    .cfi_adjust_cfa_offset -16
    b slow_entry
END counted_entry

// Leaves x16 nonzero if the process is not the one that the runtime knows. Keeps all else.
FUNCTION has_forked
    stp x0, x30, [sp, #-96]!
    .cfi_def_cfa_offset 96
    .cfi_offset x30, -88
    stp x1, x2, [sp, #16]
    stp x3, x4, [sp, #32]
    stp x5, x8, [sp, #48]
    stp x9, x10, [sp, #64]
    mov x0, #172 // getpid
    bl arch_syscall
    adrp x16, page + PAGE_PID
    ldr w16, [x16, :lo12:page + PAGE_PID]
    eor w16, w16, w0
    ldp x9, x10, [sp, #64]
    ldp x5, x8, [sp, #48]
    ldp x3, x4, [sp, #32]
    ldp x1, x2, [sp, #16]
    ldp x0, x30, [sp], #96
    .cfi_def_cfa_offset 0
    .cfi_restore x30
    ret
END has_forked
