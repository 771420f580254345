// about: a function that begins with a loop is counted once for each call, and not for each turn
// flags: -g1
// exit: 0
// stdout: root 49 steps 1110 mixed 20 last 1
// calls: drain = 10
// calls: find_root = 10
// calls: last_node = 10
// calls: collatz = 10
// calls: long_turns = 10
// calls: drain_then = 10
// calls: after = 10
// path: main;drain_then;after = 10
#include <stdio.h>

#define NOINLINE __attribute__((noinline))
#define EIGHT(x) x x x x x x x x

struct node {
    struct node *next;
} chain[50];
int parents[50];
volatile long left, value, steps, mixed, rounds = 10;
volatile double real;

NOINLINE void drain(void)
{
    while (--left > 0) {
    }
}

NOINLINE struct node *last_node(struct node *node)
{
    while (node->next)
        node = node->next;
    return node;
}

NOINLINE int find_root(const int *up, int x)
{
    while (up[x] != x)
        x = up[x];
    return x;
}

// Two jumps lead back.
NOINLINE void collatz(void)
{
    do {
        steps++;
        if (value & 1)
            value = 3 * value + 1;
        else
            value = value >> 1;
    } while (value != 1);
}

// The jump back is too far for eight bits.
NOINLINE void long_turns(void)
{
    do {
        EIGHT(real = real + real; mixed = mixed ^ 0x12345;)
    } while (--left > 0);
}

NOINLINE void after(void)
{
    mixed += 2;
}

NOINLINE void drain_then(void)
{
    while (--left > 0) {
    }
    after();
}

int main(void)
{
    int root = 0, last = 0;
    for (int i = 0; i < 50; i++) {
        parents[i] = i < 49 ? i + 1 : i;
        chain[i].next = i < 49 ? chain + i + 1 : NULL;
    }
    for (int i = 0; i < rounds; i++) {
        left = 50, drain();
        last = last_node(chain + left) == chain + 49;
        root = find_root(parents, (int)left);
        value = 27, collatz();
        left = 5, long_turns();
        left = 5, drain_then();
    }
    printf("root %d steps %ld mixed %ld last %d\n", root, steps, mixed, last);
    return 0;
}
