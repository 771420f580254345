// churn ROUNDS ENDING: a known number of calls, spread over time, threads and processes.
//
// Each round starts two threads and a child, and each of those calls `step` STEPS times. Every
// other child dies of SIGKILL. ENDING is `exit` or `kill`, for the program's own end.
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { STEPS = 3000 };

static volatile unsigned sink;

__attribute__((noinline)) void leaf(void)
{
    sink++;
}

__attribute__((noinline)) void step(void)
{
    leaf();
    leaf();
    sink++;
}

__attribute__((noinline)) void *work(void *unused)
{
    for (int i = 0; i < STEPS; i++) {
        step();
        if (i % 1000 == 0)
            usleep(1000);
    }
    return unused;
}

__attribute__((noinline)) void one_round(int number)
{
    pthread_t threads[2];
    for (int i = 0; i < 2; i++)
        pthread_create(&threads[i], NULL, work, NULL);
    pid_t child = fork();
    if (!child) {
        work(NULL);
        if (number % 2)
            raise(SIGKILL);
        _exit(0);
    }
    for (int i = 0; i < 2; i++)
        pthread_join(threads[i], NULL);
    waitpid(child, NULL, 0);
    sink++;
}

int main(int argc, char **argv)
{
    for (int round = 0; argc == 3 && round < strtol(argv[1], NULL, 10); round++)
        one_round(round);
    if (argc == 3 && strcmp(argv[2], "kill") == 0)
        raise(SIGKILL);
    return 0;
}
