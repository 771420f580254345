// about: coroutines that take turns on one stack, which is copied out and in at each switch (as greenlet and libco do)
// exit: 0
// stdout: red 10 blue 10
// calls: red_work = 10
// calls: blue_work = 10
// path: red;red_wait;red_work = 10
// path: blue;blue_wait;blue_work = 10
#include <stdio.h>
#include <string.h>
#include <ucontext.h>
#define NOINLINE __attribute__((noinline))
enum { SIZE = 65536 };
static char stack[SIZE], saved[2][SIZE];
static ucontext_t home, task[2];
static volatile int reds, blues, sink, rounds = 10;
NOINLINE void red_work(void)
{
    reds++;
}
NOINLINE void blue_work(void)
{
    blues++;
}
NOINLINE void red_wait(void)
{
    swapcontext(&task[0], &home);
    red_work();
    sink++;
}
NOINLINE void blue_wait(void)
{
    swapcontext(&task[1], &home);
    blue_work();
    sink++;
}
NOINLINE void red(void)
{
    for (int i = 0; i < rounds; i++)
        red_wait();
    sink++;
}
NOINLINE void blue(void)
{
    for (int i = 0; i < rounds; i++)
        blue_wait();
    sink++;
}
NOINLINE void resume(int which, int first)
{
    if (first) {
        getcontext(&task[which]);
        task[which].uc_stack = (stack_t){.ss_sp = stack, .ss_size = SIZE};
        task[which].uc_link = &home;
        makecontext(&task[which], which ? blue : red, 0);
    } else {
        memcpy(stack, saved[which], SIZE);
    }
    swapcontext(&home, &task[which]);
    memcpy(saved[which], stack, SIZE);
    sink++;
}
int main(void)
{
    for (int i = 0; i <= rounds; i++)
        resume(0, i == 0), resume(1, i == 0);
    printf("red %d blue %d\n", reds, blues);
    return 0;
}
