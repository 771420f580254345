// The C side of trampolines.S and fast_paths.S.
#include "runtime/arch/arch.h"

#include <cpuid.h>
#include <ucontext.h>

#include "format/sled.h"
#include "runtime/arch/offsets.h"
#include "runtime/engine/thread.h"
#include "runtime/engine/trie.h"

#ifdef __APX_F__
#error "The trampolines do not save r16 to r31, so the runtime must be built without APX"
#endif

_Static_assert(offsetof(struct registers, sled) == 128 && MARGIN == LANDING_MARGIN,
               "trampolines.S");

#pragma GCC visibility push(hidden)
void landing_block(void);
void slow_entry(void), slow_exit(void), slow_tail(void), slow_custom(void), slow_typed(void);
void counter_missed(void);
void count_entry(void), count_exit(void), profile_entry(void), profile_exit(void);
void events_entry(void), events_exit(void), erasing_entry(void), erasing_exit(void);
void count_tail(void), profile_tail(void), events_tail(void);
void logging_entry(void), logging_exit(void), logging_tail(void);
void direct_entry(void), direct_exit(void), direct_tail(void);
void save_and_call(void (*function)(void *), void *argument, uint64_t components, size_t size);
bool move_and_call(void (*function)(void *), void *argument);
uint64_t enabled_components(void);
#pragma GCC visibility pop

struct arch_targets landing_targets = {slow_entry, slow_exit, slow_tail,     slow_custom,
                                       slow_typed, slow_tail, counter_missed};

enum {
    COMPONENT_APX = 1 << 19,                 // r16 to r31
    SAVED_COMPONENTS = 0xe7 | COMPONENT_APX, // with x87, SSE, AVX and the three of AVX-512
    LEGACY_AREA = 576,
    COMPONENT_AVX = 4,
    COMPONENT_MASKS = 0x20,
    XSAVE_LEAF = 0xd,
};

static uintptr_t fiber_return;

static void never_run(void)
{
}

// musl has no such function.
#pragma weak makecontext

void arch_start(void)
{
    if (!makecontext)
        return;
    uintptr_t stack[32];
    ucontext_t context = {.uc_stack = {.ss_sp = stack, .ss_size = sizeof stack}};
    makecontext(&context, never_run, 0);
    // A program may bring a makecontext of its own, which need not set up a stack.
    uintptr_t top = (uintptr_t)context.uc_mcontext.gregs[REG_RSP];
    if (top - (uintptr_t)stack < sizeof stack)
        fiber_return = *(const uintptr_t *)top;
}

uintptr_t arch_fiber_return(void)
{
    return fiber_return;
}

// The XSAVE components to keep, in the upper half, and the bytes that they need. CPUID is slow in
// a virtual machine, so a dormant program never asks.
static uint64_t measure_state(void)
{
    unsigned a, b, c, d;
    __cpuid(1, a, b, c, d);
    uint64_t components = c & bit_OSXSAVE ? enabled_components() & SAVED_COMPONENTS : 0;
    // The areas are not in the order of their numbers: that of APX lies before those of AVX-512.
    uint64_t size = LEGACY_AREA;
    for (uint64_t rest = components & ~UINT64_C(3); rest; rest &= rest - 1) {
        __cpuid_count(XSAVE_LEAF, __builtin_ctzll(rest), a, b, c, d);
        size = MAX(size, (uint64_t)a + b);
    }
    return components << 32 | size;
}

// Which registers vectors.inc moves.
enum { VECTORS_NONE, VECTORS_AVX, VECTORS_AVX512 };
_Atomic uint8_t vector_width;

static uint64_t saved_state(void)
{
    static _Atomic uint64_t known;
    if (likely(known))
        return known;
    uint64_t state = measure_state(), components = state >> 32;
    unsigned a, b, c, d;
    __cpuid_count(7, 0, a, b, c, d);
    if (components & COMPONENT_APX) // only XSAVE keeps those registers
        vector_width = VECTORS_NONE;
    else if (components & COMPONENT_MASKS)
        vector_width = b & bit_AVX512BW ? VECTORS_AVX512 : VECTORS_NONE; // for 64-bit masks
    else if (components & COMPONENT_AVX)
        vector_width = VECTORS_AVX;
    known = state;
    return state;
}

void arch_call_preserving(void (*function)(void *), void *argument)
{
    uint64_t state = saved_state();
    if (vector_width == VECTORS_NONE || !move_and_call(function, argument))
        save_and_call(function, argument, state >> 32, (uint32_t)state);
}

struct arch_targets arch_trampolines(enum fast_path path)
{
    static void (*const rows[][3])(void) = {
        [FAST_PROFILE] = {profile_entry, profile_exit, profile_tail},
        [FAST_COUNT] = {count_entry, count_exit, count_tail},
        [FAST_EVENTS] = {events_entry, events_exit, events_tail},
        [FAST_LOGGING] = {logging_entry, logging_exit, logging_tail},
        [FAST_ERASING] = {erasing_entry, erasing_exit, slow_tail},
        [FAST_DIRECT] = {direct_entry, direct_exit, direct_tail},
        [FAST_NONE] = {slow_entry, slow_exit, slow_tail},
    };
    if (path == FAST_DIRECT && (!saved_state() || vector_width == VECTORS_NONE))
        path = FAST_NONE;
    return (struct arch_targets){rows[path][0], rows[path][1], rows[path][2], slow_custom,
                                 slow_typed,    slow_tail,     counter_missed};
}

uintptr_t arch_landing(struct arch_targets **targets)
{
    *targets = &landing_targets;
    return (uintptr_t)landing_block;
}

void arch_write_landing(uint8_t *code, const struct arch_targets *targets)
{
    for (size_t at = 0; at < LANDING_SIZE; at += LANDING_STUB_SIZE) {
        const void *target = at < LANDING_TAIL      ? &targets->entry
                             : at < LANDING_EXIT    ? &targets->tail
                             : at == LANDING_EXIT   ? &targets->exit
                             : at == LANDING_CUSTOM ? &targets->custom
                             : at == LANDING_TYPED  ? &targets->typed
                             : at == LANDING_BRANCH ? &targets->branch
                                                    : &targets->counter;
        sled_store(code + at, 0x25ff, 2); // jmp *rel32(%rip)
        sled_store(code + at + 2, (uintptr_t)target - (uintptr_t)(code + at + LANDING_STUB_SIZE),
                   4);
    }
}

int arch_code_protection(const struct dl_phdr_info *object)
{
    (void)object;
    return 0;
}

void arch_code_changed(uintptr_t from, uintptr_t to)
{
    // Instruction fetch is coherent, and sees stores in their order.
    (void)from;
    (void)to;
    atomic_thread_fence(memory_order_release);
}
