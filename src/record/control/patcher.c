#include "record/control/patcher.h"

#include "base/text.h"
#include "base/units.h"
#include "format/event.h"
#include "patch/code.h"
#include "symbols/code.h"

// Processes come and go, and the stubs of those that began earliest are forgotten past this.
enum { MOST_AREAS = 1 << 14, MOST_NAMED_REFUSALS = 8 };

// The engine gives an object as many ids as it has sites, and these must cover the file's
// functions.
static void choose_functions(struct patcher *patcher, struct patched_file *patched)
{
    struct catalog_file *file = patched->file;
    const struct plan *plan = patched->plan;
    plan_add_functions(plan, file->binary);
    catalog_grow(file, binary_function_count(file->binary));
    const uint16_t *flags = choice_flags(patcher->choice, file);
    size_t sites = 0;
    bool any_named = false;
    for (size_t i = 0; i < plan->functions.count; i++) {
        const struct plan_function *function = &plan->functions.items[i];
        uint32_t id = binary_id_at(file->binary, function->address);
        if (function->refusal || id > file->id_count || !(flags[id] & FUNCTION_RECORDED))
            continue;
        patched->ids[i] = id;
        any_named |= flags[id] & CHOICE_PROTECTED;
        for (size_t k = 0; k < function->move_count; k++)
            sites += __builtin_popcount(plan->moves.items[function->first_move + k].flags &
                                        (MOVE_ENTRY | MOVE_EXIT));
    }
    catalog_grow(file, sites);
    if (patched->is_libc && !any_named)
        binary_skip_system_lines(file->binary);
}

bool patcher_wants_any(const struct patcher *patcher)
{
    return patcher->waits || choice_wants_patches(patcher->choice);
}

static void plan_file(struct patcher *patcher, struct patched_file *patched)
{
    struct catalog_file *file = patched->file;
    // This notes which patterns name functions with sleds, and so need no patch.
    choice_flags(patcher->choice, file);
    bool wanted = choice_may_patch(patcher->choice, file->binary);
    patched->is_libc = plan_has_hooks(file->binary);
    // A static program has the C library in it.
    patched->hooks_waits =
        patcher->waits && (patched->is_libc ? binary_section(file->binary, ".interp", NULL)
                                            : !binary_section(file->binary, ".dynsym", NULL));
    if (!wanted && !patched->hooks_waits && !(patcher_wants_any(patcher) && patched->is_libc))
        return;
    struct error err;
    patched->plan = plan_open(file->binary, true, &err);
    if (!patched->plan) {
        if (wanted || patched->hooks_waits)
            vector_push(&patcher->unpatchable, xstrdup(err.message));
        return;
    }
    patched->ids = xcalloc(patched->plan->functions.count + 1, sizeof *patched->ids);
    if (wanted)
        choose_functions(patcher, patched);
    stubs_build(&patched->layout, &(struct stubs_request){patched->plan, patched->ids,
                                                          file->id_count, patched->hooks_waits});
}

void patcher_expect(struct patcher *patcher, const char *path)
{
    // A pattern that names one of the program's functions with sleds asks for no patch.
    struct catalog_file *program = path && choice_wants_patches(patcher->choice)
                                       ? catalog_open(patcher->catalog, path, path)
                                       : NULL;
    if (program)
        choice_flags(patcher->choice, program);
    patcher->wanted = patcher_wants_any(patcher);
    if (patcher->wanted)
        setenv(STUBS_VARIABLE, "1", 1);
    else
        unsetenv(STUBS_VARIABLE);
}

struct patched_file *patcher_load(struct patcher *patcher, struct catalog_file *file, pid_t pid,
                                  uint64_t bias, uint64_t end)
{
    struct patched_file *patched = pointer_get(&patcher->files, (uintptr_t)file);
    if (!patched) {
        patched = xcalloc(1, sizeof *patched);
        patched->file = file;
        binary_address_of_offset(file->binary, 0, &patched->first);
        pointer_put(&patcher->files, (uintptr_t)file, patched);
        plan_file(patcher, patched);
    }
    struct patched_area *areas = patcher->areas.items;
    if (patcher->areas.count == MOST_AREAS) {
        for (size_t i = 0; i < MOST_AREAS / 2; i++)
            bytes_free(&areas[i].pending);
        memmove(areas, areas + MOST_AREAS / 2, MOST_AREAS / 2 * sizeof *areas);
        patcher->areas.count = MOST_AREAS / 2;
    }
    end = patched->plan ? MAX(end, bias + patched->plan->code->end) : end;
    vector_push(&patcher->areas, (struct patched_area){patched, pid, bias, .end = end});
    return patched->layout.rows.count ? patched : NULL;
}

void patched_file_note(struct patched_file *file, enum stubs_outcome outcome)
{
    if (outcome == STUBS_WRITTEN)
        file->written = true;
    else if (outcome < STUBS_OUTCOMES)
        file->failures |= 1U << outcome;
}

static struct patched_area *latest_area(const struct patcher *patcher,
                                        const struct patched_file *file, pid_t pid, uint64_t bias)
{
    for (struct patched_area *area = patcher->areas.items + patcher->areas.count;
         area-- != patcher->areas.items;)
        if (area->file == file && area->pid == pid && area->bias == bias)
            return area;
    return NULL;
}

