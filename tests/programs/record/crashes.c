// crashes WHO HOW [daemon]: one thread ends the process while another makes calls.
//
//   WHO   alone: there is no other thread    first: the first thread    second: a later one
//   HOW   fault, abort or _exit
//
// With `daemon`, all that happens in a child, after its parent has exited and a line has come.
#define _GNU_SOURCE
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static volatile long turns;
static const char *how;

__attribute__((noipa)) void turn(void)
{
    turns++;
}

__attribute__((noipa)) void *bystander(void *unused)
{
    pthread_setname_np(pthread_self(), "bystander");
    for (;; usleep(100))
        turn();
    return unused;
}

// The other thread is the last to make a call, so a guess by that would be wrong.
__attribute__((noipa)) void boom(int *nowhere, int alone)
{
    for (long seen = turns; !alone && turns < seen + 3;)
        usleep(100);
    if (strcmp(how, "abort") == 0)
        abort();
    if (strcmp(how, "_exit") == 0)
        _exit(0);
    *nowhere = 1;
}

__attribute__((noipa)) void *culprit(void *alone)
{
    pthread_setname_np(pthread_self(), "culprit");
    printf("%d\n", gettid());
    fflush(stdout);
    boom(NULL, alone != NULL);
    return NULL;
}

int main(int count, char **words)
{
    how = words[2];
    if (count > 3 && fork())
        return 0;
    if (count > 3) {
        turn();
        getchar();
    }
    pthread_t thread;
    if (strcmp(words[1], "alone") == 0)
        return culprit(words) != NULL;
    int first = strcmp(words[1], "first") == 0;
    pthread_create(&thread, NULL, first ? bystander : culprit, NULL);
    return (first ? culprit : bystander)(NULL) != NULL;
}
