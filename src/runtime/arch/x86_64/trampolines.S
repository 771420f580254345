// The code that a patched sled calls. On arrival (%rsp) points into the sled, two bytes before the
// id, and 8(%rsp) is the traced function's return address. Every register survives, and the flags
// do wherever they can be live: at tail and event sleds.
//
// A fast path handles the plain event of one mode. It changes nothing that counts until it is sure,
// and on anything unusual starts again in the slow path, probe_dispatch(), which does the same work
// in C. stack.c, trie.c and writer.c say why each check is there.
#include "runtime/arch/x86_64/offsets.h"

#define KIND_ENTRY 0
#define KIND_EXIT 1
#define KIND_TAIL 2
#define KIND_CUSTOM 4
#define KIND_TYPED 5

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

    .text

// The runtime's own landing block: see format/sled_x86_64.h.
FUNCTION landing_block, 8
    .rept 128
    jmp *landing_targets(%rip)
    .endr
    .rept 128
    jmp *landing_targets+16(%rip)
    .endr
    jmp *landing_targets+8(%rip)
    jmp *landing_targets+24(%rip)
    jmp *landing_targets+32(%rip)
END landing_block

// Builds a struct registers and calls probe_dispatch(registers, kind).
.macro SLOW name, kind
FUNCTION \name
    lea -128(%rsp), %rsp
    .cfi_adjust_cfa_offset 128
    mov %rax, 0(%rsp)
    mov %rcx, 8(%rsp)
    mov %rdx, 16(%rsp)
    mov %rbx, 24(%rsp)
    .cfi_rel_offset %rbx, 24
    mov %rsi, 48(%rsp)
    mov %rdi, 56(%rsp)
    mov %r8, 64(%rsp)
    mov %r9, 72(%rsp)
    mov %r10, 80(%rsp)
    mov %r11, 88(%rsp)
.if \kind >= KIND_TAIL
    // The jump may go through any register.
    mov %rbp, 40(%rsp)
    mov %r12, 96(%rsp)
    mov %r13, 104(%rsp)
    mov %r14, 112(%rsp)
    mov %r15, 120(%rsp)
    seto %al
    lahf
    mov %rax, 32(%rsp)
.endif
    // If the stack is about to overflow, let it happen here, where the runtime holds nothing.
    testb $0, -1024(%rsp)
    mov %rsp, %rbx
    .cfi_def_cfa_register %rbx
    and $-16, %rsp
    mov %rbx, %rdi
    mov $\kind, %esi
    call probe_dispatch
    mov %rbx, %rsp
    .cfi_def_cfa_register %rsp
.if \kind >= KIND_TAIL
    mov 32(%rsp), %rax
    add $127, %al
    sahf
.endif
    mov 0(%rsp), %rax
    mov 8(%rsp), %rcx
    mov 16(%rsp), %rdx
    mov 24(%rsp), %rbx
    .cfi_restore %rbx
    mov 48(%rsp), %rsi
    mov 56(%rsp), %rdi
    mov 64(%rsp), %r8
    mov 72(%rsp), %r9
    mov 80(%rsp), %r10
    mov 88(%rsp), %r11
    lea 128(%rsp), %rsp
    .cfi_adjust_cfa_offset -128
    ret
END \name
.endm

SLOW slow_entry, KIND_ENTRY
SLOW slow_exit, KIND_EXIT
SLOW slow_tail, KIND_TAIL
SLOW slow_custom, KIND_CUSTOM
SLOW slow_typed, KIND_TYPED

// Fast paths keep their registers in the red zone, which is dead at a function's sleds.
.macro RESTORE
    mov -8(%rsp), %rax
    mov -16(%rsp), %rdx
    mov -24(%rsp), %rcx
    mov -32(%rsp), %rsi
    mov -40(%rsp), %rdi
.endm

