#include "record/control/running/detours.h"

#include <stdio.h>
#include <unistd.h>

#include "patch/code.h"
#include "record/control/remote.h"
#include "record/control/running/pause.h"

enum {
    WRITES_PER_PAUSE = 256, // which take well under a millisecond
    MOST_DETOURS = 1 << 24,
    MOST_OBJECTS = 1 << 20,
    ERRAND_TRIES = 50,
    ERRAND_POLLS = 10000,
    POLL_US = 500,
};

struct process {
    struct patcher *patcher;
    struct remote remote;
    struct pause_target target;
    struct stubs_errands errands;
    struct patched_file *files[STUBS_ERRANDS];
};

// The detours that one pause writes or takes away.
struct batch {
    const struct stubs_detour *detours;
    size_t count;
    uint64_t area, bias;
    const struct patched_file *file; // NULL if they are being taken away
};

// Code that has moved is run in the stub. A slot that is about to go is a jump that can be made
// now.
static uint64_t relocate(const void *context, uint64_t pc)
{
    const struct batch *batch = context;
    for (const struct stubs_detour *at = batch->detours; at < batch->detours + batch->count; at++)
        if (at->address == pc)
            return !batch->file && at->after[0] == 0xe9 ? batch->area + at->stub : pc;
    for (size_t i = 0; batch->file && i < batch->file->plan->moves.count; i++)
        if (batch->file->plan->moves.items[i].address == pc - batch->bias &&
            batch->file->layout.places[i])
            return batch->area + batch->file->layout.places[i];
    return pc;
}

static enum stubs_outcome outcome_of(enum pause_outcome outcome)
{
    return outcome == PAUSE_DONE      ? STUBS_WRITTEN
           : outcome == PAUSE_BUSY    ? STUBS_BUSY
           : outcome == PAUSE_CHANGED ? STUBS_CHANGED
                                      : STUBS_NO_PTRACE;
}

static bool is_unchanged(const struct process *process, const struct stubs_detour *detour)
{
    uint8_t now[sizeof detour->before];
    return detour->checked <= sizeof now &&
           remote_read(&process->remote, detour->address, now, detour->checked) &&
           memcmp(now, detour->before, detour->checked) == 0;
}

// `all` has every detour of an area. A function's go in one pause.
static enum stubs_outcome write_all(const struct process *process, struct batch all)
{
    enum pause_outcome outcome = PAUSE_DONE;
    const struct stubs_detour *next = all.detours, *end = next + all.count;
    // What was never written cannot be taken away, and the rest still can.
    while (next < end && (!outcome || (!all.file && outcome == PAUSE_CHANGED))) {
        VECTOR(struct code_write) writes = {0};
        struct batch batch = all;
        for (batch.detours = next;
             next < end && (writes.count < WRITES_PER_PAUSE || !next->starts_function); next++)
            if (next->size && next->size <= LONGEST_CALL_DETOUR)
                vector_push(&writes, (struct code_write){
                                         next->address, all.file ? next->before : next->after,
                                         all.file ? next->after : next->before, next->size});
        batch.count = (size_t)(next - batch.detours);
        if (all.file || !is_unchanged(process, next - 1))
            outcome =
                pause_and_write(&process->target, &(struct code_change){writes.items, writes.count,
                                                                        relocate, &batch});
        free(writes.items);
    }
    return outcome_of(outcome);
}

static bool put(const struct process *process, uint64_t address, const void *bytes, size_t size)
{
    return pwrite(process->remote.memory, bytes, size, (off_t)address) == (ssize_t)size;
}

