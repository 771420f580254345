#include "record/blocking.h"

#include <linux/futex.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#include "base/text.h"
#include "format/wait_record.h"
#include "symbols/code.h"
#include "symbols/names.h"
#include "symbols/unwind.h"

enum { MOST_FRAMES = 32, MOST_KNOWN_FRAMES = 1 << 16, MOST_WAKES = 1 << 21 };
enum { DWARF_RBX = 3, DWARF_R12 = 12 };

// What is known of one return address.
struct wait_frame {
    struct unwind_rule *rule;
    bool in_libc, is_static;
    char *function;      // as people write it; NULL if it has no symbol
    char *imported;      // the function of another file that it calls, or NULL
    char *standard;      // the outermost of the standard library's functions here, or NULL
    enum wait_kind kind; // of a wait on a futex, if a name here tells; otherwise WAIT_OTHER
    const char *file;    // of the program's own line here, or NULL
    uint32_t line;
};

struct wake_list {
    uint32_t tid;
    VECTOR(struct kernel_wake) all;
};

static bool contains_any(const char *text, const char *const *parts)
{
    while (text && *parts && !strcasestr(text, *parts))
        parts++;
    return text && *parts;
}

#define CONTAINS(text, ...) contains_any(text, (const char *const[]){__VA_ARGS__, NULL})

static enum wait_kind kind_named(const char *name)
{
    if (CONTAINS(name, "cond", "cnd_", "sem_", "semaphore", "barrier", "park", "futex_unsigned"))
        return WAIT_CONDITION;
    if (CONTAINS(name, "rwlock", "shared_mutex"))
        return WAIT_RWLOCK;
    if (CONTAINS(name, "mutex", "mtx_"))
        return WAIT_MUTEX;
    return CONTAINS(name, "join") ? WAIT_JOIN : WAIT_OTHER;
}

static bool is_standard_source(const char *file)
{
    return CONTAINS(file, "/usr/include/", "include/c++/", "-gnu/c++/", "/lib/gcc/",
                    "/libstdc++-v3/", "/rustc/", "library/std/", "library/core/", "library/alloc/",
                    "/.cargo/registry/");
}

static bool is_standard_name(const char *name)
{
    return name && (strncmp(name, "std::", 5) == 0 || strncmp(name, "<std::", 6) == 0);
}

static char *bare_name(const char *symbol)
{
    SCOPED(free_pointer) char *name = symbol && *symbol ? name_demangle(symbol) : NULL;
    return name ? name_bare(name) : NULL;
}

// Goes from the innermost inlined call outwards, until it comes to the program's own source.
static void read_scopes(struct wait_frame *frame, struct binary *binary, uint64_t address)
{
    struct source_scope scopes[MAX_SCOPES];
    for (size_t i = binary_scopes_at(binary, address, scopes); i-- && !frame->file;) {
        char *name =
            i ? bare_name(scopes[i].symbol) : (frame->function ? xstrdup(frame->function) : NULL);
        if (is_standard_source(scopes[i].file) || is_standard_name(name)) {
            frame->kind = frame->kind ? frame->kind : kind_named(name);
            free(frame->standard);
            frame->standard = name;
            continue;
        }
        free(name);
        frame->file = scopes[i].line ? scopes[i].file : NULL;
        frame->line = scopes[i].line;
    }
}

static void free_frames(struct blocking *blocking)
{
    size_t slot = 0;
    for (struct wait_frame *frame; (frame = pointer_next(&blocking->frames, &slot)); free(frame)) {
        free(frame->rule);
        free(frame->function);
        free(frame->imported);
        free(frame->standard);
    }
    pointer_map_free(&blocking->frames);
}