// Leaves the thread in %rdi, its guard held, its top frame in %rcx and the id word in %esi.
.macro BEGIN gate
    mov %rax, -8(%rsp)
    mov %rdx, -16(%rsp)
    mov %rcx, -24(%rsp)
    mov %rsi, -32(%rsp)
    mov %rdi, -40(%rsp)
    mov current_thread@gottpoff(%rip), %rdi
    mov %fs:(%rdi), %rdi
    mov (%rsp), %rsi
    test %rdi, %rdi
    jz 9f
    cmpq $0, THREAD_GUARD(%rdi)
    jne 9f
    // The guard goes up before the gate is read: see sessions_reclaim().
    mov %rsp, THREAD_GUARD(%rdi)
    mov page(%rip), %rax
    cmp \gate(%rdi), %rax
    jne 8f
    mov LANE_TOP(%rdi), %rcx
    mov 2(%rsi), %esi
.endm

.macro FINISH slow
    movq $0, THREAD_GUARD(%rdi)
    RESTORE
    ret
8:  movq $0, THREAD_GUARD(%rdi)
9:  RESTORE
    jmp \slow
.endm

// Checks that the call is plainly inside the top frame, and fills in the frame above it.
.macro CHECK_ENTRY
    cmp LANE_LIMIT(%rdi), %rcx
    jae 8f
    cmp $ID_MASK, %esi
    ja 8f
    mov FRAME_SP(%rcx), %rdx
    lea -9(%rdx), %rax
    sub %rsp, %rax
    cmp LANE_REACH(%rdi), %rax
    jae 8f
    mov (%rdx), %rax
    cmp FRAME_RETURN(%rcx), %rax
    jne 8f
    mov 8(%rsp), %rax
    cmp LANE_FIBER_RETURN(%rdi), %rax
    je 8f
    lea 8(%rsp), %rdx
    mov %rdx, FRAME_SIZE+FRAME_SP(%rcx)
    mov %rax, FRAME_SIZE+FRAME_RETURN(%rcx)
    mov %esi, FRAME_SIZE+FRAME_ID(%rcx)
.endm

// Checks that the top frame is the one that ends, and that it has no flag.
.macro CHECK_EXIT
    lea 8(%rsp), %rax
    cmp FRAME_SP(%rcx), %rax
    jne 8f
    cmp FRAME_ID(%rcx), %esi
    jne 8f
.endm

.macro PUSH_FRAME
    add $FRAME_SIZE, %rcx
    mov %rcx, LANE_TOP(%rdi)
.endm

.macro POP_FRAME
    sub $FRAME_SIZE, %rcx
    mov %rcx, LANE_TOP(%rdi)
.endm

// Finds the top frame's child for the id, counts the call, and leaves the node in %rsi.
.macro COUNT_CALL
    mov FRAME_PLACE(%rcx), %rax
    shl $KEY_SHIFT, %rax
    or %rax, %rsi
    movabs $KEY_MULTIPLIER, %rax
    imul %rsi, %rax
    bswap %rax
    mov LANE_TABLE(%rdi), %rdx
1:  and LANE_TABLE_MASK(%rdi), %rax
    cmp (%rdx,%rax), %rsi
    jne 7f
    mov 8(%rdx,%rax), %rsi
    mov %rsi, FRAME_SIZE+FRAME_PLACE(%rcx)
    incq NODE_CALLS(%rsi)
.endm

.macro NEXT_PROBE
7:  cmpq $0, (%rdx,%rax)
    je 8b
    add $16, %rax
    jmp 1b
.endm

// Commits the word whose upper half is %esi and whose time is %edx:%eax.
.macro WRITE_WORD
    cmp LANE_TIME_HIGH(%rdi), %edx
    jne 8f
    shl $32, %rsi
    or %rax, %rsi
    mov LANE_CPU_SOURCE(%rdi), %rax
    mov (%rax), %eax
    cmp LANE_CPU(%rdi), %eax
    jne 8f
    mov LANE_FILLED(%rdi), %eax
    cmp LANE_ROOM(%rdi), %eax
    jae 8f
    mov LANE_BUFFER(%rdi), %rdx
    mov %rsi, (%rdx,%rax)
    add $8, %eax
    mov %eax, LANE_FILLED(%rdi)
    mov %eax, (%rdx)
.endm

