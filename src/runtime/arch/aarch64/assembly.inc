// What every AArch64 assembly file starts with.

// Each function opens with a landing pad, which is a no-op on processors without them.
.macro FUNCTION name
    .globl \name
    .hidden \name
    .type \name, %function
    .p2align 4
\name:
    .cfi_startproc
    hint #34 // bti c
.endm

.macro END name
    .cfi_endproc
    .size \name, . - \name
.endm

    .section .note.GNU-stack, "", %progbits

// Without this, the linker would take branch protection off the whole program.
    .section .note.gnu.property, "a", %note
    .p2align 3
    .long 4, 16, 5 // NT_GNU_PROPERTY_TYPE_0
    .asciz "GNU"
    .long 0xc0000000, 4, 3, 0 // GNU_PROPERTY_AARCH64_FEATURE_1_AND: BTI and PAC

    .text
