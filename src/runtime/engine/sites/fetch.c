#include "runtime/engine/sites/fetch.h"

#include <errno.h>
#include <sys/prctl.h>
#include <sys/uio.h>

#include "format/compiler.h"
#include "runtime/engine/thread.h"
#include "runtime/os/sys.h"
#include "runtime/os/text.h"

enum { WORD = 8, LEAST_PAGE = 4096, WINDOW = FETCH_STRING_SIZE + WORD };

// The bytes of the latest read. Members of one struct, and a short std::string's characters, lie
// together, so they take one system call.
struct reader {
    const struct tracer *tracer;
    bool allowed; // it is known that the thread may read
    uintptr_t start;
    size_t size;
    char window[WINDOW];
};

// A program may install a filter at any time, and nobody has tried that one.
static bool may_read(struct reader *reader)
{
    const struct session *session = reader->tracer->session;
    reader->allowed =
        reader->allowed || session->filter_tried || sys(SYS_prctl, PR_GET_SECCOMP) <= 0;
    if (!reader->allowed)
        atomic_fetch_or(&session->view.header->faults, FAULT_FILTERED);
    return reader->allowed;
}

// Points to the bytes at `address` and says how many there are; none if it cannot be read. A read
// stops at the end of a page, so that it never touches one that the value does not.
static const char *peek(struct reader *reader, uintptr_t address, size_t *size)
{
    if (address - reader->start >= reader->size) {
        struct iovec local = {reader->window,
                              MIN((size_t)WINDOW, LEAST_PAGE - address % LEAST_PAGE)};
        struct iovec remote = {(void *)address, local.iov_len};
        long got = may_read(reader) ? sys(SYS_process_vm_readv, reader->tracer->thread->tid, &local,
                                          1, &remote, 1, 0)
                                    : 0;
        if (got == -EPERM)
            atomic_fetch_or(&reader->tracer->session->view.header->faults, FAULT_FILTERED);
        reader->start = address;
        reader->size = got > 0 ? (size_t)got : 0;
    }
    *size = reader->size - (address - reader->start);
    return reader->window + (address - reader->start);
}

// Copies `size` bytes, or with `to_nul` those before a NUL. Returns how many, or -1.
static long read_bytes(struct reader *reader, uintptr_t address, char *to, size_t size, bool to_nul)
{
    for (size_t done = 0, left; done < size;) {
        const char *bytes = peek(reader, address + done, &left);
        if (!left)
            return -1;
        for (; left && done < size; left--) {
            if (to_nul && !*bytes)
                return (long)done;
            to[done++] = *bytes++;
        }
    }
    return (long)size;
}

static bool follow(struct reader *reader, const struct fetch *fetch, uint64_t *value)
{
    for (size_t i = 0; i < MIN((size_t)fetch->loads, (size_t)FETCH_DEPTH); i++) {
        bool last = i + 1 == fetch->loads && !fetch_is_string(fetch);
        size_t size = last ? MIN(fetch->size, (uint16_t)WORD) : WORD;
        uintptr_t address = *value + (uintptr_t)(intptr_t)fetch->offsets[i];
        *value = 0;
        if (read_bytes(reader, address, (char *)value, size, false) < 0)
            return false;
    }
    return true;
}

// Writes the size, its flags and the bytes. `length` is that of a FETCH_BYTES.
static bool take_string(struct reader *reader, const struct fetch *fetch, uint64_t address,
                        uint64_t length, uint64_t *words)
{
    bool to_nul = fetch->kind == FETCH_C_STRING;
    int32_t offset = fetch->offsets[MIN(fetch->loads, (uint8_t)FETCH_DEPTH)];
    if (to_nul && !address && !offset && !fetch->size) {
        *words = FETCH_NULL;
        return true;
    }
    length = !to_nul ? length : fetch->size ? fetch->size : UINT64_MAX;
    address += (uintptr_t)(intptr_t)offset;
    char *bytes = (char *)(words + 1), next = 1;
    long size =
        read_bytes(reader, address, bytes, MIN(length, (uint64_t)FETCH_STRING_SIZE), to_nul);
    if (size < 0)
        return false;
    memset(bytes + size, 0, (size_t)-size % WORD);
    bool cut = size == FETCH_STRING_SIZE && length > FETCH_STRING_SIZE &&
               (!to_nul || read_bytes(reader, address + FETCH_STRING_SIZE, &next, 1, true) != 0);
    *words = (uint64_t)size | (cut ? FETCH_CUT : 0);
    return true;
}

