// Takes a signal after every instruction of two calls, and unwinds from each of them.
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <unwind.h>

#define SEPARATE __attribute__((noinline))

static volatile int value, steps, lost;
int main(void);

SEPARATE static int inner(void)
{
    return value++;
}

// It calls at once, so its detour is a call.
SEPARATE static int outer(void)
{
    return inner() + 1;
}

SEPARATE static int tail(void)
{
    return value ? inner() : 0;
}

static _Unwind_Reason_Code look(struct _Unwind_Context *context, void *found)
{
    *(int *)found |= _Unwind_GetRegionStart(context) == (uintptr_t)main;
    return _URC_NO_REASON;
}

static void on_step(int number)
{
    int found = 0;
    _Unwind_Backtrace(look, &found);
    steps += number == SIGTRAP;
    lost += !found;
}

int main(void)
{
    // The first calls set things up with signals blocked, which a trap would not survive.
    on_step(0);
    value = outer() + tail();
    signal(SIGTRAP, on_step);
    __asm__ volatile("pushf; orl $0x100, (%%rsp); popf" ::: "memory", "cc");
    value = outer() + tail();
    __asm__ volatile("pushf; andl $~0x100, (%%rsp); popf" ::: "memory", "cc");
    if (lost || steps < 10)
        printf("%d of %d did not reach main\n", lost, steps);
    else
        puts("all unwound");
}
