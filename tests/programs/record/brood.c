// Ten children each sleep 10 ms in job() and end there, one after another. Then it reads a line.
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

__attribute__((noipa)) void job(void)
{
    usleep(10000);
    _exit(0);
}

int main(void)
{
    for (int i = 0; i < 10; i++) {
        if (fork() == 0)
            job();
        wait(NULL);
    }
    puts("up");
    fflush(stdout);
    return getchar() == EOF;
}
