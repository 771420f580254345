// about: the callbacks of a library that a function has jumped to are its callees, and its caller's next calls are not
// exit: 0
// stdout: a e 280
// path: main;order;compare >= 40
// path: main;compare = 0
// path: main;measure = 10
// path: main;seven = 10
// path: main;measure;seven = 0
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#define NOINLINE __attribute__((noinline))

const char *words[] = {"d", "b", "e", "a", "c"};
static volatile long rounds = 10, one = 1;

NOINLINE int compare(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

NOINLINE void order(void)
{
    qsort(words, 5, sizeof *words, compare);
}

NOINLINE size_t measure(const char *word)
{
    return strlen(word);
}

// Its last argument goes on the stack, beneath the return address that measure() left there.
NOINLINE long seven(long a, long b, long c, long d, long e, long f, long g)
{
    return 4 * (a + b + c + d + e + f + g);
}

int main(void)
{
    long sum = 0;
    for (int i = 0; i < rounds; i++) {
        order();
        long length = (long)measure(words[0]);
        sum += seven(length, one, one, one, one, one, one);
    }
    printf("%s %s %ld\n", words[0], words[4], sum);
    return 0;
}