struct patched_area *patcher_place(struct patcher *patcher, const struct patched_file *file,
                                   pid_t pid, uint64_t bias, uint64_t start)
{
    struct patched_area *area = latest_area(patcher, file, pid, bias);
    if (!area)
        return NULL;
    bytes_free(&area->pending);
    area->pending = stubs_relocate(&file->layout, bias, start);
    area->start = area->pending.size ? start : 0;
    return area->start ? area : NULL;
}

// The process names the file only in its first question. Later ones come with the answer's `file`.
static struct patched_file *file_asked_of(struct patcher *patcher, pid_t pid,
                                          const struct stubs_question *question, const char *path)
{
    if (question->file)
        return question->file <= patcher->catalog->files.count
                   ? pointer_get(&patcher->files,
                                 (uintptr_t)patcher->catalog->files.items[question->file - 1])
                   : NULL;
    SCOPED(free_pointer) char *name = xasprintf("%.*s", (int)question->count, path);
    struct catalog_file *file = catalog_locate(patcher->catalog, pid, question->address, name);
    struct patched_file *patched =
        file ? patcher_load(patcher, file, pid, question->bias, question->dynamic) : NULL;
    if (patched && question->dynamic &&
        question->dynamic != question->bias + patched->plan->code->dynamic) {
        patched->failures |= 1 << STUBS_CHANGED;
        return NULL;
    }
    return patched;
}

static void send_bytes(struct patcher *patcher, pid_t pid, const struct patched_file *file,
                       const struct stubs_question *question, struct stubs_question *shared)
{
    struct patched_area *area =
        question->offset ? latest_area(patcher, file, pid, question->bias)
                         : patcher_place(patcher, file, pid, question->bias, question->area);
    if (!area || question->offset > area->pending.size ||
        question->count > area->pending.size - question->offset)
        return;
    memcpy(shared + 1, area->pending.data + question->offset, question->count);
    shared->count = question->count;
    if (question->offset + question->count == area->pending.size)
        bytes_free(&area->pending);
}

void patcher_answer(struct patcher *patcher, pid_t pid, struct stubs_question *question,
                    size_t room)
{
    struct stubs_question asked = *question;
    question->count = 0;
    patcher->asked = true;
    struct patched_file *file =
        asked.count <= room ? file_asked_of(patcher, pid, &asked, (char *)(question + 1)) : NULL;
    if (!file || !file->plan)
        return;
    if (asked.outcome) {
        patched_file_note(file, asked.outcome);
    } else if (asked.area) {
        send_bytes(patcher, pid, file, &asked, question);
    } else {
        question->size = file->layout.size;
        question->filled = file->layout.bytes.size;
        question->low = asked.bias + file->layout.low;
        question->high = asked.bias + file->layout.high;
        for (question->file = 1; patcher->catalog->files.items[question->file - 1] != file->file;)
            question->file++;
    }
}

// A forked child has its parent's areas, so those of other processes count if its own have none.
const struct patched_area *patcher_find(const struct patcher *patcher, pid_t pid, uint64_t address)
{
    const struct patched_area *found = NULL;
    for (size_t i = patcher->areas.count; i-- && !(found && found->pid == pid);) {
        const struct patched_area *area = &patcher->areas.items[i];
        if ((!found || area->pid == pid) &&
            ((area->start && address - area->start < area->file->layout.size) ||
             (address >= area->bias + area->file->first && address < area->end)))
            found = area;
    }
    return found;
}

bool patcher_original(const void *context, pid_t pid, uint64_t *address, uint64_t *sp)
{
    const struct patched_area *found = patcher_find(context, pid, *address);
    const struct stub_row *row =
        found && found->start ? stubs_row_at(&found->file->layout, *address - found->start) : NULL;
    if (!row)
        return false;
    *address = found->bias + row->original;
    *sp += row->pushed;
    return row->is_probe;
}

// Whether another function that the resolver might choose in its place is the one that ran.
static bool other_choice_ran(const struct patched_file *patched, uint32_t address)
{
    const struct ifunc_choice *all = patched->plan->choices.items;
    for (size_t i = 0; i < patched->plan->choices.count; i++)
        for (size_t k = 0; all[i].function == address && k < patched->plan->choices.count; k++)
            if (all[k].resolver == all[i].resolver && all[k].function != address &&
                index_get(&patched->file->functions,
                          binary_id_at(patched->file->binary, all[k].function)) != NO_INDEX)
                return true;
    return false;
}

