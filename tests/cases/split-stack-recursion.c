// about: with -fsplit-stack, recursion crosses many segments, and a tail call leaves a moved body
// flags: -fsplit-stack
// exit: 0
// stdout: sum 1206
// calls: descend = 603
// calls: note = 603
// path: main;descend;note = 3
// path: main;descend;descend;descend;note = 3
// path: main;roomy;last = 3
// path: main;after = 3
#include <stdio.h>
#define NOINLINE __attribute__((noinline))

static volatile int sum, rounds = 3, levels = 200;

NOINLINE void note(int n)
{
    sum += n;
}
NOINLINE void last(void)
{
    sum += 200;
}
NOINLINE void after(void)
{
    sum++;
}

NOINLINE void descend(int level)
{
    volatile char room[9000];
    room[level] = 1;
    if (level)
        descend(level - 1);
    note(room[level]);
    room[0] = 0;
}

NOINLINE void roomy(void)
{
    volatile char room[300000];
    room[rounds] = 1;
    last();
}

int main(void)
{
    for (int i = 0; i < rounds; i++) {
        descend(levels);
        roomy();
        after();
    }
    printf("sum %d\n", sum);
    return 0;
}
