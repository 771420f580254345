// about: a daemon forks twice, closes every descriptor and works after the program has ended
// flags: -D_GNU_SOURCE
// exit: 0
// calls: main = 1
// path: main;serve = 1
// path: main;serve;work = 30000
#include <unistd.h>
#define NOINLINE __attribute__((noinline))

static volatile int sink;

NOINLINE void work(void)
{
    sink++;
}

NOINLINE void serve(void)
{
    for (int i = 0; i < 30000; i++)
        work();
    sink++;
}

int main(void)
{
    if (fork())
        return 0;
    setsid();
    if (fork())
        _exit(0);
    closefrom(0);
    sink = chdir("/");
    usleep(400000);
    serve();
    return 0;
}