// One that the user named is missing from the answer. The rest of a library's are a remark.
static void report_refusals(const struct patcher *patcher, const struct patched_file *patched,
                            struct trace_writer *writer)
{
    struct catalog_file *file = patched->file;
    const uint16_t *flags = choice_flags(patcher->choice, file);
    size_t wanted = 0, refused = 0, named = 0;
    for (size_t i = 0; i < patched->plan->functions.count; i++) {
        const struct plan_function *function = &patched->plan->functions.items[i];
        uint32_t id = binary_id_at(file->binary, function->address);
        if (!id || id > file->id_count || binary_function_has_sleds(file->binary, id) ||
            !(flags[id] & FUNCTION_RECORDED))
            continue;
        wanted++;
        // The loader has private copies of many of the C library's functions.
        bool is_copy = function->refusal == REFUSAL_LOADER &&
                       function_of(file->binary, id)->binding == STB_LOCAL;
        if (is_copy || (function->refusal && other_choice_ran(patched, function->address)))
            continue;
        if (function->refusal && flags[id] & CHOICE_PROTECTED && named++ < MOST_NAMED_REFUSALS) {
            SCOPED(free_pointer)
            char *what = xasprintf("the calls of %s in %s", binary_function_name(file->binary, id),
                                   path_base(file->path));
            trace_writer_missing(writer, what, "it cannot be patched safely: %s",
                                 refusal_text(function->refusal));
        } else if (function->refusal > REFUSAL_LAST_EXPECTED) {
            refused++;
        }
    }
    if (refused) {
        SCOPED(free_pointer)
        char *sentence = xasprintf("%s of the %s functions chosen in %s cannot be patched safely; "
                                   "`fluoro list %s` says why",
                                   format_count(refused).text, format_count(wanted).text,
                                   path_base(file->path), file->path);
        trace_writer_note(writer, sentence);
    }
}

// From version 2.41, glibc makes every call that can be cancelled from one such function.
static void report_unseen_waits(const struct patched_file *patched, struct trace_writer *writer)
{
    for (size_t i = 0; patched->hooks_waits && i < patched->plan->functions.count; i++) {
        const struct plan_function *function = &patched->plan->functions.items[i];
        if (!function->may_wait || function->refusal != REFUSAL_ENTERED_INSIDE)
            continue;
        SCOPED(free_pointer)
        char *what = xasprintf("the waits that go through %s",
                               binary_function_at(patched->file->binary, function->address).name);
        trace_writer_missing(writer, what, "it cannot be patched safely: %s",
                             refusal_text(function->refusal));
    }
}

static void report_failures(const struct patched_file *patched, struct trace_writer *writer)
{
    static const char *const causes[] = {
        [STUBS_NO_ROOM] = "its stubs found no free memory within 2 GiB of its code",
        [STUBS_CHANGED] = "its code differs from its file, as after a breakpoint or an upgrade",
        [STUBS_PROTECTED] = "the system did not let its code be changed",
        [STUBS_SANDBOXED] = "the program had added a seccomp filter, which patching might violate",
        [STUBS_THREADS] = "other threads were running before the runtime started",
        [STUBS_BUSY] = "the process's threads could not all be held within 5 ms",
        [STUBS_NO_PTRACE] = "ptrace was refused, as it is while a debugger is attached",
        [STUBS_FRAGILE] = "a process with a shadow stack or Go code is patched only at launch"};
    const char *name = path_base(patched->file->path);
    SCOPED(free_pointer)
    char *what = patched->layout.header.sites.count
                     ? xasprintf("the patched calls of %s%s", name,
                                 patched->written ? " in some processes" : "")
                 : patched->hooks_waits
                     ? xasprintf("the waits in %s", name)
                     : xasprintf("what depends on the hooks in %s (libraries that load later, "
                                 "unwinding out of stubs)",
                                 name);
    for (size_t i = 0; i < COUNT_OF(causes); i++)
        if (causes[i] && patched->failures >> i & 1)
            trace_writer_missing(writer, what, "%s", causes[i]);
}

void patcher_report(const struct patcher *patcher, struct trace_writer *writer)
{
    if (patcher->waits && patcher->asked)
        trace_writer_has_blocking(writer);
    for (size_t i = 0; i < patcher->catalog->files.count; i++) {
        const struct patched_file *patched =
            pointer_get(&patcher->files, (uintptr_t)patcher->catalog->files.items[i]);
        if (patched && patched->plan) {
            report_refusals(patcher, patched, writer);
            report_unseen_waits(patched, writer);
            report_failures(patched, writer);
        }
    }
    for (size_t i = 0; i < patcher->unpatchable.count; i++)
        trace_writer_missing(writer, "the calls of a file", "%s", patcher->unpatchable.items[i]);
    if (!patcher->asked && patcher->wanted)
        trace_writer_missing(writer,
                             patcher->waits ? "waits, and the calls of functions that have no sleds"
                                            : "the calls of functions that have no sleds",
                             "no process loaded the runtime that patches them, which a static, "
                             "set-uid or emulated program does not; build it with `fluoro cc`");
}

void patcher_free(struct patcher *patcher)
{
    size_t slot = 0;
    for (struct patched_file *patched; (patched = pointer_next(&patcher->files, &slot));) {
        plan_close(&patched->plan);
        stubs_free(&patched->layout);
        free(patched->ids);
        free(patched);
    }
    pointer_map_free(&patcher->files);
    for (size_t i = 0; i < patcher->areas.count; i++)
        bytes_free(&patcher->areas.items[i].pending);
    free(patcher->areas.items);
    vector_free_each(&patcher->unpatchable);
}
