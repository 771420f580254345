#include "runtime/engine/patch/detours.h"

#include <fcntl.h>
#include <link.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "runtime/engine/arena/question.h"
#include "runtime/engine/objects.h"
#include "runtime/engine/patch/areas.h"
#include "runtime/engine/patch/hooks.h"
#include "runtime/engine/recording.h"
#include "runtime/engine/sites/landing.h"
#include "runtime/os/heap.h"
#include "runtime/os/sandbox.h"
#include "runtime/os/text.h"

// An object that the loader has, and that the recorder has been offered.
struct loaded {
    struct loaded *next;
    uintptr_t bias, dynamic;
    struct area *area; // NULL if nothing of it is patched
    bool present;      // found by the scan in progress
};

static struct stubs_errands errands;
// The loader's own lock guards these, as it guards the list that they follow. An errand may add to
// ours as well, so that changes only under the runtime's lock.
static struct loaded *all_loaded;
static const struct namespace
{
    struct r_debug base;
    const struct namespace *next; // another namespace, from version 2
}
*rendezvous;

// One object on its way to being patched.
struct job {
    struct conversation talk;
    struct stubs_question question; // and the latest answer
    const char *path;
    struct stubs_header *header;
};

static bool ask(struct job *job)
{
    struct stubs_question *ours = &job->question;
    size_t room = question_room(&job->talk) - sizeof *ours;
    size_t size = ours->outcome ? 0
                  : ours->area  ? MIN(room, ours->filled - ours->offset)
                                : MIN(room, text_length(job->path) + 1);
    uint32_t index;
    struct stubs_question *shared =
        question_begin(&job->talk, BUFFER_STUBS, sizeof *ours + size, &index);
    if (!shared)
        return false;
    *shared = *ours;
    shared->count = (uint32_t)size;
    if (!ours->area)
        memcpy(shared + 1, job->path, size);
    if (!question_ask(&job->talk, index))
        return false;
    bool answered = ours->outcome || !ours->area || shared->count == size;
    if (!ours->area)
        *ours = *shared;
    else if (answered)
        memcpy((char *)ours->area + ours->offset, shared + 1, size);
    ours->offset += ours->area ? size : 0;
    question_end(&job->talk, index);
    return answered;
}

static void scan(void);

// The loader calls its hook as an empty function, which its compiler may know to change no
// register.
static ARCH_KEEPS_REGISTERS void loader_changed(void)
{
    scan();
}

static bool seal(struct stubs_header *header, size_t size)
{
    header->hooks[HOOK_LOADER] = (uintptr_t)loader_changed;
    header->hooks[HOOK_FIND_OBJECT] = (uintptr_t)areas_find_object;
    header->hooks[HOOK_SYSTEM_CALL] = HOOK_ADDRESS(hook_system_call);
    return sys(SYS_mprotect, header, size, PROT_READ | PROT_EXEC) == 0;
}

static enum stubs_outcome fetch_area(struct job *job)
{
    struct stubs_question *question = &job->question;
    job->header = question->filled >= sizeof *job->header && question->filled <= question->size
                      ? landing_map_near(question->low, question->high, question->size)
                      : NULL;
    question->area = (uintptr_t)job->header;
    while (job->header && question->offset < question->filled)
        if (!ask(job))
            return STUBS_NO_ROOM;
    if (!job->header)
        return STUBS_NO_ROOM;
    return seal(job->header, question->size) ? STUBS_PENDING : STUBS_PROTECTED;
}

static bool code_is_as_expected(const struct stubs_header *header)
{
    const struct stubs_detour *detours = area_part(header, header->detours);
    for (const struct stubs_detour *at = detours; at < detours + header->detours.count; at++)
        for (size_t i = 0; i < at->checked; i++)
            if (((const uint8_t *)at->address)[i] != at->before[i])
                return false;
    return true;
}

static bool protect_code(const struct stubs_header *header, int protection)
{
    for (size_t i = 0; i < STUBS_SEGMENTS && header->segments[i].end; i++) {
        uintptr_t start = header->segments[i].start & -sys_page_size();
        if (sys(SYS_mprotect, start, header->segments[i].end - start, protection) < 0)
            return false;
    }
    return true;
}

