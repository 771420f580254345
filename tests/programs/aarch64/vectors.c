// A handler that destroys every vector register, against a caller that keeps values in all of them.
#include <stdint.h>
#include <stdio.h>
#include <xray/xray_interface.h>

#define LOW "0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15"
#define VECTORS LOW ", 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31"

static int calls;

// Calls `function` with a pattern in each register, and returns how they differ afterwards.
long with_patterns(void (*function)(void));
void wreck(int32_t id, XRayEntryType type);
__asm__(".pushsection .text\n"
        ".macro KEEP how\n"
        "\\how d8, d9, [sp, #16]; \\how d10, d11, [sp, #32]\n"
        "\\how d12, d13, [sp, #48]; \\how d14, d15, [sp, #64]\n"
        ".endm\n"
        "with_patterns: str x30, [sp, #-80]!; KEEP stp\n"
        ".irp n, " VECTORS "\n mov x1, #\\n + 1; dup v\\n\\().2d, x1\n .endr\n"
        "blr x0; mov x0, #0\n"
        ".irp n, " VECTORS "\n .irp half, 0, 1\n"
        "mov x1, v\\n\\().d[\\half]; sub x1, x1, #\\n + 1; orr x0, x0, x1\n"
        ".endr\n .endr\n"
        "KEEP ldp; ldr x30, [sp], #80; ret\n"
        "wreck: sub sp, sp, #80; KEEP stp\n"
        ".irp n, " VECTORS "\n movi v\\n\\().2d, #0\n .endr\n"
        "KEEP ldp; add sp, sp, #80; ret\n"
        ".popsection");

FLUORO_XRAY_NEVER static void on_call(int32_t id, XRayEntryType type)
{
    calls++;
    wreck(id, type);
}

__attribute__((noinline)) void nothing(void)
{
    __asm__ volatile("");
}

FLUORO_XRAY_NEVER int main(void)
{
    __xray_set_handler(on_call);
    __xray_patch();
    long changed = with_patterns(nothing);
    printf("%d %ld\n", calls, changed);
    return 0;
}
