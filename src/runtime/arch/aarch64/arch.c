// The C side of trampolines.S and fast_paths.S.
#include "runtime/arch/arch.h"

#include <link.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <ucontext.h>

#include "format/sled.h"
#include "runtime/engine/probe.h"
#include "runtime/os/process.h"

_Static_assert(offsetof(struct registers, general) == 16 &&
                   offsetof(struct registers, pushed) == 272 &&
                   SLED_RESUMES_AT - SLED_ID_AT == 24 && SLED_RESUMES_AT - SLED_COUNTER_AT == 20 &&
                   SLED_SIZE - SLED_RESUMES_AT == 4,
               "the assembly and arch_id_word");

#pragma GCC visibility push(hidden)
void landing_block(void);
void slow_entry(void), slow_exit(void), slow_tail(void), slow_custom(void), slow_typed(void);
void count_entry(void), profile_entry(void), events_entry(void), plain_entry(void);
void count_exit(void), profile_exit(void), events_exit(void);
void emulated_count_entry(void), emulated_profile_entry(void), emulated_events_entry(void);
void emulated_count_exit(void), emulated_profile_exit(void), emulated_events_exit(void);
void emulated_plain_entry(void);
void trampoline_dispatch(const struct registers *registers, enum sled_kind kind);
#pragma GCC visibility pop

struct arch_targets landing_targets = {slow_entry, slow_exit, slow_tail, slow_custom,
                                       slow_typed, NULL,      NULL};
bool has_scalable_vectors, has_streaming_mode;

#define OPCODE_BTI_C 0xd503245fU
#define OPCODE_LOAD_X16 0x58000010U // from a place relative to the instruction
#define OPCODE_JUMP_X16 0xd61f0200U
#define OPCODE_RETURN 0xd65f0000U // ret, retaa and retab
#define OPCODE_RETURN_MASK 0xfffff000U

enum {
    HAS_SVE = 1 << 22,
    HAS_BTI = 1 << 17, // these two in AT_HWCAP2
    HAS_SME = 1 << 23,
    NO_SUCH_ADVICE = 0x7f00,
    // From a function's first stack pointer down to where it saves x30, at most: past the area for
    // variable arguments, and every register that it may have to save.
    LARGEST_SAVE_AREA = 1024,
};

static uintptr_t fiber_return;
// qemu-user takes any advice on memory and ignores most, and its vfork is a fork with no handlers.
static bool emulated;

static void never_run(void)
{
}

// musl has no such function.
#pragma weak makecontext

void arch_start(void)
{
    _Alignas(16) uintptr_t stack[32];
    ucontext_t context = {.uc_stack = {.ss_sp = stack, .ss_size = sizeof stack}};
    if (makecontext)
        makecontext(&context, never_run, 0);
    fiber_return = context.uc_mcontext.regs[30];
    has_scalable_vectors = getauxval(AT_HWCAP) & HAS_SVE;
    has_streaming_mode = getauxval(AT_HWCAP2) & HAS_SME;
    emulated = sys(SYS_madvise, &page, sizeof page, NO_SUCH_ADVICE) == 0;
}

uintptr_t arch_fiber_return(void)
{
    return fiber_return;
}

// Up to version 19, clang lists the sled before a tail call as an exit.
void trampoline_dispatch(const struct registers *registers, enum sled_kind kind)
{
    const uint8_t *next = registers->sled - SLED_RESUMES_AT + SLED_SIZE;
    bool jumps = kind == SLED_EXIT && (sled_load32(next) & OPCODE_RETURN_MASK) != OPCODE_RETURN;
    if (unlikely(emulated))
        process_wipe_if_forked();
    probe_dispatch(registers, jumps ? SLED_TAIL : kind);
}

// A function saves its return address where it likes, near the top of its frame, and only before
// it calls. If the frame is so near that no signal can lie between, it has called.
bool arch_frame_intact(uintptr_t sp, uintptr_t return_address)
{
    typedef uintptr_t __attribute__((may_alias)) word;
    uintptr_t here = (uintptr_t)__builtin_frame_address(0);
    if (sp - here >= ARCH_SIGNAL_FRAME)
        return true;
    for (uintptr_t at = sp - 8; at > here && sp - at <= LARGEST_SAVE_AREA; at -= 8)
        if (arch_unsigned(*(const word *)at) == return_address)
            return true;
    return false;
}

