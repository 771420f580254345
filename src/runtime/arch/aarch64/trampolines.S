// The code that a patched sled calls. On arrival x30 points into the sled, and the function's own
// x16 and x30 are on the stack. Every register survives, and so do the flags. The runtime's C code
// uses no vector register, so only the way out to the kernel or to foreign code has to save those.
#include "runtime/arch/aarch64/assembly.inc"

#define KIND_ENTRY 0
#define KIND_EXIT 1
#define KIND_TAIL 2
#define KIND_CUSTOM 4
#define KIND_TYPED 5

// In a struct registers.
#define X(number) (16 + 8 * (number))
#define PUSHED 272

    .arch armv8-a+sve

// The runtime's own landing block: see format/sled_aarch64.h.
.macro STUB index
    adrp x16, landing_targets + 8 * \index
    ldr x16, [x16, :lo12:landing_targets + 8 * \index]
    br x16
.endm

FUNCTION landing_block
    STUB 0
    .irp index, 1, 2
    hint #34
    STUB \index
    .endr
    .irp index, 3, 4
    stp x16, x30, [sp, #-16]!
    STUB \index
    .endr
END landing_block

// Builds a struct registers and calls trampoline_dispatch(registers, kind). To an unwinder, the
// trampoline of a function's sled stands in that function's place, since the sled has moved sp and
// x30 behind the back of its tables.
.macro SLOW name, kind
FUNCTION \name
    .cfi_def_cfa_offset 16
    .cfi_offset x30, -8
    sub sp, sp, #PUSHED
    .cfi_adjust_cfa_offset PUSHED
    stp x0, x1, [sp, #X(0)]
    stp x2, x3, [sp, #X(2)]
    stp x4, x5, [sp, #X(4)]
    stp x6, x7, [sp, #X(6)]
    stp x8, x9, [sp, #X(8)]
    stp x10, x11, [sp, #X(10)]
    stp x12, x13, [sp, #X(12)]
    stp x14, x15, [sp, #X(14)]
    stp x17, x18, [sp, #X(17)]
.if \kind == KIND_EXIT || \kind == KIND_TAIL
    // The jump may go through any register.
    stp x19, x20, [sp, #X(19)]
    stp x21, x22, [sp, #X(21)]
    stp x23, x24, [sp, #X(23)]
    stp x25, x26, [sp, #X(25)]
    stp x27, x28, [sp, #X(27)]
    str x29, [sp, #X(29)]
.endif
    mrs x1, nzcv
    stp x30, x1, [sp]
    // If the stack is about to overflow, let it happen here, where the runtime holds nothing.
    sub x0, sp, #2048
    ldr xzr, [x0]
    mov x0, sp
    mov w1, #\kind
    bl trampoline_dispatch
    ldp x30, x1, [sp]
    msr nzcv, x1
    ldp x0, x1, [sp, #X(0)]
    ldp x2, x3, [sp, #X(2)]
    ldp x4, x5, [sp, #X(4)]
    ldp x6, x7, [sp, #X(6)]
    ldp x8, x9, [sp, #X(8)]
    ldp x10, x11, [sp, #X(10)]
    ldp x12, x13, [sp, #X(12)]
    ldp x14, x15, [sp, #X(14)]
    ldp x17, x18, [sp, #X(17)]
    add sp, sp, #PUSHED
    .cfi_adjust_cfa_offset -PUSHED
.if \kind >= KIND_CUSTOM
    ldp x16, x30, [sp], #16
    .cfi_def_cfa_offset 0
    .cfi_restore x30
.endif
    ret
END \name
.endm

SLOW slow_entry, KIND_ENTRY
SLOW slow_exit, KIND_EXIT
SLOW slow_tail, KIND_TAIL
SLOW slow_custom, KIND_CUSTOM
SLOW slow_typed, KIND_TYPED

#define PREDICATES 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
#define VECTORS PREDICATES, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31

.macro OPEN_FRAME
    stp x29, x30, [sp, #-32]!
    .cfi_def_cfa_offset 32
    .cfi_offset x29, -32
    .cfi_offset x30, -24
    mov x29, sp
    .cfi_def_cfa_register x29
.endm

.macro CLOSE_FRAME
    mov sp, x29
    ldp x29, x30, [sp], #32
    .cfi_def_cfa sp, 0
    .cfi_restore x29
    .cfi_restore x30
.endm

.macro IF_NOT_SCALABLE label
    adrp x9, has_scalable_vectors
    ldrb w9, [x9, :lo12:has_scalable_vectors]
    cbz w9, \label
.endm

// Older assemblers lack the names.
#define SVCR s3_3_c4_c2_2
#define SMSTART_SM .inst 0xd503437f
#define SMSTOP_SM .inst 0xd503427f

.macro IF_STREAMING label
    adrp x9, has_streaming_mode
    ldrb w9, [x9, :lo12:has_streaming_mode]
    cbz w9, 9f
    mrs x9, SVCR
    tbnz x9, #0, \label
9:
.endm

// The vectors lie above three more of their size, which hold the predicates and the fault register.
.macro SAVE_SCALABLE faults=1
    addvl sp, sp, #-32
    .irp n, VECTORS
    str z\n, [sp, #\n, mul vl]
    .endr
    addvl sp, sp, #-3
    .irp n, PREDICATES
    str p\n, [sp, #\n, mul vl]
    .endr
.if \faults
    rdffr p0.b
    str p0, [sp, #16, mul vl]
.endif
.endm

.macro RESTORE_SCALABLE faults=1
.if \faults
    ldr p0, [sp, #16, mul vl]
    wrffr p0.b
.endif
    .irp n, PREDICATES
    ldr p\n, [sp, #\n, mul vl]
    .endr
    addvl sp, sp, #3
    .irp n, VECTORS
    ldr z\n, [sp, #\n, mul vl]
    .endr
.endm

// Neither the kernel nor ordinary code runs in streaming mode. Leaving it and coming back clears the
// vectors and changes fpsr. ZA stays as it is, and the mode has no fault register.
.macro OUTSIDE_STREAMING instruction:vararg
    SAVE_SCALABLE faults=0
    SMSTOP_SM
    \instruction
    SMSTART_SM
    RESTORE_SCALABLE faults=0
.endm

// void arch_call_preserving(function, argument)
FUNCTION arch_call_preserving
    OPEN_FRAME
    mrs x2, fpsr
    mrs x3, fpcr
    stp x2, x3, [x29, #16]
    mov x2, x0
    mov x0, x1
    IF_STREAMING 3f
    IF_NOT_SCALABLE 1f
    SAVE_SCALABLE
    blr x2
    RESTORE_SCALABLE
    b 2f
3:  OUTSIDE_STREAMING blr x2
    b 2f
1:  sub sp, sp, #512
    .irp n, VECTORS
    str q\n, [sp, #16 * \n]
    .endr
    blr x2
    .irp n, VECTORS
    ldr q\n, [sp, #16 * \n]
    .endr
2:  ldp x2, x3, [x29, #16]
    msr fpsr, x2
    msr fpcr, x3
    CLOSE_FRAME
    ret
END arch_call_preserving

// The kernel keeps the lower 128 bits of each vector over a system call, and drops the rest.
FUNCTION arch_syscall
    mov x8, x0
    mov x0, x1
    mov x1, x2
    mov x2, x3
    mov x3, x4
    mov x4, x5
    mov x5, x6
    IF_STREAMING 2f
    IF_NOT_SCALABLE 1f
    OPEN_FRAME
    SAVE_SCALABLE
    svc #0
    RESTORE_SCALABLE
    CLOSE_FRAME
    ret
1:  svc #0
    ret
2:  OPEN_FRAME
    mrs x10, fpsr
    OUTSIDE_STREAMING svc #0
    msr fpsr, x10
    CLOSE_FRAME
    ret
END arch_syscall