static enum stubs_outcome fill_area(struct process *process, struct patched_file *file,
                                    const struct stubs_errand *errand)
{
    struct patched_area *area =
        patcher_place(process->patcher, file, process->target.pid, errand->bias, errand->area);
    if (!area)
        return STUBS_NO_ROOM;
    SCOPED(bytes_free) struct bytes bytes = area->pending;
    area->pending = (struct bytes){0};
    struct stubs_span span = file->layout.header.detours;
    struct batch all = {(const void *)(bytes.data + span.at), span.count, errand->area,
                        errand->bias, file};
    for (size_t i = 0; i < all.count; i++)
        if (!is_unchanged(process, &all.detours[i]))
            return STUBS_CHANGED;
    size_t skip = sizeof errand->header;
    if (!put(process, errand->area + skip, bytes.data + skip, bytes.size - skip))
        return STUBS_PROTECTED;
    enum stubs_outcome outcome = write_all(process, all);
    area->witness = all.detours[all.count - 1];
    area->witness.size = outcome == STUBS_WRITTEN ? area->witness.size : 0;
    return outcome;
}

// The runtime declines if the thread that it is given may hold its lock.
static enum stubs_outcome run_errands(struct process *process)
{
    struct stubs_errands *errands = &process->errands;
    uint64_t at = process->remote.control.errands;
    for (int tries = 0; tries < ERRAND_TRIES; tries++) {
        errands->state = ERRANDS_ASKED;
        if (!put(process, at, errands, sizeof *errands))
            return STUBS_PROTECTED;
        enum pause_outcome outcome = pause_and_divert(&process->target, errands->entry);
        if (outcome)
            return outcome_of(outcome);
        uint32_t state = ERRANDS_ASKED;
        for (int polls = 0; state < ERRANDS_DONE && polls < ERRAND_POLLS; polls++) {
            usleep(POLL_US);
            if (!remote_read(&process->remote, at + offsetof(struct stubs_errands, state), &state,
                             sizeof state))
                return STUBS_BUSY;
        }
        uint32_t count = errands->count;
        if (state == ERRANDS_DONE &&
            remote_read(&process->remote, at + offsetof(struct stubs_errands, all), errands->all,
                        count * sizeof *errands->all))
            return STUBS_PENDING;
        if (state != ERRANDS_DECLINED)
            break;
    }
    return STUBS_BUSY;
}

static void patch_gathered(struct process *process)
{
    struct stubs_errands *errands = &process->errands;
    enum stubs_outcome all = !errands->count                ? STUBS_PENDING
                             : process->patcher->left_alone ? STUBS_FRAGILE
                                                            : run_errands(process);
    for (size_t i = 0; i < errands->count; i++) {
        const struct stubs_errand *errand = &errands->all[i];
        patched_file_note(process->files[i], all ? all
                                             : errand->area
                                                 ? fill_area(process, process->files[i], errand)
                                                 : STUBS_NO_ROOM);
    }
    errands->count = 0;
}

// False if this is not the first mapping of the file's code.
static bool find_bias(const struct binary *binary, const struct mapping *mapping, uint64_t *bias)
{
    GElf_Phdr segment;
    for (int i = 0; gelf_getphdr(binary->file.elf, i, &segment); i++) {
        if (segment.p_type != PT_LOAD || !(segment.p_flags & PF_X))
            continue;
        *bias = mapping->start + (segment.p_offset - mapping->offset) - segment.p_vaddr;
        return segment.p_offset - mapping->offset < (uint64_t)sysconf(_SC_PAGESIZE);
    }
    return false;
}

// A library that has been unloaded and loaded again has lost its detours.
static bool is_dealt_with(const struct process *process, const struct catalog_file *file,
                          uint64_t bias, uint64_t address)
{
    const struct patched_area *area = patcher_find(process->patcher, process->target.pid, address);
    return area && area->file->file == file && area->bias == bias &&
           !(area->witness.size && is_unchanged(process, &area->witness));
}