struct arch_targets arch_trampolines(enum fast_path path)
{
    static void (*const rows[][2][2])(void) = {
        [FAST_PROFILE] = {{profile_entry, profile_exit},
                          {emulated_profile_entry, emulated_profile_exit}},
        [FAST_COUNT] = {{count_entry, count_exit}, {emulated_count_entry, emulated_count_exit}},
        [FAST_EVENTS] = {{events_entry, events_exit},
                         {emulated_events_entry, emulated_events_exit}},
        [FAST_NONE] = {{plain_entry, slow_exit}, {emulated_plain_entry, slow_exit}},
    };
    void (*const *row)(void) = rows[path == FAST_LOGGING ? FAST_EVENTS : path][emulated];
    return (struct arch_targets){row[0], row[1], slow_tail, slow_custom, slow_typed, NULL, NULL};
}

uintptr_t arch_landing(struct arch_targets **targets)
{
    *targets = &landing_targets;
    return (uintptr_t)landing_block;
}

// The stubs come in the order of the targets.
void arch_write_landing(uint8_t *code, const struct arch_targets *targets)
{
    for (size_t at = 0; at < LANDING_SIZE; at += LANDING_STUB_SIZE) {
        uintptr_t target = (uintptr_t)targets + at / LANDING_STUB_SIZE * sizeof targets->entry;
        uint32_t words = (uint32_t)(target - (uintptr_t)(code + at + 4)) / 4;
        sled_store(code + at, at < LANDING_CUSTOM ? OPCODE_BTI_C : OPCODE_PUSH_X16_X30);
        sled_store(code + at + 4, OPCODE_LOAD_X16 | (words & 0x7ffff) << 5);
        sled_store(code + at + 8, OPCODE_JUMP_X16);
    }
}

// The loader guards the pages of an object whose property note says that it has landing pads.
int arch_code_protection(const struct dl_phdr_info *object)
{
    enum { NOTE_HEADER_WORDS = 4 };
    for (size_t i = 0; i < object->dlpi_phnum && getauxval(AT_HWCAP2) & HAS_BTI; i++) {
        const Elf64_Phdr *segment = &object->dlpi_phdr[i];
        const uint32_t *words = (const uint32_t *)(object->dlpi_addr + segment->p_vaddr);
        size_t count = segment->p_type == PT_GNU_PROPERTY ? segment->p_memsz / 4 : 0;
        // Each property is a type, a size, and data that is padded to 8 bytes.
        for (size_t at = NOTE_HEADER_WORDS; at + 2 < count; at += 2 + (words[at + 1] + 7) / 8 * 2)
            if (words[at] == GNU_PROPERTY_AARCH64_FEATURE_1_AND)
                return words[at + 2] & GNU_PROPERTY_AARCH64_FEATURE_1_BTI ? PROT_BTI : 0;
    }
    return 0;
}

void arch_code_changed(uintptr_t from, uintptr_t to)
{
    uint64_t caches;
    __asm__ volatile("mrs %0, ctr_el0" : "=r"(caches));
    uintptr_t data_line = UINT64_C(4) << (caches >> 16 & 15), line = UINT64_C(4) << (caches & 15);
    bool data_coherent = caches >> 28 & 1, code_coherent = caches >> 29 & 1;
    for (uintptr_t at = from & -data_line; !data_coherent && at < to; at += data_line)
        __asm__ volatile("dc cvau, %0" : : "r"(at) : "memory");
    __asm__ volatile("dsb ish" ::: "memory");
    for (uintptr_t at = from & -line; !code_coherent && at < to; at += line)
        __asm__ volatile("ic ivau, %0" : : "r"(at) : "memory");
    __asm__ volatile("dsb ish\n\tisb" ::: "memory");
}
