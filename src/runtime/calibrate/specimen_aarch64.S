// A function with sleds, for measuring the trampolines with no help from a compiler.
// uint64_t specimen(uint64_t value, uint64_t steps): a chain of dependent multiplications.
#include "runtime/arch/aarch64/assembly.inc"

.macro SLED kind
.Lsled\kind:
    b . + 32
    .rept 7
    nop
    .endr
    .pushsection xray_instr_map, "a", %progbits
    .quad .Lsled\kind - .
    .quad specimen - .
    .byte \kind, 0, 2
    .zero 13
    .popsection
.endm

FUNCTION specimen
    SLED 0
    cbz x1, 2f
1:  madd x0, x0, x0, x1
    subs x1, x1, #1
    b.ne 1b
2:  SLED 1
    ret
END specimen