static bool gather(const struct mapping *mapping, const void *context)
{
    struct process *process = (struct process *)context;
    struct patcher *patcher = process->patcher;
    pid_t pid = process->target.pid;
    struct catalog_file *file =
        mapping->executable ? catalog_open_mapping(patcher->catalog, pid, mapping) : NULL;
    uint64_t bias;
    if (!file || !find_bias(file->binary, mapping, &bias) ||
        is_dealt_with(process, file, bias, mapping->end - 1))
        return false;
    struct patched_file *patched = patcher_load(patcher, file, pid, bias, mapping->end);
    if (!patched)
        return false;
    if (process->errands.count == STUBS_ERRANDS)
        patch_gathered(process);
    process->files[process->errands.count] = patched;
    struct stubs_errand *errand = &process->errands.all[process->errands.count++];
    const struct stubs *layout = &patched->layout;
    uint64_t dynamic = patched->plan->code->dynamic;
    *errand = (struct stubs_errand){
        bias,         dynamic ? bias + dynamic : 0, bias + layout->low, bias + layout->high,
        layout->size, .header = layout->header};
    errand->header.text += bias;
    errand->header.text_end += bias;
    snprintf(errand->path, sizeof errand->path, "%.*s", (int)sizeof errand->path - 1,
             mapping->path);
    return false;
}

// Looks at every file before any is patched: a pattern that names a function with sleds asks for no
// patch, and a goroutine's stack has no room for an errand.
static bool survey(const struct mapping *mapping, const void *context)
{
    const struct process *process = context;
    struct patcher *patcher = process->patcher;
    struct catalog_file *file =
        mapping->executable ? catalog_open_mapping(patcher->catalog, process->target.pid, mapping)
                            : NULL;
    if (file && file->sled_count)
        choice_flags(patcher->choice, file);
    patcher->left_alone |= file && binary_section(file->binary, ".gopclntab", NULL);
    return false;
}

static bool has_shadow_stack(pid_t pid)
{
    char status[4096];
    return proc_read(status, sizeof status, "/proc/%d/status", pid) &&
           strstr(status, "x86_Thread_features:\tshstk");
}

static bool open_process(struct process *process, pid_t pid, uint64_t control_at)
{
    struct remote *remote = &process->remote;
    if (!remote_open(remote, pid, IGNORE_ERROR) || !remote_lock(remote, control_at, IGNORE_ERROR) ||
        remote->control.owner == OWNER_PROGRAM ||
        !remote_read(remote, remote->control.errands, &process->errands, sizeof process->errands))
        return false;
    process->target = (struct pause_target){pid, remote->memory, process->errands.transfer};
    process->errands.count = 0;
    return true;
}

static void remove_all(const struct process *process)
{
    const struct remote *remote = &process->remote;
    struct stubs_header header;
    for (uint64_t at = process->errands.areas, seen = 0, start; at && seen++ < MOST_OBJECTS;) {
        // See struct stubs_errands.
        uint64_t row[2];
        if (!remote_read(remote, at, row, sizeof row))
            return;
        at = row[0];
        start = row[1];
        if (!start || !remote_read(remote, start, &header, sizeof header) ||
            header.detours.count > MOST_DETOURS)
            continue;
        SCOPED(free_pointer)
        struct stubs_detour *detours = xcalloc(header.detours.count + 1, sizeof *detours);
        if (remote_read(remote, start + header.detours.at, detours,
                        header.detours.count * sizeof *detours))
            write_all(process, (struct batch){detours, header.detours.count, .area = start});
    }
}

void detours_install(struct patcher *patcher, pid_t pid, uint64_t control_at)
{
    if (!patcher_wants_any(patcher))
        return;
    struct process process = {.patcher = patcher, .remote = REMOTE_CLOSED};
    struct mapping mapping;
    if (open_process(&process, pid, control_at)) {
        proc_find_mapping(pid, survey, &process, &mapping);
        patcher->left_alone |= has_shadow_stack(pid);
        patcher->wanted = patcher_wants_any(patcher);
        // An earlier recording may have left its own, for other functions.
        if (patcher->wanted && !patcher->asked && !patcher->left_alone)
            remove_all(&process);
        patcher->asked = true;
        if (patcher->wanted)
            proc_find_mapping(pid, gather, &process, &mapping);
        patch_gathered(&process);
    }
    remote_close(&process.remote);
}

void detours_remove(pid_t pid, uint64_t control_at)
{
    struct process process = {.remote = REMOTE_CLOSED};
    if (open_process(&process, pid, control_at) && process.remote.control.owner == OWNER_NONE)
        remove_all(&process);
    remote_close(&process.remote);
}