static enum stubs_outcome write_detours(const struct stubs_header *header)
{
    const struct stubs_detour *detours = area_part(header, header->detours);
    HOLD_SIGNALS();
    bool writable = protect_code(header, PROT_READ | PROT_WRITE | PROT_EXEC);
    for (size_t i = 0; writable && i < header->detours.count; i++)
        memcpy((void *)detours[i].address, detours[i].after, detours[i].size);
    protect_code(header, PROT_READ | PROT_EXEC);
    return writable ? STUBS_WRITTEN : STUBS_PROTECTED;
}

// Hands the area's sleds to the engine, which tells the recorder of them if there is one.
static struct area *adopt(const struct stubs_header *header, size_t size, const char *path)
{
    struct area *area;
    {
        HOLD_LOCK();
        area = areas_add(header, size);
        errands.areas = (uintptr_t)areas_first();
    }
    struct object *object = area ? objects_add_stubs(header, path) : NULL;
    if (object && control.owner == OWNER_RECORDER)
        recording_add_object(object);
    return area;
}

static bool begin(struct job *job)
{
    HOLD_LOCK();
    sessions_notice_fork();
    struct session *session = session_find(FUNCTION_RECORDED);
    if (session && session->config.launched)
        conversation_begin(&job->talk, session);
    return job->talk.session;
}

// A filter that the program has added since it started may kill it for making code writable.
static bool is_sandboxed(void)
{
    static bool known;
    static uint32_t at_start;
    HOLD_LOCK();
    uint32_t filters = sandbox_filters();
    at_start = known ? at_start : filters;
    known = true;
    return filters > at_start;
}

static void offer(struct loaded *loaded, uintptr_t address, const char *path, bool is_idle)
{
    struct job job = {.question = {loaded->bias, loaded->dynamic, .address = address},
                      .path = path};
    if (!begin(&job))
        return;
    enum stubs_outcome outcome = STUBS_PENDING;
    if (ask(&job) && job.question.size) {
        outcome = !is_idle ? STUBS_THREADS : is_sandboxed() ? STUBS_SANDBOXED : fetch_area(&job);
        if (!outcome && !code_is_as_expected(job.header))
            outcome = STUBS_CHANGED;
    }
    conversation_end(&job.talk);
    if (job.header && !outcome)
        outcome = (loaded->area = adopt(job.header, job.question.size, path))
                      ? write_detours(job.header)
                      : STUBS_NO_ROOM;
    if (job.header && !loaded->area)
        sys(SYS_munmap, job.header, job.question.size);
    job.talk.session = NULL;
    job.question.outcome = outcome;
    if (outcome && begin(&job)) {
        ask(&job);
        conversation_end(&job.talk);
    }
}

static void forget(struct loaded **link)
{
    struct loaded *loaded = *link;
    if (loaded->area)
        objects_remove(area_part(loaded->area->header, loaded->area->header->sites));
    HOLD_LOCK();
    if (loaded->area)
        areas_remove(loaded->area);
    *link = loaded->next;
    heap_give(loaded, sizeof *loaded);
}

static struct loaded *remember(uintptr_t bias, uintptr_t dynamic, bool present)
{
    HOLD_LOCK();
    struct loaded **end = &all_loaded;
    while (*end && ((*end)->bias != bias || (*end)->dynamic != dynamic))
        end = &(*end)->next;
    if (!*end && (*end = heap_take(sizeof **end)))
        **end = (struct loaded){.bias = bias, .dynamic = dynamic, .present = present};
    return *end;
}

// Both lists are mostly in one order, so the search starts after the last that was found.
static struct loaded *find_loaded(const struct link_map *map, struct loaded *last)
{
    struct loaded *const starts[] = {last, all_loaded};
    for (size_t i = 0; i < COUNT_OF(starts); i++)
        for (struct loaded *at = starts[i]; at; at = at->next)
            if (at->bias == map->l_addr && at->dynamic == (uintptr_t)map->l_ld)
                return at;
    return NULL;
}

#define EACH_NAMESPACE(space)                                 \
    for (const struct namespace *space = rendezvous; (space); \
         (space) = (space)->base.r_version >= 2 ? (space)->next : NULL)

