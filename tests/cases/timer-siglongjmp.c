// about: a timer's handler leaves by siglongjmp, mostly from inside the tracer's own code, 2,000 times
// exit: 0
// stdout: escapes 2000
// calls: on_tick = 2000
// path: main;attempt = 2000
// path: main;attempt;recover = 2000
// path: main;finish = 1
// path: main;attempt;spin;recover = 0
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <sys/time.h>
#define NOINLINE __attribute__((noinline))

static volatile int sink, escapes;
static sigjmp_buf landing;

NOINLINE void on_tick(int number)
{
    siglongjmp(landing, number);
}
NOINLINE void leaf(void)
{
    sink++;
}
NOINLINE void recover(void)
{
    escapes++;
}
NOINLINE void finish(void)
{
    printf("escapes %d\n", escapes), sink++;
}

NOINLINE void spin(void)
{
    setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = 40}, NULL);
    while (escapes >= 0)
        leaf();
}

NOINLINE void attempt(void)
{
    if (sigsetjmp(landing, 1) == 0)
        spin();
    recover();
    sink += 2;
}

int main(void)
{
    signal(SIGALRM, on_tick);
    for (int i = 0; i < 2000; i++)
        attempt();
    finish();
    return 0;
}