static unsigned order(int64_t a, int64_t b)
{
    return a < b ? FETCH_LESS : a == b ? FETCH_EQUAL : FETCH_GREATER;
}

// A probe may not use the vector registers, so floats are compared as sign and magnitude.
static unsigned compare_floats(uint64_t a, uint64_t b, unsigned bits)
{
    uint64_t sign = UINT64_C(1) << (bits - 1);
    int64_t infinity = bits == 32 ? 0x7f800000 : 0x7ff0000000000000;
    int64_t left = (int64_t)(a & (sign - 1)), right = (int64_t)(b & (sign - 1));
    if (left > infinity || right > infinity)
        return FETCH_UNORDERED;
    return order(a & sign ? -left : left, b & sign ? -right : right);
}

static unsigned compare(const struct fetch *fetch, const uint64_t *words,
                        const struct fetch_condition *condition)
{
    if (fetch->kind == FETCH_FLOAT)
        return compare_floats(*words, condition->number, fetch->bits == 32 ? 32 : 64);
    uint64_t bias = fetch->kind == FETCH_UNSIGNED ? UINT64_C(1) << 63 : 0;
    if (!fetch_is_string(fetch))
        return order((int64_t)(*words ^ bias), (int64_t)(condition->number ^ bias));
    bool same = *words == condition->text_size;
    for (size_t i = 0; same && i < MIN((size_t)condition->text_size, (size_t)FETCH_STRING_SIZE);
         i++)
        same = ((const char *)(words + 1))[i] == condition->text[i];
    return same ? FETCH_EQUAL : FETCH_UNORDERED;
}

static uint64_t float_register(unsigned number)
{
    uint64_t bits = 0;
#define READ(n)                   \
    case n:                       \
        ARCH_READ_FLOAT(n, bits); \
        break;
    switch (number % 8) {
        READ(0) READ(1) READ(2) READ(3) READ(4) READ(5) READ(6) READ(7)
    }
    return bits;
}

static uint64_t start_of(const struct fetch *fetch, const struct registers *registers, bool at_exit)
{
    if (fetch->base == FETCH_STACK)
        return arch_stack_arguments(registers);
    if (fetch->base == FETCH_FLOAT_REGISTER)
        return float_register(fetch->number);
    return at_exit ? arch_result(registers, fetch->number)
                   : arch_argument(registers, fetch->number % ARCH_ARGUMENT_REGISTERS);
}

uint32_t fetch_run(const struct fetch_list *list, const struct registers *registers, bool at_exit,
                   const struct tracer *tracer, uint64_t *words, bool *fired)
{
    struct reader reader;
    reader.tracer = tracer;
    reader.allowed = false;
    reader.start = reader.size = 0;
    uint64_t unreadable = 0, *word = words + 1;
    *fired = false;
    for (size_t i = 0, strings = 0; registers && i < MIN((size_t)list->count, (size_t)FETCH_MOST);
         i++) {
        const struct fetch copy = list->fetches[i], *fetch = &copy;
        strings += fetch_is_string(fetch);
        if (strings > FETCH_MOST_STRINGS)
            break;
        uint64_t value = start_of(fetch, registers, at_exit);
        bool good = follow(&reader, fetch, &value);
        if (!fetch_is_string(fetch)) {
            *word = fetch_narrow(fetch, value >> fetch->shift % 64);
        } else {
            good &= fetch->kind != FETCH_BYTES || !(unreadable << 1 >> i & 1);
            good = good && take_string(&reader, fetch, value, word[-1], word);
        }
        if (!good) {
            *word = 0;
            unreadable |= UINT64_C(1) << i;
        }
        for (size_t k = 0; good && k < MIN((size_t)list->condition_count, (size_t)FETCH_CONDITIONS);
             k++)
            if (list->conditions[k].fetch == i)
                *fired |= compare(fetch, word, &list->conditions[k]) & list->conditions[k].holds_if;
        word += 1 + (fetch_is_string(fetch) ? (*word % FETCH_CUT + WORD - 1) / WORD : 0);
    }
    *words = list->id | unreadable << 32;
    return (uint32_t)(word - words);
}
