#include "runtime/engine/thread.h"

#include <errno.h>
#include <pthread.h>

#include "runtime/engine/sites/counters.h"
#include "runtime/os/heap.h"

enum {
    PROBES_PER_START = 2,
    // glibc keeps the first 32 keys' values in the thread itself, and calls calloc for others.
    INLINE_KEYS = 32,
    DESCRIPTOR_WORDS = 224,
    SMALLEST_STACK = 16 << 10,
    ABOVE_DESCRIPTOR = 256 << 10,
    GUESSED_STACK = 256 << 10,
};

__thread struct thread *current_thread;

static pthread_key_t key;
static bool key_usable;

void threads_start(void (*on_end)(void *thread))
{
    key_usable = pthread_key_create(&key, on_end) == 0 && key < INLINE_KEYS;
}

// glibc puts a thread's descriptor at the top of its stack, and notes the stack's address and size
// in it. Asking through pthread_getattr_np would call malloc, so look for the pair that fits.
static bool find_stack_in_descriptor(struct thread *thread, uintptr_t self)
{
#ifdef __GLIBC__
    const uintptr_t *words = (const uintptr_t *)self;
    for (size_t i = 0; i + 1 < DESCRIPTOR_WORDS; i++) {
        uintptr_t low = words[i], size = words[i + 1];
        if (low && low < self && size >= SMALLEST_STACK && size < low && low + size > self &&
            low + size - self <= ABOVE_DESCRIPTOR) {
            thread->stack_low = low;
            thread->stack_high = self;
            return true;
        }
    }
#endif
    return false;
}

// Runs with every register saved: it calls libc.
static void introduce(void *argument)
{
    struct thread *thread = argument;
    uintptr_t self = (uintptr_t)pthread_self();
    uintptr_t here = (uintptr_t)__builtin_frame_address(0);
    bool on_main_stack = here >= process.main_stack_low && here < process.main_stack_high;
    if (key_usable)
        pthread_setspecific(key, thread);
    if (!on_main_stack && find_stack_in_descriptor(thread, self))
        return;
    bool initial = on_main_stack || thread->tid == thread->pid;
    thread->stack_low = initial ? process.main_stack_low : self - GUESSED_STACK;
    thread->stack_high = initial ? process.main_stack_high : self;
}

// libc builds a thread's clock id from the id that it has noted, with no system call.
static void ask_libc_for_id(void *id)
{
    clockid_t clock = 0;
    pthread_getcpuclockid(pthread_self(), &clock);
    *(long *)id = ~clock >> 3;
}

uint32_t thread_own_id(void)
{
    long id = sys(SYS_gettid);
    if (id < 0)
        arch_call_preserving(ask_libc_for_id, &id);
    return (uint32_t)id;
}

static void enlist(struct thread *thread)
{
    thread->pid = page.pid;
    thread->tid = thread_own_id();
    thread->dying = false;
    thread->name_checks = THREAD_NAME_CHECKS;
    struct thread *first = page.threads;
    thread->next = first ? first : thread;
    thread->previous = first ? first->previous : thread;
    thread->next->previous = thread->previous->next = thread;
    page.threads = thread->next;
}

struct tracer *thread_tracer(struct thread *thread, const struct session *session)
{
    for (size_t i = 0; session && i < MAX_SESSIONS; i++)
        if (thread->tracers[i].session_serial == session->serial &&
            thread->tracers[i].pid == session->pid)
            return &thread->tracers[i];
    return NULL;
}

static bool reap(struct thread *thread)
{
    if (sys(SYS_tgkill, page.pid, thread->tid, 0) != -ESRCH)
        return false;
    // Acquire: pairs with the release that ended its last probe.
    (void)atomic_load_explicit(&thread->guard, memory_order_acquire);
    counters_hand_in(thread);
    for (size_t i = 0; i < MAX_SESSIONS; i++) {
        struct tracer *tracer = thread_tracer(thread, process.sessions[i]);
        if (tracer)
            tracer_hand_in(tracer, true);
    }
    for (size_t i = 0; i < MAX_SESSIONS; i++)
        tracer_bind(&thread->tracers[i], thread, NULL);
    thread->previous->next = thread->next;
    thread->next->previous = thread->previous;
    if (page.threads == thread)
        page.threads = thread->next == thread ? NULL : thread->next;
    thread->next = page.spare_threads;
    page.spare_threads = thread;
    return true;
}

void thread_mark_dying(struct thread *thread)
{
    thread->dying = true;
    thread->next_dying = NULL;
    if (page.dying)
        page.dying_last->next_dying = thread;
    else
        page.dying = thread;
    page.dying_last = thread;
}

static bool reap_oldest_dying(void)
{
    struct thread *thread = page.dying;
    page.dying = thread->next_dying;
    if (reap(thread))
        return true;
    thread_mark_dying(thread);
    return false;
}

bool threads_reap_dying(void)
{
    bool reaped = false;
    for (const struct thread *last = page.dying_last; page.dying;) {
        bool final = page.dying == last;
        reaped |= reap_oldest_dying();
        if (final)
            break;
    }
    return reaped;
}

// Each new thread checks on a few old ones, so the dead are found as fast as they come.
static void reap_some(void)
{
    for (int i = 0; i < PROBES_PER_START && page.dying; i++)
        reap_oldest_dying();
    // A thread whose first event came after its destructors never said that it was dying.
    struct thread *suspect = page.threads;
    if (!page.spare_threads && suspect) {
        page.threads = suspect->next;
        if (!suspect->dying)
            reap(suspect);
    }
}

static struct thread *take_thread(void)
{
    HOLD_LOCK_ALONE();
    sessions_notice_fork();
    // A vfork child runs on its parent's thread, and must not give that thread its own id.
    if (process_is_another())
        return NULL;
    reap_some();
    struct thread *thread = page.spare_threads;
    if (thread)
        page.spare_threads = thread->next;
    else
        thread = heap_take(sizeof *thread);
    if (!thread)
        return NULL;
    thread->guard = 0;
    thread->gate = GATE_CLOSED;
    thread->deferred_count = 0;
    thread_close_gates(thread);
    enlist(thread);
    return thread;
}

COLD struct thread *thread_create(void)
{
    struct thread *thread = take_thread();
    if (thread) {
        // Should libc call traced code, the guard makes that wait.
        thread->guard = (uintptr_t)__builtin_frame_address(0);
        current_thread = thread;
        arch_call_preserving(introduce, thread);
        thread->guard = 0;
    }
    return thread;
}

void thread_notice_fork(struct thread *thread)
{
    if (thread->pid == page.pid)
        return;
    thread->deferred_count = 0; // the parent writes those
    enlist(thread);
}

const struct thread *threads_furthest_behind(void)
{
    const struct thread *oldest = NULL, *thread = page.threads;
    while (thread) {
        if (thread->guard && (!oldest || thread->gate < oldest->gate))
            oldest = thread;
        thread = thread->next == page.threads ? NULL : thread->next;
    }
    return oldest;
}
