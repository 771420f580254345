// A function with sleds, for measuring the trampolines with no help from a compiler.
// uint64_t specimen(uint64_t value, uint64_t steps): a chain of dependent multiplications.

.macro MAP_ENTRY sled, kind
    .pushsection xray_instr_map, "a", @progbits
    .quad \sled - .
    .quad specimen - .
    .byte \kind, 0, 2
    .zero 13
    .popsection
.endm

    .text
    .globl specimen
    .type specimen, @function
    .p2align 6
specimen:
.Lentry:
    .byte 0xeb, 0x09, 0x66, 0x0f, 0x1f, 0x84, 0x00, 0x00, 0x02, 0x00, 0x00
    mov %rdi, %rax
    test %rsi, %rsi
    jnz 1f
    .p2align 1
.Lexit:
    .byte 0xc3, 0x2e, 0x66, 0x0f, 0x1f, 0x84, 0x00, 0x00, 0x02, 0x00, 0x00
1:  imul %rax, %rax
    inc %rax
    dec %rsi
    jnz 1b
    jmp .Lexit
    .size specimen, . - specimen

MAP_ENTRY .Lentry, 0
MAP_ENTRY .Lexit, 1

    .section .note.GNU-stack, "", @progbits
