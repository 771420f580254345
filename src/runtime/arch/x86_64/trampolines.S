// The code that a patched sled calls. On arrival (%rsp) points into the sled, after its call,
// and 8(%rsp) is the traced function's return address. Every register survives, and the flags
// do wherever they can be live: at tail and event sleds.
// These are the trampolines that always work; fast_paths.S has the ones for plain events.
#include "runtime/arch/x86_64/function.inc"
#include "runtime/arch/offsets.h"
#include "runtime/arch/x86_64/vectors.inc"

#define KIND_ENTRY 0
#define KIND_EXIT 1
#define KIND_TAIL 2
#define KIND_CUSTOM 4
#define KIND_TYPED 5

    .text

// The runtime's own landing block: see format/sled_x86_64.h. No stub in it or in its margins moves
// the stack pointer, so one entry of the unwind tables serves for those written later too.
FUNCTION landing_area, 8, indirect=0
    .zero MARGIN
    .globl landing_block
    .hidden landing_block
landing_block:
    .rept 128
    jmp *landing_targets(%rip)
    .endr
    .rept 128
    jmp *landing_targets+16(%rip)
    .endr
    jmp *landing_targets+8(%rip)
    jmp *landing_targets+24(%rip)
    jmp *landing_targets+32(%rip)
    jmp *landing_targets+40(%rip)
    jmp *landing_targets+48(%rip)
    .zero MARGIN
END landing_area

// A counting stub's increment came out negative: see sites/counters.h. The thread's cell is in
// %r11. Takes the increment back, with the recorder's alert if it was a real counter's.
FUNCTION counter_missed
    mov %rax, -16(%rsp)
    movslq control+CONTROL_COUNTER_TLS(%rip), %rax
    decq %fs:8(%rax,%r11)
    test %r11, %r11
    jz 1f
    movb $0, %fs:15(%rax,%r11)
1:  mov -16(%rsp), %rax
    mov -8(%rsp), %r11
    jmp slow_entry
END counter_missed

// Builds a struct registers and calls probe_dispatch(registers, kind).
// With direct=1 it first tries direct_observer(registers, kind), with the vector registers saved.
.macro SLOW name, kind, direct=0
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
.if \direct
    SAVE_VECTORS 1f, x87=(\kind==KIND_EXIT)
    mov %rbx, %rdi
    mov $\kind, %esi
    call *direct_observer(%rip)
    RESTORE_VECTORS
    test %al, %al
    jnz 2f
1:  mov %rbx, %rsp
.endif
    and $-16, %rsp
    mov %rbx, %rdi
    mov $\kind, %esi
    call probe_dispatch
2:  mov %rbx, %rsp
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
SLOW direct_entry, KIND_ENTRY, direct=1
SLOW direct_exit, KIND_EXIT, direct=1
SLOW direct_tail, KIND_TAIL, direct=1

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
// The same by SAVE_VECTORS. In an unusual state it returns false and calls nothing.
FUNCTION move_and_call
    push %rbp
    .cfi_adjust_cfa_offset 8
    .cfi_rel_offset %rbp, 0
    mov %rsp, %rbp
    .cfi_def_cfa_register %rbp
    SAVE_VECTORS 1f
    mov %rdi, %rax
    mov %rsi, %rdi
    call *%rax
    RESTORE_VECTORS
    mov $1, %eax
    jmp 2f
1:  xor %eax, %eax
2:  leave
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
