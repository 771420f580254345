// Shows what a program can see of its signals and its parent.
//
//   signals N   counts signal N until a line comes on stdin, and prints the count
//   leader N    the same, in a process group of its own
//   orphan      ends; its child prints its own id and its new parent, and waits for a line
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static volatile sig_atomic_t count;

static void on_signal(int number)
{
    count += number > 0;
    (void)!write(STDOUT_FILENO, "got\n", 4);
}

__attribute__((noinline)) int introduce(void)
{
    printf("%d %d\n", getpid(), getppid());
    return getchar() == EOF;
}

int main(int argc, char **argv)
{
    setvbuf(stdout, NULL, _IOLBF, 0);
    if (argc == 2) {
        pid_t parent = getpid();
        if (fork())
            return 0;
        while (getppid() == parent)
            usleep(1000);
        return introduce();
    }
    if (strcmp(argv[1], "leader") == 0)
        setpgid(0, 0);
    signal((int)strtol(argv[2], NULL, 10), on_signal);
    puts("up");
    getchar();
    printf("%d\n", count);
    return 0;
}
