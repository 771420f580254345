// about: a fiber is resumed by one thread after another, and keeps its callers
// flags: -pthread
// exit: 0
// stdout: steps 50
// calls: fiber = 1
// path: fiber;inner;step = 50
// path: carrier;resume;after = 51
#include <pthread.h>
#include <stdio.h>
#include <ucontext.h>
#define NOINLINE __attribute__((noinline))

static volatile int sink, steps;
static ucontext_t home, context;
static char stack[65536];

NOINLINE void step(void)
{
    steps++;
}
NOINLINE void after(void)
{
    sink++;
}

NOINLINE void inner(void)
{
    for (int i = 0; i < 50; i++) {
        step();
        swapcontext(&context, &home);
    }
    sink += 2;
}

NOINLINE void fiber(void)
{
    inner(), sink += 3;
}

NOINLINE void resume(void)
{
    swapcontext(&home, &context);
    after();
    sink += 4;
}

NOINLINE void *carrier(void *arg)
{
    return resume(), arg;
}

int main(void)
{
    getcontext(&context);
    context.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack};
    context.uc_link = &home;
    makecontext(&context, fiber, 0);
    for (int i = 0; i < 51; i++) {
        pthread_t thread;
        if (pthread_create(&thread, NULL, carrier, NULL))
            return 1;
        pthread_join(thread, NULL);
    }
    printf("steps %d\n", steps);
    return 0;
}
