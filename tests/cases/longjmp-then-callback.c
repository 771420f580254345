// about: after a longjmp the next event lies deeper than the abandoned frames, under a large argument or in a callback from libc
// exit: 0
// stdout: recovered 600
// path: main;catcher;recover = 600
// path: main;catcher;compare = 600
// path: main;catcher;outer;inner = 1200
#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>
#define NOINLINE __attribute__((noinline))

static volatile int sink, recovered, armed = 1;
static jmp_buf landing;
struct block {
    long words[64];
} zeros;

NOINLINE void inner(void)
{
    if (armed)
        longjmp(landing, 1);
}

NOINLINE void outer(void)
{
    inner(), sink++;
}
NOINLINE void recover(struct block block)
{
    recovered += 1 + block.words[sink & 63];
}
NOINLINE int compare(const void *a, const void *b)
{
    return sink += 2, *(int *)a - *(int *)b;
}

NOINLINE void catcher(void)
{
    int pair[2] = {2, 1};
    if (setjmp(landing) == 0)
        outer();
    qsort(pair, 2, sizeof *pair, compare);
    if (setjmp(landing) == 0)
        outer();
    recover(zeros);
    sink += 3;
}

int main(void)
{
    for (int i = 0; i < 600; i++)
        catcher();
    printf("recovered %d\n", recovered);
    return 0;
}
