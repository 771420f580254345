// about: the fibers' stacks lie in main's own frame, and main itself switches to them
// exit: 0
// stdout: steps 400
// path: fiber = 2
// path: fiber;step = 400
// path: main;between = 402
// path: main;step = 0
#include <stdio.h>
#include <ucontext.h>
#define NOINLINE __attribute__((noinline))

static volatile int sink, steps;
static ucontext_t home, fibers[2];

NOINLINE void step(void)
{
    steps++;
}
NOINLINE void between(void)
{
    sink++;
}

NOINLINE void fiber(int id)
{
    for (int i = 0; i < 200; i++) {
        step();
        swapcontext(&fibers[id], &home);
    }
    sink++;
}

int main(void)
{
    char stacks[2][32768];
    for (int id = 0; id < 2; id++) {
        getcontext(&fibers[id]);
        fibers[id].uc_stack = (stack_t){.ss_sp = stacks[id], .ss_size = sizeof stacks[id]};
        fibers[id].uc_link = &home;
        makecontext(&fibers[id], (void (*)(void))fiber, 1, id);
    }
    for (int turn = 0; turn < 402; turn++) {
        swapcontext(&home, &fibers[turn & 1]);
        between();
    }
    printf("steps %d\n", steps);
    return 0;
}
