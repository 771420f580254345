// Calls a traced function in streaming mode, with a pattern in every vector. A thread's first probe
// makes system calls; the second call also runs a handler, which needs the ordinary mode.
#include <stdint.h>
#include <stdio.h>
#include <xray/xray_interface.h>

#define LOW "0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15"
#define VECTORS LOW ", 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31"

static int calls;

// Returns 0 if the mode, the vectors and a predicate are as they were before `function`.
long streaming(void (*function)(void));
__asm__(".pushsection .text\n .arch armv8-a+sve+sme\n"
        ".macro KEEP how\n"
        "\\how d8, d9, [sp, #16]; \\how d10, d11, [sp, #32]\n"
        "\\how d12, d13, [sp, #48]; \\how d14, d15, [sp, #64]\n"
        ".endm\n"
        "streaming: str x30, [sp, #-80]!; KEEP stp; smstart sm; ptrue p0.d\n"
        ".irp n, " VECTORS "\n mov z\\n\\().d, #\\n + 1\n .endr\n"
        "blr x0; mrs x0, svcr; eor x0, x0, #1; cbnz x0, 1f\n"
        ".irp n, " VECTORS "\n"
        "lastb x1, p0, z\\n\\().d; sub x1, x1, #\\n + 1; orr x0, x0, x1\n"
        ".endr\n"
        "cntp x1, p0, p0.d; decd x1; orr x0, x0, x1; smstop sm\n"
        "1: KEEP ldp; ldr x30, [sp], #80; ret\n"
        ".popsection");

FLUORO_XRAY_NEVER static void on_call(int32_t id, XRayEntryType type)
{
    (void)id;
    (void)type;
    __asm__ volatile("movi v0.2d, #0" ::: "v0"); // not allowed in streaming mode
    calls++;
}

__attribute__((noinline)) void nothing(void)
{
    __asm__ volatile("");
}

FLUORO_XRAY_NEVER int main(void)
{
    long first = streaming(nothing);
    __xray_set_handler(on_call);
    __xray_patch();
    long second = streaming(nothing);
    printf("%ld %ld %d\n", first, second, calls);
    return 0;
}
