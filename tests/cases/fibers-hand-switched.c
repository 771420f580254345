// about: 200 fibers on adjacent stacks are switched by hand, directly to each other, and call through a large frame
// exit: 0
// stdout: steps 10000
// path: fiber = 200
// path: fiber;roomy;step = 10000
// path: fiber;yield = 10000
// path: main;finish = 1
#include <stdio.h>
#define NOINLINE __attribute__((noinline))

enum { FIBERS = 200, WORDS = 4096 };

void hand_over(void **save, void *next);
#ifdef __aarch64__
enum { SAVED_WORDS = 12, RETURN_WORD = 11 };
__asm__(".pushsection .text\n"
        "hand_over: stp x29, x30, [sp, #-16]!\n"
        "stp x19, x20, [sp, #-16]!; stp x21, x22, [sp, #-16]!; stp x23, x24, [sp, #-16]!\n"
        "stp x25, x26, [sp, #-16]!; stp x27, x28, [sp, #-16]!\n"
        "mov x2, sp; str x2, [x0]; mov sp, x1\n"
        "ldp x27, x28, [sp], #16; ldp x25, x26, [sp], #16\n"
        "ldp x23, x24, [sp], #16; ldp x21, x22, [sp], #16; ldp x19, x20, [sp], #16\n"
        "ldp x29, x30, [sp], #16; ret\n"
        ".popsection");
#else
enum { SAVED_WORDS = 8, RETURN_WORD = 6 };
__asm__(".pushsection .text\n"
        "hand_over:\n"
        ".irp r, rbx, rbp, r12, r13, r14, r15\n push %\\r\n .endr\n"
        "mov %rsp, (%rdi); mov %rsi, %rsp\n"
        ".irp r, r15, r14, r13, r12, rbp, rbx\n pop %\\r\n .endr\n"
        "ret\n"
        ".popsection");
#endif

static _Alignas(16) void *stacks[FIBERS][WORDS];
static void *saved[FIBERS], *home;
static volatile int sink, steps, running;

NOINLINE void step(void)
{
    steps++;
}
NOINLINE void finish(void)
{
    printf("steps %d\n", steps), sink++;
}

NOINLINE void roomy(void)
{
    volatile char room[12000];
    room[sink & 1] = 1;
    step();
    sink += room[sink & 1] & 2;
}

NOINLINE void yield(void)
{
    int self = running;
    running = (self + 1) % FIBERS;
    hand_over(&saved[self], steps == 50 * FIBERS ? home : saved[running]);
    sink += 2;
}

NOINLINE void fiber(void)
{
    for (;;) {
        roomy();
        yield();
    }
}

int main(void)
{
    for (int i = 0; i < FIBERS; i++) {
        stacks[i][WORDS - SAVED_WORDS + RETURN_WORD] = (void *)fiber;
        saved[i] = &stacks[i][WORDS - SAVED_WORDS];
    }
    hand_over(&home, saved[0]);
    finish();
    return 0;
}
