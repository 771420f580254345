// Ways into the runtime that are no sleds. engine/patch/hooks.h says what each is for.
#include "runtime/arch/x86_64/function.inc"

#define RED_ZONE 128

    .text

.macro SAVE register
    push %\register
    .cfi_adjust_cfa_offset 8
    .cfi_rel_offset %\register, 0
.endm

.macro RESTORE register
    pop %\register
    .cfi_adjust_cfa_offset -8
    .cfi_restore %\register
.endm

.macro MOVE_STACK bytes
    lea \bytes(%rsp), %rsp
    .cfi_adjust_cfa_offset -(\bytes)
.endm

// Calls function(the stack pointer), which need not be aligned. %rbx has been saved.
.macro CALL_ALIGNED function
    mov %rsp, %rbx
    .cfi_def_cfa_register %rbx
    and $-16, %rsp
    mov %rbx, %rdi
    call \function
    mov %rbx, %rsp
    .cfi_def_cfa_register %rsp
.endm

// Offsets in struct wait_record.
#define WAIT_SP 32
#define WAIT_RESULT 40
#define WAIT_NUMBER 48
#define WAIT_RBX 104
#define WAIT_FLAGS 152
#define WAIT_PC 160
#define WAIT_SIZE 168

.macro LOAD_ARGUMENTS
    .set at, WAIT_NUMBER
    .irp register, rax, rdi, rsi, rdx, r10, r8, r9
    mov at(%rsp), %\register
    .set at, at + 8
    .endr
.endm

// A stub jumps here, so unwinders go straight on to the function that the system call is in.
FUNCTION hook_system_call
    .cfi_def_cfa %rsp, 0
    .cfi_register %rip, %rcx
    MOVE_STACK -RED_ZONE
    push %rcx
    .cfi_adjust_cfa_offset 8
    .cfi_rel_offset %rip, 0
    pushf
    .cfi_adjust_cfa_offset 8
    .irp register, r15, r14, r13, r12, rbp, rbx, r9, r8, r10, rdx, rsi, rdi, rax
    SAVE \register
    .endr
    MOVE_STACK -WAIT_NUMBER
    lea WAIT_SIZE+RED_ZONE(%rsp), %rax
    mov %rax, WAIT_SP(%rsp)
    CALL_ALIGNED waits_begin
    test %al, %al
    LOAD_ARGUMENTS
    mov $-2, %r11 // back to the instruction itself
    jz 1f
    syscall
    mov %rax, WAIT_RESULT(%rsp)
    CALL_ALIGNED waits_end
    LOAD_ARGUMENTS
    mov WAIT_RESULT(%rsp), %rax
    xor %r11d, %r11d
1:  mov WAIT_PC(%rsp), %rcx
    add %rcx, %r11
    mov WAIT_RBX(%rsp), %rbx
    .cfi_register %rip, %rcx
    .irp register, r15, r14, r13, r12, rbp, rbx, r9, r8, r10, rdx, rsi, rdi, rax
    .cfi_restore %\register
    .endr
    MOVE_STACK WAIT_FLAGS
    popf
    .cfi_adjust_cfa_offset -8
    MOVE_STACK RED_ZONE+8
    notrack jmp *%r11
END hook_system_call

// A recorder has pushed the thread's next instruction beneath its red zone.
.macro DIVERSION name
FUNCTION \name, indirect=0
    .cfi_signal_frame
    .cfi_def_cfa_offset RED_ZONE+8
    .cfi_offset %rip, -RED_ZONE-8
    pushf
    .cfi_adjust_cfa_offset 8
.endm

.macro GO_ON name
    popf
    .cfi_adjust_cfa_offset -8
    ret $RED_ZONE
END \name
.endm

DIVERSION hook_errands
    .irp register, rax, rcx, rdx, rbx, rsi, rdi, r8, r9, r10, r11
    SAVE \register
    .endr
    cld
    CALL_ALIGNED detours_run_errands
    .irp register, r11, r10, r9, r8, rdi, rsi, rbx, rdx, rcx, rax
    RESTORE \register
    .endr
GO_ON hook_errands

// %rax bytes have been moved, by the system call whose number is in %r11.
DIVERSION hook_transfer
    SAVE rsi
    SAVE rdx
    SAVE rax
    add %rax, %rsi
    sub %rax, %rdx
    mov %r11, %rax
    syscall
    test %rax, %rax
    js 1f
    add %rax, (%rsp)
1:  RESTORE rax
    RESTORE rdx
    RESTORE rsi
GO_ON hook_transfer

    .section .note.GNU-stack, "", @progbits
