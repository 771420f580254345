#include "record/account.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "base/units.h"
#include "record/control/launch.h"
#include "record/control/obstacles.h"

// A file that was mapped this recently by a process that still runs may yet be announced.
enum { LOADING_NS = 100000000 };

static void add_shortfall(struct shortfalls *list, struct shortfall more)
{
    for (struct shortfall *known = list->items; known < list->items + list->count; known++) {
        if (strcmp(known->name, more.name) == 0 && strcmp(known->why, more.why) == 0) {
            known->processes += more.processes;
            return;
        }
    }
    more.name = xstrdup(more.name);
    more.why = xstrdup(more.why);
    vector_push(list, more);
}

static void free_shortfalls(struct shortfalls *list)
{
    for (size_t i = 0; i < list->count; i++) {
        free(list->items[i].name);
        free(list->items[i].why);
    }
    free(list->items);
    *list = (struct shortfalls){0};
}

static bool is_due(const struct life *life, const struct loaded_file *loaded)
{
    return life->over || monotonic_ns() - loaded->time > LOADING_NS;
}

// Whether the process was running when we attached, and so was patched from outside.
static bool was_attached(const struct account *account, const struct life *life)
{
    return life->pid == account->attached && !life->began;
}

// Returns false if nothing is known to be wrong with the library itself.
static bool judge_library(const struct life *life, struct catalog_file *file,
                          struct shortfalls *list)
{
    SCOPED(free_pointer)
    char *why =
        file != life->program && file != life->runtime ? obstacle_in_library(file->binary) : NULL;
    if (why)
        add_shortfall(list, (struct shortfall){file->path, why, true, life->pid, 1});
    return why;
}

static void judge_files(const struct life *life, struct shortfalls *list)
{
    SCOPED(pointer_map_free) struct pointer_map placed = {0};
    for (size_t i = 0; life->tracee && i < life->tracee->objects.count; i++)
        pointer_put(&placed, (uintptr_t)life->tracee->objects.items[i].file, life);
    for (size_t i = 0; i < life->files.count; i++) {
        struct catalog_file *file = life->files.items[i].file;
        // A process that makes no call while we are attached never becomes a tracee.
        bool traced =
            life->tracee ? pointer_get(&placed, (uintptr_t)file) != NULL : file->announced;
        if (!traced && is_due(life, &life->files.items[i]) && !judge_library(life, file, list))
            add_shortfall(list, (struct shortfall){
                                    file->path,
                                    "it has sleds and was mapped as code, but the runtime never "
                                    "heard of them. If it did finish loading, link it again "
                                    "through `fluoro cc`",
                                    true, life->pid, 1});
    }
}

static char *why_untraced(const struct account *account, const struct life *life)
{
    char *why = life->program ? obstacle_in_file(&life->program->identity) : NULL;
    why = why || !life->runtime ? why : obstacle_in_runtime(life->runtime->binary);
    if (why || life->cause)
        return why ? why : xstrdup(life->cause);
    if (life->hidden)
        return xstrdup("its exec changed its privileges, as that of sudo does. Such a program "
                       "ignores the recorder, and the kernel tells nothing of what it runs; start "
                       "the recorder with those privileges");
    if (!life->runtime)
        return xstrdup("it has sleds but no runtime, since none was linked in or preloaded; link "
                       "it through `fluoro cc`");
    if (account->attached)
        return xstrdup("it is a new program, and an attached recorder follows a process only until "
                       "that runs another; attach to it with -p");
    return xstrdup("it never reached the recorder, and showed no cause. It needs " ARENA_VARIABLE
                   " in its environment, which `env -i` and sudo remove, and no seccomp filter "
                   "that might kill it for recording");
}

// A runtime joins the arena with its first object, so it may have had no reason to.
static bool had_nothing_to_announce(const struct life *life, struct shortfalls *list)
{
    size_t explained = 0;
    for (size_t i = 0; life->runtime && i < life->files.count; i++)
        explained += judge_library(life, life->files.items[i].file, list);
    return explained == life->files.count;
}

static void judge(const struct account *account, const struct life *life, struct shortfalls *list)
{
    if (life->tracee || (was_attached(account, life) && life->runtime)) {
        judge_files(life, list);
    } else if (life->hidden || (life->files.count && is_due(life, life->files.items) &&
                                !had_nothing_to_announce(life, list))) {
        SCOPED(free_pointer) char *why = why_untraced(account, life);
        add_shortfall(list, (struct shortfall){(char *)life->name, why, false, life->pid, 1});
    }
}