FUNCTION count_entry, 6
    BEGIN THREAD_GATE_COUNT
    CHECK_ENTRY
    COUNT_CALL
    PUSH_FRAME
    FINISH slow_entry
    NEXT_PROBE
END count_entry

FUNCTION count_exit, 6
    BEGIN THREAD_GATE_COUNT
    CHECK_EXIT
    POP_FRAME
    FINISH slow_exit
END count_exit

FUNCTION profile_entry, 6
    BEGIN THREAD_GATE_PROFILE
    CHECK_ENTRY
    COUNT_CALL
    rdtsc
    shl $32, %rdx
    or %rdx, %rax
    mov %rax, NODE_START(%rsi)
    PUSH_FRAME
    FINISH slow_entry
    NEXT_PROBE
END profile_entry

FUNCTION profile_exit, 6
    BEGIN THREAD_GATE_PROFILE
    CHECK_EXIT
    mov FRAME_PLACE(%rcx), %rsi
    rdtsc
    shl $32, %rdx
    or %rdx, %rax
    sub NODE_START(%rsi), %rax
    cmp $SHORT_TICKS, %rax
    jae 8f
    mov NODE_HISTOGRAM(%rsi), %edx
    cmp LANE_HISTOGRAM_LIMIT(%rdi), %edx
    jae 8f
    POP_FRAME
    movq $0, NODE_START(%rsi)
    add %rax, NODE_TOTAL(%rsi)
    cmp NODE_MAX(%rsi), %rax
    ja 7f
1:  movzbl NODE_PENDING(%rsi), %ecx
    add %rcx, %rdx
    lea short_buckets(%rip), %rcx
    movzbl (%rcx,%rax), %eax
    mov %al, NODE_PENDING(%rsi)
    mov LANE_ARENA(%rdi), %rcx
    incq -8(%rcx,%rdx,8)
    FINISH slow_exit
7:  mov %rax, NODE_MAX(%rsi)
    jmp 1b
END profile_exit

FUNCTION events_entry, 6
    BEGIN THREAD_GATE_EVENTS
    CHECK_ENTRY
    rdtsc
    mov %eax, FRAME_SIZE+FRAME_PLACE(%rcx)
    mov %edx, FRAME_SIZE+FRAME_PLACE+4(%rcx)
    WRITE_WORD
    PUSH_FRAME
    FINISH slow_entry
END events_entry

FUNCTION events_exit, 6
    BEGIN THREAD_GATE_EVENTS
    CHECK_EXIT
    or $EXIT_WORD, %esi
    rdtsc
    WRITE_WORD
    POP_FRAME
    FINISH slow_exit
END events_exit

FUNCTION erasing_entry, 6
    BEGIN THREAD_GATE_EVENTS
    CHECK_ENTRY
    rdtsc
    mov %eax, FRAME_SIZE+FRAME_PLACE(%rcx)
    mov %edx, FRAME_SIZE+FRAME_PLACE+4(%rcx)
    WRITE_WORD
    mov %eax, FRAME_SIZE+FRAME_POSITION(%rcx)
    mov LANE_SEQUENCE(%rdi), %eax
    mov %eax, FRAME_SIZE+FRAME_POSITION+4(%rcx)
    PUSH_FRAME
    FINISH slow_entry
END erasing_entry

// Takes back the entry of a short call. Any other exit is rare, or follows a long call.
FUNCTION erasing_exit, 6
    BEGIN THREAD_GATE_EVENTS
    CHECK_EXIT
    rdtsc
    sub FRAME_PLACE(%rcx), %eax
    sbb FRAME_PLACE+4(%rcx), %edx
    jnz 8f
    cmp LANE_MIN_TICKS(%rdi), %rax
    jae 8f
    mov LANE_CPU_SOURCE(%rdi), %rax
    mov (%rax), %eax
    cmp LANE_CPU(%rdi), %eax
    jne 8f
    mov LANE_SEQUENCE(%rdi), %eax
    cmp FRAME_POSITION+4(%rcx), %eax
    jne 8f
    mov LANE_FILLED(%rdi), %eax
    cmp FRAME_POSITION(%rcx), %eax
    jne 8f
    mov LANE_BUFFER(%rdi), %rdx
    sub $8, %eax
    mov %eax, LANE_FILLED(%rdi)
    mov %eax, (%rdx)
    incq BUFFER_FILTERED(%rdx)
    POP_FRAME
    FINISH slow_exit
