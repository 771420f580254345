#include "record/kernel/backtrace.h"

#include <string.h>
#include <sys/uio.h>

#include "symbols/code.h"

struct walk {
    struct spaces *spaces;
    struct space *space;
    struct live_pages *live;
    uint32_t pid;
    const struct kernel_sample *sample;
    bool left_copy; // something has been read from the running process
    bool in_sled;   // the latest point stands for a sled in a stub
};

void live_pages_expire(struct live_pages *live)
{
    memset(live->tags, 0, sizeof live->tags);
}

static bool read_live(struct live_pages *live, uint32_t pid, uint64_t address, uint64_t *word)
{
    uint64_t offset = address % LIVE_PAGE_SIZE, page = address - offset;
    size_t slot = page / LIVE_PAGE_SIZE % LIVE_PAGES;
    if (live->tags[slot].address != page || live->tags[slot].pid != pid) {
        struct iovec ours = {live->bytes[slot], LIVE_PAGE_SIZE};
        struct iovec theirs = {(void *)(uintptr_t)page, LIVE_PAGE_SIZE};
        live->tags[slot].address = page;
        live->tags[slot].pid = pid;
        live->tags[slot].readable =
            process_vm_readv((pid_t)pid, &ours, 1, &theirs, 1, 0) == LIVE_PAGE_SIZE;
    }
    if (!live->tags[slot].readable || offset % sizeof *word)
        return false;
    memcpy(word, live->bytes[slot] + offset, sizeof *word);
    return true;
}

static bool read_stack(void *context, uint64_t address, uint64_t *word)
{
    struct walk *walk = context;
    const struct kernel_sample *sample = walk->sample;
    uint64_t offset = address - sample->state->registers[REGISTER_SP];
    if (likely(offset < sample->stack_size && sample->stack_size - offset >= sizeof *word)) {
        memcpy(word, sample->stack + offset, sizeof *word);
        return true;
    }
    walk->left_copy = true;
    return read_live(walk->live, walk->pid, address, word);
}

// The only place where an address of the process becomes a point. A return address stands for the
// call before it, which may be its function's last instruction. A stub stands for the instruction
// that moved to it.
static struct code_point *point_at(struct walk *walk, struct machine_state *state, bool is_return)
{
    uint64_t address = state->pc - is_return;
    struct code_point *point = space_point(walk->spaces, walk->space, address);
    walk->in_sled = false;
    if (!point || point->file->entry)
        return point;
    const struct stub_lookup *stubs = &walk->spaces->stubs;
    walk->in_sled =
        stubs->original(stubs->context, (pid_t)walk->pid, &address, &state->registers[REGISTER_SP]);
    return space_point(walk->spaces, walk->space, address);
}

// A landing block that the runtime has mapped has no rules. It is known by its caller, a sled.
static bool leave_landing(struct walk *walk, struct machine_state *state,
                          const struct stack_memory *memory)
{
    struct machine_state caller = *state;
    const struct code_point *point =
        unwind_leaf(&caller, memory) == UNWIND_CALLER ? point_at(walk, &caller, true) : NULL;
    bool landed = point && (point->is_probe || walk->in_sled);
    if (landed)
        *state = caller;
    return landed;
}

static uint64_t call_target(struct code_point *caller)
{
    struct binary *binary = caller->file->entry ? caller->file->entry->binary : NULL;
    if (binary && !caller->has_target) {
        caller->target = binary_call_target(binary, caller->address + 1);
        caller->slot = caller->target ? 0 : binary_call_slot(binary, caller->address + 1);
        caller->has_target = true;
    }
    return caller->target;
}

static bool calls_elsewhere(struct code_point *caller, const struct code_point *callee)
{
    return call_target(caller) &&
           (caller->file != callee->file || caller->target != callee->function);
}

static bool could_call(struct code_point *caller, const struct code_point *callee)
{
    return (caller->callee && caller->callee->file == callee->file &&
            caller->callee->function == callee->function) ||
           !calls_elsewhere(caller, callee);
}

// A sled is a probe's code too, but its frame is that of the traced function.
static bool is_runtime(const struct code_point *point)
{
    return point->is_probe && !point->has_sleds;
}

