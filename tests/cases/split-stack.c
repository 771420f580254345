// about: with -fsplit-stack, a call made after the stack has grown onto a new segment keeps its callers
// flags: -fsplit-stack
// exit: 0
// stdout: sum 10
// calls: note = 10
// path: main;roomy = 10
// path: main;roomy;note = 10
// path: note = 0
#include <stdio.h>
static volatile int sum, rounds = 10;
__attribute__((noinline)) void note(int n)
{
    sum += n;
}
__attribute__((noinline)) void roomy(void)
{
    volatile char room[70000];
    room[rounds] = 1;
    note(room[rounds]);
    room[1] = 2;
}
int main(void)
{
    for (int i = 0; i < rounds; i++)
        roomy();
    printf("sum %d\n", sum);
    return 0;
}