// NULL if no file is known to lie there.
static const struct wait_frame *frame_at(struct blocking *blocking, const struct tracee *tracee,
                                         uint64_t return_address)
{
    uint64_t key = XXH3_64bits((uint64_t[]){tracee->facts.started, return_address}, 16);
    struct wait_frame *frame = pointer_get(&blocking->frames, key);
    const struct patched_area *area =
        frame ? NULL : patcher_find(blocking->patcher, tracee->pid, return_address);
    if (!area)
        return frame;
    struct binary *binary = area->file->file->binary;
    uint64_t address = return_address - area->bias - 1;
    frame = xcalloc(1, sizeof *frame);
    pointer_put(&blocking->frames, key, frame);
    frame->rule = binary_unwind_rule(binary, address);
    frame->in_libc = area->file->is_libc;
    frame->is_static = area->file->hooks_waits;
    if (frame->in_libc && !area->file->file->sled_count)
        binary_skip_system_lines(binary);
    frame->function =
        bare_name(binary_function_at(binary, binary_function_start(binary, address)).symbol);
    if (!frame->in_libc) {
        frame->imported = bare_name(binary_call_import(binary, address + 1));
        read_scopes(frame, binary, address);
    }
    return frame;
}

struct stack_copy {
    uint64_t address;
    const uint8_t *bytes;
    size_t size;
};

static bool read_copy(void *context, uint64_t address, uint64_t *word)
{
    const struct stack_copy *copy = context;
    uint64_t offset = address - copy->address;
    bool held = offset < copy->size && copy->size - offset >= sizeof *word;
    if (held)
        memcpy(word, copy->bytes + offset, sizeof *word);
    return held;
}

// `kind` is what the names tell. A public function of the C library may have jumped to a private
// one, and then only its caller has the name.
static struct wait_site find_site(struct blocking *blocking, const struct tracee *tracee,
                                  const struct wait_record *call, struct stack_copy *copy)
{
    struct machine_state state = {.pc = call->pc};
    state.registers[REGISTER_SP] = call->sp;
    state.registers[REGISTER_FP] = call->rbp;
    state.registers[DWARF_RBX] = call->rbx;
    memcpy(&state.registers[DWARF_R12], &call->r12, 4 * sizeof call->r12);
    struct wait_site site = {0};
    const char *standard = NULL;
    bool left_libc = false;
    for (int depth = 0; depth < MOST_FRAMES && !site.file; depth++) {
        const struct wait_frame *frame = frame_at(blocking, tracee, state.pc);
        if (!frame || (frame->in_libc && left_libc))
            break;
        // In a static program, the C library ends with its first public name.
        if (frame->in_libc || (frame->is_static && !left_libc && (!site.in || *site.in == '_') &&
                               !frame->file && !frame->standard)) {
            site.in = frame->function;
        } else {
            if (!left_libc && frame->imported && (!site.in || *site.in == '_'))
                site.in = frame->imported;
            site.kind = site.kind ? site.kind : frame->kind;
            standard = frame->standard ? frame->standard : standard;
            site.file = frame->file;
            site.line = frame->file ? frame->line : 0;
            left_libc = true;
        }
        if (!frame->rule || unwind_step(frame->rule, &state,
                                        &(struct stack_memory){read_copy, copy}) != UNWIND_CALLER)
            break;
    }
    bool is_raw = !site.in || strcmp(site.in, "syscall") == 0;
    site.in = is_raw ? standard : site.in;
    site.kind = !is_raw && kind_named(site.in) ? kind_named(site.in) : site.kind;
    site.file = site.file ? site.file : "";
    return site;
}

// A condition variable takes its mutex again before it returns, with the plain operation.
static enum wait_kind futex_kind(const struct wait_record *call, const struct wait_site *site)
{
    bool relocks = (call->arguments[1] & FUTEX_CMD_MASK) == FUTEX_WAIT &&
                   CONTAINS(site->in, "pthread_cond_", "cnd_");
    return relocks ? WAIT_MUTEX : site->kind ? site->kind : WAIT_FUTEX;
}

// The last wake-up of the thread within the call.
static void find_kernel_wake(const struct blocking *blocking, uint32_t tid,
                             struct trace_blocking *wait)
{
    const struct wake_list *list = pointer_get(&blocking->wakes, tid);
    size_t low = COUNT_LEADING(i, list ? list->all.count : 0, list->all.items[i].time <= wait->end);
    if (low && list->all.items[low - 1].time >= wait->start && list->all.items[low - 1].waker) {
        wait->woken = list->all.items[low - 1].time;
        wait->waker_tid = list->all.items[low - 1].waker;
    }
}