static bool enter_mapping(const struct mapping *mapping, const void *context)
{
    struct account *account = (struct account *)context;
    struct kernel_record record = {
        .kind = KERNEL_MMAP,
        .pid = (uint32_t)account->attached,
        .mapping = {mapping->start, mapping->end, mapping->offset, mapping->inode, mapping->path}};
    if (mapping->executable)
        lives_take(&account->lives, &record);
    return false;
}

void account_survey(struct account *account)
{
    struct mapping mapping;
    proc_find_mapping(account->attached, enter_mapping, account, &mapping);
}

void account_expect(struct account *account, pid_t pid, const char *command)
{
    SCOPED(free_pointer) char *path = launch_find(command);
    struct catalog_file *file = path ? catalog_open(account->lives.catalog, path, path) : NULL;
    struct life *life = lives_latest(&account->lives, pid);
    snprintf(life->name, sizeof life->name, "%s", path_base(command));
    life->program = file;
    life->looked = life->expected = true;
    if (file)
        life_add_file(life, file, 0);
}

static bool could_be(const struct account *account, const struct life *life,
                     const struct tracee *tracee)
{
    uint64_t started = tracee->facts.started;
    if (life->tracee || life->settled ||
        (life->began && timebase_tick_at(account->timebase, life->began) > started))
        return false;
    if (tracee->pid)
        return life->pid == tracee->pid;
    // It lived in a container, and had gone before its id could be translated.
    return life->over && life->runtime &&
           timebase_tick_at(account->timebase, MAX(life->last_exit, life->replaced)) > started;
}

const struct life *account_admit(struct account *account, const struct tracee *tracee)
{
    for (size_t i = account->lives.all.count; i-- > 0;) {
        struct life *life = account->lives.all.items[i];
        if (could_be(account, life, tracee)) {
            life->tracee = tracee;
            pointer_put(&account->by_row, tracee->row, life);
            return life;
        }
    }
    return NULL;
}

const struct life *account_life(const struct account *account, const struct tracee *tracee)
{
    return pointer_get(&account->by_row, tracee->row);
}

static void settle(struct account *account, struct life *life)
{
    judge(account, life, &account->finished);
    life->tracee = NULL;
    life->settled = true;
}

void account_dismiss(struct account *account, const struct tracee *tracee)
{
    struct life *life = pointer_get(&account->by_row, tracee->row);
    if (life)
        settle(account, life);
    pointer_put(&account->by_row, tracee->row, NULL);
}

void account_refusal(struct account *account, pid_t pid, char *why)
{
    // A stranger may have connected too.
    struct life *life = pointer_get(&account->lives.latest, pid);
    if (!life) {
        free(why);
        return;
    }
    free(life->cause);
    life->cause = why;
    life->looked = true;
}

void account_review(struct account *account)
{
    for (size_t i = 0; i < account->lives.all.count; i++) {
        struct life *life = account->lives.all.items[i];
        if (life->tracee || life->settled)
            continue;
        if (life->closing)
            settle(account, life);
        else if (!life->over && !life->looked && life->files.count && !account->attached)
            life->cause = obstacle_in_process(life->pid, account->nonce, &life->looked);
        life->closing = life->over;
    }
    lives_sweep(&account->lives);
}

static char *describe(const struct shortfall *shortfall)
{
    if (shortfall->is_library)
        return xasprintf("the calls in %s", shortfall->name);
    if (shortfall->processes == 1)
        return xasprintf("the calls of process %d (%s)", shortfall->first_pid, shortfall->name);
    return xasprintf("the calls of %s processes (%s), the first of which was %d",
                     format_count(shortfall->processes).text, shortfall->name,
                     shortfall->first_pid);
}

void account_write(struct account *account, struct trace_writer *writer)
{
    struct shortfalls *list = &account->finished;
    for (size_t i = 0; i < account->lives.all.count; i++)
        if (!account->lives.all.items[i]->settled)
            judge(account, account->lives.all.items[i], list);
    for (size_t i = 0; i < list->count; i++) {
        SCOPED(free_pointer) char *what = describe(&list->items[i]);
        trace_writer_missing(writer, what, "%s", list->items[i].why);
    }
    account->told |= list->count != 0;
    free_shortfalls(list);
}

void account_free(struct account *account)
{
    lives_free(&account->lives);
    free_shortfalls(&account->finished);
    pointer_map_free(&account->by_row);
}