// The function that the call before `return_address` names, itself or through a slot. A slot that
// the lazy binder has yet to fill in leads to the PLT.
static struct code_point *named_callee(const struct walk *walk, struct code_point *caller,
                                       uint64_t return_address)
{
    uint64_t bias = return_address - 1 - caller->address, address = bias + call_target(caller);
    if (caller->named ||
        !(caller->target ||
          (caller->slot && read_live(walk->live, walk->pid, bias + caller->slot, &address))))
        return caller->named;
    struct code_point *start = space_point(walk->spaces, walk->space, address);
    caller->named = start && !start->is_plt && start->address == start->function ? start : NULL;
    return caller->named;
}

// A function that has left by a jump is not on the stack, but the call before `return_address`
// names it. Its probes count that time as its own, so it is put back.
static void add_jumper(struct backtrace *trace, const struct walk *walk, struct code_point *caller,
                       const struct code_point *callee, uint64_t return_address)
{
    struct code_point *jumper = named_callee(walk, caller, return_address);
    if (!jumper || !jumper->has_sleds || is_runtime(callee) ||
        (jumper->file == callee->file && jumper->function == callee->function) ||
        (caller->slot && callee->is_plt && callee->file == caller->file))
        return;
    if (trace->count < BACKTRACE_FRAMES)
        trace->frames[trace->count++] = jumper;
}

// Returns how many of the innermost frames are a probe's. A signal handler that interrupts a probe
// is the program's own code.
static size_t unwind(struct backtrace *trace, struct walk *walk)
{
    const struct stack_memory memory = {read_stack, walk};
    struct machine_state state = *walk->sample->state;
    struct code_point *point = point_at(walk, &state, false);
    size_t copied = 0, probe_frames = 0;
    bool in_handler = false;
    enum unwind_result result = UNWIND_STUCK;
    while (point && trace->count < BACKTRACE_FRAMES) {
        trace->frames[trace->count++] = point;
        copied = walk->left_copy ? copied : trace->count;
        probe_frames = is_runtime(point) && !in_handler ? trace->count : probe_frames;
        trace->in_probe |= (walk->in_sled || (point->is_probe && point->has_sleds)) && !in_handler;
        bool landed = !point->rule && trace->count == 1 && leave_landing(walk, &state, &memory);
        result = landed ? UNWIND_CALLER : unwind_step(point->rule, &state, &memory);
        probe_frames = landed ? trace->count : probe_frames;
        // The loader's entry code has no rule to say that it has no caller.
        if (!point->rule && point->file->entry && !point->is_probe &&
            binary_is_near_entry(point->file->entry->binary, point->address))
            result = UNWIND_OUTERMOST;
        if (result == UNWIND_OUTERMOST || result == UNWIND_STUCK)
            break;
        // The kernel's trampoline, to which a handler returns, is no caller.
        in_handler |= result == UNWIND_INTERRUPTED;
        trace->count -= result == UNWIND_INTERRUPTED && trace->count > 1;
        struct code_point *caller = point_at(walk, &state, result == UNWIND_CALLER);
        if (caller && !walk->left_copy)
            caller->callee = point;
        else if (caller && result == UNWIND_CALLER && !could_call(caller, point))
            break;
        if (caller && result == UNWIND_CALLER && !landed)
            add_jumper(trace, walk, caller, point, state.pc);
        point = caller;
    }
    trace->cut = result != UNWIND_OUTERMOST;
    if (trace->cut && trace->count < BACKTRACE_FRAMES)
        trace->count = MIN(trace->count, copied);
    return MIN(probe_frames, trace->count);
}

void backtrace_take(struct backtrace *trace, struct spaces *spaces, struct live_pages *live,
                    uint32_t pid, const struct kernel_sample *sample)
{
    trace->count = 0;
    trace->cut = true;
    trace->in_probe = false;
    struct walk walk = {spaces, spaces_find(spaces, pid), live, pid, sample, false, false};
    size_t probe_frames = sample->state ? unwind(trace, &walk) : 0;
    // The hook of --waits makes the program's system calls, from the only frame that it has then.
    trace->in_probe |= probe_frames > sample->in_kernel;
    trace->count -= probe_frames;
    if (probe_frames)
        memmove(trace->frames, trace->frames + probe_frames,
                trace->count * sizeof(struct code_point *));
}
