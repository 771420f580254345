// A handler that destroys what it may, against functions that keep values everywhere.
#include <errno.h>
#include <immintrin.h>
#include <stdint.h>
#include <stdio.h>
#include <xray/xray_interface.h>

#define TRACED FLUORO_XRAY_ALWAYS __attribute__((noinline, target("avx")))

static int calls, events, misaligned;

FLUORO_XRAY_NEVER static void wreck(void)
{
    misaligned += (uintptr_t)__builtin_frame_address(0) % 16 != 0;
    errno = EDOM;
    __asm__ volatile("vzeroall; .rept 8; fld1; .endr; .rept 8; fstp %%st; .endr" ::: "memory");
    if (__builtin_cpu_supports("avx512bw"))
        __asm__ volatile("vpxord %zmm20, %zmm20, %zmm20; kxorq %k3, %k3, %k3");
}

FLUORO_XRAY_NEVER static void on_call(int32_t id, XRayEntryType type)
{
    calls++;
    wreck();
}

FLUORO_XRAY_NEVER static void on_custom(void *data, size_t size)
{
    events++;
    wreck();
}

TRACED __m256d twice(__m256d vector)
{
    return vector + vector;
}

TRACED long double half(long double value)
{
    return value / 2;
}

// One argument is in its register already, so the sled makes an odd number of pushes.
TRACED double across_event(const char *text, double value, long unused, size_t size)
{
    register double high __asm__("xmm12") = value;
    __asm__ volatile("" : "+x"(high));
    __xray_customevent(text, size);
    __asm__ volatile("" : "+x"(high));
    return high;
}

// The compiler leaves these two registers alone, since it is not building for AVX-512.
TRACED long across_event_in_avx512(long value)
{
    long mask = value, vector = value;
    int able = __builtin_cpu_supports("avx512bw");
    if (able)
        __asm__ volatile("vzeroupper; kmovq %0, %%k3; vmovq %0, %%xmm20" ::"r"(value));
    __xray_customevent("x", 1);
    if (able)
        __asm__ volatile("kmovq %%k3, %0; vmovq %%xmm20, %1" : "=r"(mask), "=r"(vector));
    return mask + vector;
}

TRACED void nothing(void)
{
    __asm__ volatile("");
}

// As a caller may that knows what its callee leaves alone.
FLUORO_XRAY_NEVER static long across_call(long value)
{
    long mask = value, vector = value, low = value;
    int able = __builtin_cpu_supports("avx512bw");
    if (able)
        __asm__ volatile("vzeroupper; kmovq %0, %%k3; vmovq %0, %%xmm20" ::"r"(value));
    __asm__ volatile("vmovq %0, %%xmm15" ::"r"(value));
    nothing();
    __asm__ volatile("vmovq %%xmm15, %0" : "=r"(low));
    if (able)
        __asm__ volatile("kmovq %%k3, %0; vmovq %%xmm20, %1" : "=r"(mask), "=r"(vector));
    return mask + vector + low;
}

TRACED int check(void)
{
    volatile double one = 1;
    errno = ENOTTY;
    __m256d vector = twice((__m256d){one, 2 * one, 3 * one, 4 * one});
    long double x87 = half(one * 5);
    double high = across_event("x", one * 6, 0, (size_t)one);
    return printf("%g %g %Lg %g %d ", vector[0], vector[3], x87, high, errno == ENOTTY);
}

FLUORO_XRAY_NEVER int main(void)
{
    __xray_set_handler(on_call);
    __xray_set_customevent_handler(on_custom);
    __xray_patch();
    check();
    printf("%ld %ld ", across_event_in_avx512(21), across_call(5));
    printf("%d %d %d\n", calls, events, misaligned);
    return 0;
}