void blocking_take(void *context, const struct tracee *tracee, const struct tracee_thread *thread,
                   uint64_t end, const void *record, size_t size)
{
    static const enum wait_kind kinds[SYSTEM_CALL_CLASSES] = {
        [SYSTEM_CALL_FUTEX] = WAIT_FUTEX, [SYSTEM_CALL_READ] = WAIT_READ,
        [SYSTEM_CALL_WRITE] = WAIT_WRITE, [SYSTEM_CALL_POLL] = WAIT_POLL,
        [SYSTEM_CALL_SYNC] = WAIT_FSYNC,  [SYSTEM_CALL_SLEEP] = WAIT_SLEEP};
    struct blocking *blocking = context;
    struct wait_record call;
    if (size < sizeof call)
        return;
    memcpy(&call, record, sizeof call);
    if (blocking->frames.map.count > MOST_KNOWN_FRAMES)
        free_frames(blocking);
    struct stack_copy copy = {call.sp - WAIT_RED_ZONE, (const uint8_t *)record + sizeof call,
                              size - sizeof call};
    enum wait_kind kind = kinds[system_call_class(call.number)];
    struct trace_blocking wait = {
        MIN(MAX(call.start, tracee->facts.started), end), end, 0, call.arguments[0], call.waker,
        find_site(blocking, tracee, &call, &copy)};
    wait.site.kind = kind == WAIT_FUTEX ? futex_kind(&call, &wait.site) : kind;
    wait.site.in = wait.site.in ? wait.site.in : wait_kind_name(kind);
    wait.address = kind == WAIT_SLEEP || kind == WAIT_POLL ? 0 : wait.address;
    if (call.waker) {
        wait.woken = MIN(MAX(call.woken, wait.start), end);
    } else if (wait.site.kind == WAIT_JOIN && !call.result &&
               (call.arguments[1] & FUTEX_PRIVATE_FLAG) == 0 && call.arguments[2] > 2) {
        // The futex holds the other thread's id, until the kernel clears it as that ends.
        wait.waker_tid = (uint32_t)call.arguments[2];
        wait.woken = end;
    } else if (wait_kind_has_waker(wait.site.kind) && (pid_t)tracee->facts.pid == tracee->pid) {
        find_kernel_wake(blocking, thread->facts.tid, &wait);
    }
    trace_writer_blocking(blocking->collector->writer, thread->number, &wait);
}

// Each thread loses the older half of its wake-ups.
static void forget_old_wakes(struct blocking *blocking)
{
    size_t slot = 0;
    SCOPED(pointer_map_free) struct pointer_map before = blocking->wakes;
    blocking->wakes = (struct pointer_map){0};
    blocking->wake_count = 0;
    for (struct wake_list *list; (list = pointer_next(&before, &slot));) {
        size_t kept = list->all.count / 2;
        memmove(list->all.items, list->all.items + list->all.count - kept,
                kept * sizeof *list->all.items);
        blocking->wake_count += list->all.count = kept;
        pointer_put(&blocking->wakes, list->tid, kept ? list : NULL);
        if (!kept) {
            free(list->all.items);
            free(list);
        }
    }
}

void blocking_take_wake(void *context, const struct kernel_record *record)
{
    struct blocking *blocking = context;
    if (record->kind != KERNEL_WAKE)
        return;
    if (blocking->wake_count++ == MOST_WAKES)
        forget_old_wakes(blocking);
    struct wake_list *list = pointer_get(&blocking->wakes, record->tid);
    if (!list) {
        list = xcalloc(1, sizeof *list);
        pointer_put(&blocking->wakes, list->tid = record->tid, list);
    }
    vector_push(&list->all, (struct kernel_wake){timebase_tick_at(blocking->timebase, record->time),
                                                 record->waker});
}

void blocking_free(struct blocking *blocking)
{
    free_frames(blocking);
    size_t slot = 0;
    for (struct wake_list *list; (list = pointer_next(&blocking->wakes, &slot)); free(list))
        free(list->all.items);
    pointer_map_free(&blocking->wakes);
}
