// Opens and closes a function that only the runtime sees.

.macro FUNCTION name, alignment=4
    .globl \name
    .hidden \name
    .type \name, @function
    .p2align \alignment
\name:
    .cfi_startproc
.endm

.macro END name
    .cfi_endproc
    .size \name, . - \name
.endm