// Those that have gone are forgotten first, since a new one may have taken their place.
static void forget_unloaded(void)
{
    struct loaded *last = NULL;
    EACH_NAMESPACE(space)
    for (const struct link_map *map = space->base.r_map; map; map = map->l_next)
        if ((last = find_loaded(map, last)))
            last->present = true;
    for (struct loaded **link = &all_loaded; *link;) {
        if ((*link)->present) {
            (*link)->present = false;
            link = &(*link)->next;
        } else {
            forget(link);
        }
    }
}

static void offer_new(bool are_idle)
{
    struct loaded *last = NULL;
    EACH_NAMESPACE(space)
    {
        for (const struct link_map *map = space->base.r_map; map; map = map->l_next) {
            if ((last = find_loaded(map, last)) ||
                !(last = remember(map->l_addr, (uintptr_t)map->l_ld, false)))
                continue;
            offer(last, last->dynamic, *map->l_name ? map->l_name : "/proc/self/exe", are_idle);
        }
    }
}

static void scan(void)
{
    EACH_NAMESPACE(space)
    if (space->base.r_state != RT_CONSISTENT)
        return;
    forget_unloaded();
    offer_new(true);
}

static int look_at_program(struct dl_phdr_info *info, size_t size, void *program)
{
    (void)size;
    *(struct dl_phdr_info *)program =
        (struct dl_phdr_info){.dlpi_addr = info->dlpi_addr, .dlpi_phdr = info->dlpi_phdr};
    for (const ElfW(Phdr) *at = info->dlpi_phdr; at < info->dlpi_phdr + info->dlpi_phnum; at++)
        if (at->p_type == PT_DYNAMIC)
            for (const ElfW(Dyn) *entry = (const void *)(info->dlpi_addr + at->p_vaddr);
                 entry->d_tag != DT_NULL; entry++)
                if (entry->d_tag == DT_DEBUG)
                    rendezvous = (const void *)entry->d_un.d_ptr;
    return 1;
}

// /proc/self/task has a link for each thread, and two of its own.
static bool has_one_thread(void)
{
    struct stat tasks;
    return sys(SYS_newfstatat, AT_FDCWD, "/proc/self/task", &tasks, 0) == 0 && tasks.st_nlink <= 3;
}

static void run_errand(struct stubs_errand *errand)
{
    // A scan may be halfway, and must not take the object for one that has gone.
    struct loaded *loaded = remember(errand->bias, errand->dynamic, true);
    struct stubs_header *header =
        loaded ? landing_map_near(errand->low, errand->high, errand->size) : NULL;
    if (!header)
        return;
    // An earlier recording's area stays mapped, since a thread may be in it.
    if (loaded->area)
        objects_remove(area_part(loaded->area->header, loaded->area->header->sites));
    *header = errand->header;
    loaded->area = seal(header, errand->size) ? adopt(header, errand->size, errand->path) : NULL;
    if (loaded->area)
        errand->area = (uintptr_t)header;
    else
        sys(SYS_munmap, header, errand->size);
}

void detours_run_errands(void)
{
    // The thread may have been stopped anywhere, also while it held the lock.
    uint32_t asked = ERRANDS_ASKED, next = page.lock ? ERRANDS_DECLINED : ERRANDS_RUNNING;
    if (!atomic_compare_exchange_strong(&errands.state, &asked, next) || next == ERRANDS_DECLINED)
        return;
    for (size_t i = 0; i < errands.count; i++)
        run_errand(&errands.all[i]);
    errands.state = ERRANDS_DONE;
}

void detours_start(void)
{
    struct dl_phdr_info program = {0};
    dl_iterate_phdr(look_at_program, &program);
    errands.entry = HOOK_ADDRESS(hook_errands);
    errands.transfer = HOOK_ADDRESS(hook_transfer);
    control.errands = (uintptr_t)&errands;
    if (!process_variable(STUBS_VARIABLE))
        return;
    recording_start();
    struct loaded *alone = rendezvous ? NULL : remember(program.dlpi_addr, 0, false);
    if (alone)
        offer(alone, (uintptr_t)program.dlpi_phdr, "/proc/self/exe", has_one_thread());
    else
        offer_new(has_one_thread());
}
