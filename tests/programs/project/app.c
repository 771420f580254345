// The program of a small project that every build system builds: it has a static C library and a
// shared C++ library.
#include <stdio.h>

long from_archive(long x);
long from_library(long x);

int main(void)
{
    long sum = 0;
    for (long i = 0; i < 5; i++)
        sum += from_archive(i) + from_library(i);
    printf("%ld\n", sum);
    return 0;
}
