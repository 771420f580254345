// about: the stack overflows, perhaps inside the tracer's own code, and a handler on the alternate stack jumps back, 20 times
// flags: -pthread
// exit: 0
// stdout: overflows 20
// calls: on_fault = 20
// path: worker;attempt;recover = 20
// path: worker;attempt;recurse = 20
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#define NOINLINE __attribute__((noinline))

static volatile int sink, overflows, keep_going = 1;
static sigjmp_buf landing;
static char alternate[65536];

NOINLINE void on_fault(int number)
{
    siglongjmp(landing, number);
}
NOINLINE void recover(void)
{
    overflows++;
}

NOINLINE void recurse(void)
{
    if (keep_going)
        recurse();
    sink++;
}

NOINLINE void attempt(void)
{
    if (sigsetjmp(landing, 1) == 0)
        recurse();
    recover();
    sink += 2;
}

NOINLINE void *worker(void *arg)
{
    sigaltstack(&(stack_t){.ss_sp = alternate, .ss_size = sizeof alternate}, NULL);
    for (int i = 0; i < 20; i++)
        attempt();
    return arg;
}

int main(void)
{
    pthread_t thread;
    pthread_attr_t attr;
    sigaction(SIGSEGV, &(struct sigaction){.sa_handler = on_fault, .sa_flags = SA_ONSTACK}, NULL);
    pthread_attr_init(&attr);
    pthread_attr_setstacksize(&attr, 256 << 10);
    if (pthread_create(&thread, &attr, worker, NULL))
        return 1;
    pthread_join(thread, NULL);
    printf("overflows %d\n", overflows);
    return 0;
}
