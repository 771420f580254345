// about: a timer's handler, which mostly lands inside the tracer's own code, calls exit
// exit: 3
// stdout: farewell
// calls: on_tick = 1
// calls: farewell = 1
// calls: leaf >= 1
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/time.h>
#define NOINLINE __attribute__((noinline))

static volatile int sink;

NOINLINE void leaf(void)
{
    sink = 1;
}
NOINLINE void farewell(void)
{
    puts("farewell"), sink++;
}
NOINLINE void on_tick(int number)
{
    exit(number == SIGALRM ? 3 : 1);
}

int main(void)
{
    atexit(farewell);
    signal(SIGALRM, on_tick);
    leaf();
    setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = 3000}, NULL);
    while (sink)
        leaf();
    return 0;
}
