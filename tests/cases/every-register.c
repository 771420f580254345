// about: every general register survives entry, exit and tail sleds, on the first call and on later ones
// exit: 0
// stdout: changed 0
// calls: nothing = 60000
// calls: jumps = 30000
// path: main;attempt;jumps;nothing = 30000
#include <stdio.h>

__attribute__((noinline)) void nothing(void)
{
    __asm__ volatile("");
}
__attribute__((noinline)) void jumps(void)
{
    nothing();
}

// Calls `function` with a pattern in each scratch register, and returns how they differ afterwards.
long with_patterns(void (*function)(void));
#ifdef __aarch64__
#define SCRATCH "0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18"
__asm__(".pushsection .text\n"
        "with_patterns: stp x19, x30, [sp, #-16]!; mov x19, x0\n"
        ".irp n, " SCRATCH "\n mov x\\n, #\\n + 1\n .endr\n"
        "blr x19\n"
        ".irp n, " SCRATCH "\n sub x\\n, x\\n, #\\n + 1; orr x0, x0, x\\n\n .endr\n"
        "ldp x19, x30, [sp], #16; ret\n"
        ".popsection");
#else
__asm__(".pushsection .text\n"
        "with_patterns: push %rbx; mov %rdi, %rbx\n"
        ".set n, 1\n"
        ".irp r, rax, rcx, rdx, rsi, rdi, r8, r9, r10, r11\n mov $n, %\\r; .set n, n + 1\n .endr\n"
        "call *%rbx\n"
        ".set n, 1\n"
        ".irp r, rax, rcx, rdx, rsi, rdi, r8, r9, r10, r11\n xor $n, %\\r; or %\\r, %rax; .set n, "
        "n + 1\n .endr\n"
        "pop %rbx; ret\n"
        ".popsection");
#endif

static volatile long changed;

__attribute__((noinline)) void attempt(void)
{
    changed |= with_patterns(nothing);
    changed |= with_patterns(jumps);
}

int main(void)
{
    for (int i = 0; i < 30000; i++)
        attempt();
    printf("changed %ld\n", changed);
    return 0;
}
