// about: _Fork and a raw clone run no fork handlers, yet each child must take buffers of its own
// flags: -D_GNU_SOURCE
// exit: 0
// stdout: children 2
// calls: work = 25000
// path: main;split;work = 20000
// path: main;work = 5000
// path: main;split = 2
#include <signal.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>
#define NOINLINE __attribute__((noinline))

static volatile int sink;

NOINLINE void work(void)
{
    sink++;
}

NOINLINE int split(int raw)
{
    int status = -1;
    pid_t pid = raw ? syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0) : _Fork();
    for (int i = 0; i < 5000; i++)
        work();
    if (pid == 0)
        _exit(0);
    return waitpid(pid, &status, 0) == pid && status == 0;
}

int main(void)
{
    for (int i = 0; i < 5000; i++)
        work();
    int children = split(sink < 0);
    printf("children %d\n", children + split(sink > 0));
    return 0;
}