END erasing_exit

// void save_and_call(function, argument, uint64_t components, size_t size)
// Saves those XSAVE components, or with none does an FXSAVE, and gives the function an empty x87
// stack.
FUNCTION save_and_call
    push %rbp
    .cfi_adjust_cfa_offset 8
    .cfi_rel_offset %rbp, 0
    mov %rsp, %rbp
    .cfi_def_cfa_register %rbp
    push %rdx
    sub %rcx, %rsp
    and $-64, %rsp
    mov %edx, %eax
    xor %edx, %edx
    test %eax, %eax
    jz 2f
    .irp offset, 512, 520, 528, 536, 544, 552, 560, 568
    mov %rdx, \offset(%rsp)
    .endr
    xsave64 (%rsp)
    jmp 3f
2:  fxsave64 (%rsp)
3:  cmpb $0, 4(%rsp)
    je 4f
    fninit
4:  mov %rdi, %rax
    mov %rsi, %rdi
    call *%rax
    mov -8(%rbp), %eax
    xor %edx, %edx
    test %eax, %eax
    jz 5f
    xrstor64 (%rsp)
    jmp 6f
5:  fxrstor64 (%rsp)
6:  leave
    .cfi_def_cfa %rsp, 8
    ret
END save_and_call

// bool move_and_call(function, argument)
// The same at a tenth of the cost, for the usual state: an empty x87 stack, and nothing in the
// upper parts of the first 16 vector registers. In any other it returns false and calls nothing.
// Needs AVX, XGETBV(1), and with AVX-512 its 64-bit masks.
#define IN_USE_UPPER 0x44
#define IN_USE_AVX512 0xa0
#define X87_TOP 0x3800
FUNCTION move_and_call
    push %rbp
    .cfi_adjust_cfa_offset 8
    .cfi_rel_offset %rbp, 0
    mov %rsp, %rbp
    .cfi_def_cfa_register %rbp
    mov $1, %ecx
    xgetbv
    mov %eax, %ecx
    and $IN_USE_UPPER, %eax
    jnz 3f
    fnstsw %ax
    test $X87_TOP, %eax
    jnz 3f
    push %rcx
    sub $16*16+16*64+8*8, %rsp
    and $-64, %rsp
    .irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
    movaps %xmm\n, 16*\n(%rsp)
    .endr
    test $IN_USE_AVX512, %ecx
    jz 1f
    .irp n, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31
    vmovaps %zmm\n, 256+64*(\n-16)(%rsp)
    .endr
    .irp n, 0, 1, 2, 3, 4, 5, 6, 7
    kmovq %k\n, 1280+8*\n(%rsp)
    .endr
1:  mov %rdi, %rax
    mov %rsi, %rdi
    call *%rax
    vzeroupper
    .irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
    movaps 16*\n(%rsp), %xmm\n
    .endr
    testb $IN_USE_AVX512, -8(%rbp)
    jz 2f
    .irp n, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31
    vmovaps 256+64*(\n-16)(%rsp), %zmm\n
    .endr
    .irp n, 0, 1, 2, 3, 4, 5, 6, 7
    kmovq 1280+8*\n(%rsp), %k\n
    .endr
2:  xor %eax, %eax
3:  test %eax, %eax
    setz %al
    leave
    .cfi_def_cfa %rsp, 8
    ret
END move_and_call

// uint64_t enabled_components(void)
FUNCTION enabled_components
    xor %ecx, %ecx
    xgetbv
    ret
END enabled_components

FUNCTION arch_syscall
    mov %rdi, %rax
    mov %rsi, %rdi
    mov %rdx, %rsi
    mov %rcx, %rdx
    mov %r8, %r10
    mov %r9, %r8
    mov 8(%rsp), %r9
    syscall
    ret
END arch_syscall

    .section .note.GNU-stack, "", @progbits
