#include "runtime/os/filters.h"

#include <linux/audit.h>
#include <linux/seccomp.h>

#include "runtime/os/sys.h"

#ifdef __aarch64__
#define OWN_ARCHITECTURE AUDIT_ARCH_AARCH64
#else
#define OWN_ARCHITECTURE AUDIT_ARCH_X86_64
#endif

// Two bits of a filter_set have no program.
enum { MAX_FILTERS = 62, MAX_INSTRUCTIONS = 4 * BPF_MAXINSNS };
#define STRICT_MODE (UINT64_C(1) << 62)
#define NOT_COPIED (UINT64_C(1) << 63)

// Static, since by the second filter there may be no way to ask for memory.
static struct sock_filter instructions[MAX_INSTRUCTIONS];
static struct {
    const struct sock_filter *code;
    _Atomic uint32_t length; // 0 until the copy is whole
} copies[MAX_FILTERS];
static _Atomic uint64_t instructions_used, copies_used;

static _Atomic filter_set inherited, everywhere;
static __thread __attribute__((tls_model("initial-exec"))) struct {
    filter_set filters;
    bool known;
} own;

static filter_set own_filters(void)
{
    if (!own.known) {
        own.filters |= inherited;
        own.known = true;
    }
    return own.filters;
}

static bool same_code(const struct sock_filter *a, const struct sock_filter *b, size_t length)
{
    for (; length--; a++, b++)
        if (a->code != b->code || a->jt != b->jt || a->jf != b->jf || a->k != b->k)
            return false;
    return true;
}

filter_set filters_copy(const struct sock_fprog *program)
{
    if (!program)
        return STRICT_MODE;
    uint32_t length = program->len;
    // Each thread of a pool may install the same one.
    for (size_t i = 0; i < MAX_FILTERS; i++)
        if (copies[i].length == length && same_code(copies[i].code, program->filter, length))
            return UINT64_C(1) << i;
    uint64_t index = atomic_fetch_add(&copies_used, 1);
    uint64_t start = atomic_fetch_add(&instructions_used, length);
    if (index >= MAX_FILTERS || start + length > MAX_INSTRUCTIONS)
        return NOT_COPIED;
    for (size_t i = 0; i < length; i++)
        instructions[start + i] = program->filter[i];
    copies[index].code = instructions + start;
    copies[index].length = length;
    return UINT64_C(1) << index;
}

struct filter_change filters_enforce(filter_set filter, bool all_threads)
{
    struct filter_change change = {.own = filter & ~own_filters()};
    own.filters |= filter;
    // A thread in strict mode can start no other.
    if (filter != STRICT_MODE)
        change.inherited = filter & ~atomic_fetch_or(&inherited, filter);
    if (all_threads)
        change.everywhere = own.filters & ~atomic_fetch_or(&everywhere, own.filters);
    return change;
}

void filters_retract(struct filter_change change)
{
    own.filters &= ~change.own;
    atomic_fetch_and(&inherited, ~change.inherited);
    atomic_fetch_and(&everywhere, ~change.everywhere);
}

static uint32_t calculate(uint16_t operation, uint32_t a, uint32_t b)
{
    switch (operation) {
    case BPF_ADD:
        return a + b;
    case BPF_SUB:
        return a - b;
    case BPF_MUL:
        return a * b;
    case BPF_DIV:
        return a / b;
    case BPF_OR:
        return a | b;
    case BPF_AND:
        return a & b;
    case BPF_XOR:
        return a ^ b;
    case BPF_LSH:
        return a << b % 32;
    case BPF_RSH:
        return a >> b % 32;
    default:
        return -a;
    }
}

static bool holds(uint16_t test, uint32_t a, uint32_t b)
{
    return test == BPF_JEQ ? a == b : test == BPF_JGT ? a > b : test == BPF_JGE ? a >= b : a & b;
}

union call {
    struct seccomp_data data;
    uint32_t words[sizeof(struct seccomp_data) / 4];
};

// Classic BPF, as seccomp has it. The kernel may not have checked the program yet, so no operand is
// trusted. Jumps only go forward.
static uint32_t run(const struct sock_filter *code, uint64_t length, const union call *call)
{
    uint32_t a = 0, x = 0, memory[BPF_MEMWORDS] = {0};
    for (uint64_t at = 0; at < length; at++) {
        uint16_t opcode = code[at].code;
        uint32_t k = code[at].k, operand = BPF_SRC(opcode) == BPF_X ? x : k;
        switch (BPF_CLASS(opcode)) {
        case BPF_LD:
        case BPF_LDX:
            *(BPF_CLASS(opcode) == BPF_LD ? &a : &x) =
                BPF_MODE(opcode) == BPF_ABS   ? call->words[k / 4 % COUNT_OF(call->words)]
                : BPF_MODE(opcode) == BPF_MEM ? memory[k % BPF_MEMWORDS]
                : BPF_MODE(opcode) == BPF_LEN ? (uint32_t)sizeof *call
                                              : k;
            break;
        case BPF_ST:
        case BPF_STX:
            memory[k % BPF_MEMWORDS] = BPF_CLASS(opcode) == BPF_ST ? a : x;
            break;
        case BPF_ALU:
            if (BPF_OP(opcode) == BPF_DIV && !operand)
                return SECCOMP_RET_KILL;
            a = calculate(BPF_OP(opcode), a, operand);
            break;
        case BPF_JMP:
            at += BPF_OP(opcode) == BPF_JA            ? k
                  : holds(BPF_OP(opcode), a, operand) ? code[at].jt
                                                      : code[at].jf;
            break;
        case BPF_RET:
            return BPF_RVAL(opcode) == BPF_A ? a : k;
        default:
            if (BPF_MISCOP(opcode) == BPF_TAX)
                x = a;
            else
                a = x;
        }
    }
    return SECCOMP_RET_KILL;
}

// Apart, so that a process with no filter needs no stack for it.
static COLD bool all_allow(filter_set filters, long number, const long arguments[6], bool may_fail)
{
    if (filters & NOT_COPIED ||
        (filters & STRICT_MODE && number != SYS_read && number != SYS_write))
        return false;
    union call call = {{(int)number, OWN_ARCHITECTURE, (uintptr_t)arch_syscall, {0}}};
    for (size_t i = 0; i < COUNT_OF(call.data.args); i++)
        call.data.args[i] = (uint64_t)arguments[i];
    for (filters &= ~STRICT_MODE; filters; filters &= filters - 1) {
        int i = __builtin_ctzll(filters);
        // Any other answer kills, runs a handler, waits for a supervisor or makes up a result.
        uint32_t action = run(copies[i].code, copies[i].length, &call) & SECCOMP_RET_ACTION_FULL;
        if (action != SECCOMP_RET_ALLOW && action != SECCOMP_RET_LOG &&
            !(may_fail && action == SECCOMP_RET_ERRNO))
            return false;
    }
    return true;
}

bool filters_allow(filter_set extra, long number, const long arguments[6])
{
    filter_set filters = own_filters() | everywhere | extra;
    return !filters || all_allow(filters, number, arguments, false);
}

bool filters_spare(filter_set filters, long number, const long arguments[6])
{
    return all_allow(filters, number, arguments, true);
}
