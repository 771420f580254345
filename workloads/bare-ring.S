// The least that a flight recorder can do: at each entry and exit, a call to a hook that reads the
// counter and stores 16 bytes in a thread's ring. It checks nothing, and is wrong under signals.
// Link it with code that GCC compiled with -pg -mfentry -minstrument-return=call.
#define RING_SIZE 0x100000

    .section .tbss, "awT", @nobits
    .p2align 6
ring:
    .zero RING_SIZE
position:
    .zero 8

// %r10 and %r11 are free at a function's entry and at its exit.
.macro HOOK name
    .text
    .globl \name
    .type \name, @function
    .p2align 6
\name:
    mov %rax, %r10
    mov %rdx, %r11
    rdtsc
    shl $32, %rdx
    or %rdx, %rax
    movq %rax, %xmm15
    movhps (%rsp), %xmm15
    mov %fs:position@tpoff, %rdx
    movaps %xmm15, %fs:ring@tpoff(%rdx)
    add $16, %edx
    and $RING_SIZE - 1, %edx
    mov %rdx, %fs:position@tpoff
    mov %r10, %rax
    mov %r11, %rdx
    ret
    .size \name, . - \name
.endm

HOOK __fentry__
HOOK __return__

    .section .note.GNU-stack, "", @progbits
