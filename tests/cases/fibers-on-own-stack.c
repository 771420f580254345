// about: coroutines that run on the thread's own stack, whose slice is copied at each switch (as greenlet does)
// flags: -U_FORTIFY_SOURCE
// exit: 0
// stdout: red 300 blue 300
// path: main;resume;red;red_step;red_work = 300
// path: main;resume;blue;blue_step;blue_work = 300
// path: main;resume;red;red_step;yield = 300
// path: main;resume;blue;blue_step;yield = 300
// path: main;between = 301
#include <setjmp.h>
#include <stdio.h>
#include <string.h>
#define NOINLINE __attribute__((noinline))

enum { SLICE = 2048, ROUNDS = 300 };

static struct task {
    jmp_buf place;
    char slice[SLICE];
    int started;
} tasks[2], *running;
static jmp_buf home;
static char *top;
static volatile int reds, blues, sink;

NOINLINE void red_work(void)
{
    reds++;
}
NOINLINE void blue_work(void)
{
    blues++;
}
NOINLINE void between(void)
{
    sink++;
}

// Byte by byte, and with no call, since the stack is in pieces meanwhile.
#define COPY(to, from)              \
    for (int i = 0; i < SLICE; i++) \
    ((volatile char *)(to))[i] = ((volatile char *)(from))[i]

NOINLINE void yield(void)
{
    if (!_setjmp(running->place)) {
        COPY(running->slice, top - SLICE);
        _longjmp(home, 1);
    }
}

NOINLINE void red_step(void)
{
    yield(), red_work(), sink++;
}
NOINLINE void blue_step(void)
{
    yield(), blue_work(), sink++;
}

NOINLINE void red(void)
{
    while (reds < ROUNDS)
        red_step();
    _longjmp(home, 1);
}
NOINLINE void blue(void)
{
    while (blues < ROUNDS)
        blue_step();
    _longjmp(home, 1);
}

static void (*volatile bodies[])(void) = {red, blue};

NOINLINE void resume(int which)
{
    running = &tasks[which];
    if (_setjmp(home))
        return;
#ifdef __aarch64__
    __asm__ volatile("mov %0, sp" : "=r"(top));
#else
    __asm__ volatile("mov %%rsp, %0" : "=r"(top));
#endif
    if (!running->started++)
        bodies[running - tasks]();
    // The call of _longjmp has to stay clear of the slice.
    volatile char *beneath = __builtin_alloca(2 * SLICE + (sink & 1));
    *beneath = 0;
    COPY(top - SLICE, running->slice);
    _longjmp(running->place, 1);
}

int main(void)
{
    for (int i = 0; i <= ROUNDS; i++)
        resume(0), resume(1), between();
    printf("red %d blue %d\n", reds, blues);
    return 0;
}
