// prctl() and syscall(), through which programs and libseccomp install seccomp filters. The runtime
// has no other way to learn of a filter before it breaks it.
//
// Both are weak, so the program's own definitions win, and both pass every call on to the next
// definition: libc's, or that of whoever else wraps it. In a static program there is none, and they
// make the call themselves. Like libc's, they read all the arguments that a call might have.
#include <dlfcn.h>
#include <errno.h>
#include <stdarg.h>
#include <sys/auxv.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "runtime/engine/confinement.h"
#include "runtime/os/sys.h"

#pragma weak dlsym

// Time in here is the program's, so it lies outside the section that counts as overhead.
#define PROGRAMS_CODE __attribute__((section(".text.wrappers")))

enum { LARGEST_ERRNO = 4095 };

PROGRAMS_CODE static long own_syscall(long number, long a, long b, long c, long d, long e, long f)
{
#ifdef __x86_64__
    register long r10 __asm__("r10") = d, r8 __asm__("r8") = e, r9 __asm__("r9") = f;
    long result = number;
    __asm__ volatile("syscall"
                     : "+a"(result)
                     : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9)
                     : "rcx", "r11", "memory");
#else
    register long x8 __asm__("x8") = number, x0 __asm__("x0") = a, x1 __asm__("x1") = b,
                     x2 __asm__("x2") = c, x3 __asm__("x3") = d, x4 __asm__("x4") = e,
                     x5 __asm__("x5") = f;
    __asm__ volatile("svc #0"
                     : "+r"(x0)
                     : "r"(x8), "r"(x1), "r"(x2), "r"(x3), "r"(x4), "r"(x5)
                     : "memory");
    long result = x0;
#endif
    if (result >= 0 || result < -LARGEST_ERRNO)
        return result;
    errno = (int)-result;
    return -1;
}

// Not static: the assembly below names it.
__attribute__((used)) long (*next_syscall)(long, ...) = (long (*)(long, ...))(void *)own_syscall;
static int (*next_prctl)(int, ...);

static void find_next(void)
{
    if (!dlsym || !getauxval(AT_BASE))
        return;
    int saved_errno = errno;
    next_syscall = (long (*)(long, ...))dlsym(RTLD_NEXT, "syscall") ?: next_syscall;
    next_prctl = (int (*)(int, ...))dlsym(RTLD_NEXT, "prctl");
    errno = saved_errno;
}

__attribute__((section(".init_array.00000"), used)) static void (*const at_start)(void) = find_next;

PROGRAMS_CODE static long pass_syscall(long number, const long a[6])
{
    return next_syscall(number, a[0], a[1], a[2], a[3], a[4], a[5]);
}

PROGRAMS_CODE static long pass_prctl(long number, const long a[6])
{
    return next_prctl ? next_prctl((int)a[0], a[1], a[2], a[3], a[4]) : pass_syscall(number, a);
}

PROGRAMS_CODE EXPORT __attribute__((weak)) int prctl(int option, ...)
{
    long arguments[6] = {option};
    va_list list;
    va_start(list, option);
    for (size_t i = 1; i < 5; i++)
        arguments[i] = va_arg(list, long);
    va_end(list);
    return (int)confinement_call(SYS_prctl, arguments, pass_prctl);
}

PROGRAMS_CODE __attribute__((used)) long confining_syscall(long number, long a, long b, long c,
                                                           long d, long e, long f);
long confining_syscall(long number, long a, long b, long c, long d, long e, long f)
{
    return confinement_call(number, (const long[6]){a, b, c, d, e, f}, pass_syscall);
}

// In assembly, since other calls must leave no frame of ours: clone and vfork return on another
// stack, or twice, and a futex's caller should be what a profile shows.
#define QUOTED(number) #number
#define NUMBER(name) QUOTED(name)
#ifdef __x86_64__
#define DISPATCH                                                                           \
    "endbr64\n"                                                                            \
    "cmp $" NUMBER(SYS_prctl) ", %edi\nje confining_syscall\n"                             \
                              "cmp $" NUMBER(SYS_seccomp) ", %edi\nje confining_syscall\n" \
                                                          "jmp *next_syscall(%rip)\n"
#else
#define DISPATCH                                                                             \
    "hint #34\n" /* bti c */                                                                 \
    "cmp w0, #" NUMBER(SYS_prctl) "\nb.eq confining_syscall\n"                               \
                                  "cmp w0, #" NUMBER(                                        \
                                      SYS_seccomp) "\nb.eq confining_syscall\n"              \
                                                   "adrp x16, next_syscall\nldr x16, [x16, " \
                                                   ":lo12:next_syscall]\nbr x16\n"
#endif
__asm__(".pushsection .text.wrappers, \"ax\", %progbits\n.balign 16\n"
        ".weak syscall\n.type syscall, %function\nsyscall:\n.cfi_startproc\n" DISPATCH
        ".cfi_endproc\n.size syscall, . - syscall\n.popsection");
