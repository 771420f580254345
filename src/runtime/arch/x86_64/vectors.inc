// Saves and restores the vector registers with plain moves, at a tenth of the cost of XSAVE. That
// works for the usual state: an empty x87 stack, and zeros in the upper parts of the first 16 vector
// registers. Asking the processor about the upper parts (XGETBV) takes longer than all the rest, so
// they are ORed together instead. Needs `vector_width` to be VECTORS_AVX or VECTORS_AVX512.

#define VECTORS_AVX512 2
#define X87_TOP 0x3800
#define VECTOR_AREA (16*16 + 16*64 + 8*8)
#define LOW_VECTORS 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
#define HIGH_VECTORS 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31

// Moves %rsp down, to a multiple of 64, and destroys %rax. In an unusual state it jumps to
// `otherwise` with every vector register as it was. Give x87=0 where the ABI has that stack empty.
.macro SAVE_VECTORS otherwise, x87=1
    sub $VECTOR_AREA, %rsp
    and $-64, %rsp
.if \x87
    fnstsw %ax
    test $X87_TOP, %eax
    jnz \otherwise
.endif
    .irp n, LOW_VECTORS
    vmovaps %xmm\n, 16*\n(%rsp)
    .endr
    cmpb $VECTORS_AVX512, vector_width(%rip)
    je .Lwide\@
    vmovaps %ymm15, 256(%rsp)
    .irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14
    vorps %ymm\n, %ymm15, %ymm15
    .endr
    vextractf128 $1, %ymm15, %xmm15
    vptest %xmm15, %xmm15
    vmovaps 256(%rsp), %ymm15
    jnz \otherwise
    vzeroupper
    jmp .Lsaved\@
.Lunusual\@:
    vmovaps 256(%rsp), %zmm16
    kmovq 1280+8(%rsp), %k1
    jmp \otherwise
.Lwide\@:
    .irp n, HIGH_VECTORS
    vmovaps %zmm\n, 256+64*(\n-16)(%rsp)
    .endr
    .irp n, 0, 1, 2, 3, 4, 5, 6, 7
    kmovq %k\n, 1280+8*\n(%rsp)
    .endr
    vpord %zmm0, %zmm1, %zmm16
    vpternlogd $0xfe, %zmm2, %zmm3, %zmm16 // the OR of all three
    vpternlogd $0xfe, %zmm4, %zmm5, %zmm16
    vpternlogd $0xfe, %zmm6, %zmm7, %zmm16
    vpternlogd $0xfe, %zmm8, %zmm9, %zmm16
    vpternlogd $0xfe, %zmm10, %zmm11, %zmm16
    vpternlogd $0xfe, %zmm12, %zmm13, %zmm16
    vpternlogd $0xfe, %zmm14, %zmm15, %zmm16
    vptestmq %zmm16, %zmm16, %k1
    kmovw %k1, %eax
    test $0xfc, %al // all but the lowest two words
    jnz .Lunusual\@
.Lsaved\@:
.endm

// With %rsp as SAVE_VECTORS left it. Changes no general register.
.macro RESTORE_VECTORS
    vzeroupper
    .irp n, LOW_VECTORS
    vmovaps 16*\n(%rsp), %xmm\n
    .endr
    cmpb $VECTORS_AVX512, vector_width(%rip)
    jne .Lrestored\@
    .irp n, HIGH_VECTORS
    vmovaps 256+64*(\n-16)(%rsp), %zmm\n
    .endr
    .irp n, 0, 1, 2, 3, 4, 5, 6, 7
    kmovq 1280+8*\n(%rsp), %k\n
    .endr
.Lrestored\@:
.endm
