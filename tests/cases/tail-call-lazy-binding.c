// about: tail calls through the lazy binder, to a traced library and to libc, from one indirect call site
// library: liblazy.so
// link: -L. -llazy -Wl,-rpath,. -Wl,-z,lazy
// exit: 0
// stdout: sum 30
// path: main;to_library;library_answer = 3
// path: main;to_libc = 3
// path: main;plain = 3
// path: main;library_answer = 0
#include <stdio.h>
#include <stdlib.h>
#define NOINLINE __attribute__((noinline))

long library_answer(void);

#ifdef LIBRARY
volatile long answer = 7;
NOINLINE long library_answer(void)
{
    return answer;
}
#else
static const char *volatile digits = "2";
static volatile long one = 1;

NOINLINE long to_library(void)
{
    return library_answer();
}
NOINLINE long to_libc(void)
{
    return strtol(digits, NULL, 10);
}
NOINLINE long plain(void)
{
    return one;
}

static long (*volatile steps[])(void) = {to_library, to_libc, plain};
static volatile int count = 9;

int main(void)
{
    long sum = 0;
    for (int i = 0; i < count; i++)
        sum += steps[i % 3]();
    printf("sum %ld\n", sum);
    return 0;
}
#endif
