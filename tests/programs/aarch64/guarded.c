// Calls into a library with branch protection, at a place that is no landing pad.
#ifdef LIBRARY
__attribute__((visibility("hidden"))) void bare(void);
__asm__(".pushsection .text\n bare: ret\n .popsection");

void (*find_bare(void))(void)
{
    return bare;
}
#else
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>

void (*find_bare(void))(void);
static sigjmp_buf back;

static void on_fault(int number)
{
    siglongjmp(back, number);
}

int main(void)
{
    signal(SIGILL, on_fault);
    if (sigsetjmp(back, 1)) {
        puts("stopped");
        return 0;
    }
    find_bare()();
    puts("allowed");
    return 0;
}
#endif
