// What every x86-64 assembly file of the runtime starts with.
//
// The runtime is marked as fit for indirect branch tracking and for shadow stacks, since a linker
// takes those marks off a program if one object lacks them. Two rules keep the marks true: the
// target of an indirect jump or call opens with endbr64, and a ret goes where its call came from.

    .pushsection .note.gnu.property, "a", @note
    .p2align 3
    .long 4, 16, 5 // NT_GNU_PROPERTY_TYPE_0
    .asciz "GNU"
    .long 0xc0000002, 4, 3, 0 // GNU_PROPERTY_X86_FEATURE_1_AND: IBT and SHSTK
    .popsection

// Opens a function that only the runtime sees. Give indirect=0 if only direct branches reach it.
.macro FUNCTION name, alignment=4, indirect=1
    .globl \name
    .hidden \name
    .type \name, @function
    .p2align \alignment
\name:
    .cfi_startproc
.if \indirect
    endbr64
.endif
.endm

.macro END name
    .cfi_endproc
    .size \name, . - \name
.endm
