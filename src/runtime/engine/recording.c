#include "runtime/engine/recording.h"

#include <linux/membarrier.h>
#include <time.h>

#include "runtime/engine/arena/pool.h"
#include "runtime/engine/arena/wait.h"
#include "runtime/engine/probe.h"
#include "runtime/engine/sites/patching.h"
#include "runtime/engine/spans/names.h"
#include "runtime/engine/thread.h"
#include "runtime/os/clock.h"
#include "runtime/os/sandbox.h"
#include "runtime/os/text.h"

enum { PROBES_PER_CHECK = 4096 };

void recording_withdraw(void)
{
    // Sleds that stay on find no session, and return.
    bool safe = patching_is_safe();
    control.owner = OWNER_NONE;
    EACH_OBJECT (object) {
        object->shared.token = 0;
        for (size_t id = 0; id <= object->shared.site_count; id++)
            object_flags(object)[id] &= FUNCTION_XRAY;
        if (object->shared.loaded && safe)
            object_patch(object, NULL);
    }
}

static void orphaned(struct session *session)
{
    HOLD_PATCHING();
    // After a new request, the flags are the next recorder's.
    if (control.request == process.request_taken)
        recording_withdraw();
    session_release(session);
}

static struct arena_buffer *take_for_notice(struct session *session, enum buffer_kind kind,
                                            size_t size, uint32_t *index)
{
    *index = pool_take(session, (uint32_t)(sizeof(struct arena_buffer) + size));
    if (*index == NO_BUFFER)
        return NULL;
    struct arena_buffer *buffer = arena_buffer(&session->view, *index);
    buffer->filled = sizeof *buffer;
    buffer->kind = kind;
    return buffer;
}

static struct arena_object describe(const struct object *object, uint64_t token)
{
    return (struct arena_object){token, object->shared.base, (uint32_t)object->shared.site_count};
}

// NULL if there is no buffer. `flag_count` flags fit after it.
static struct arena_question *describe_in_full(struct session *session, const struct object *object,
                                               uint64_t token, enum buffer_kind kind,
                                               size_t flag_count, uint32_t *index)
{
    struct arena_buffer *buffer =
        take_for_notice(session, kind, sizeof(struct arena_question) + 2 * flag_count, index);
    if (!buffer)
        return NULL;
    struct arena_question *question = (struct arena_question *)(buffer + 1);
    question->object = describe(object, token);
    question->address = control_object_origin(&object->shared);
    question->inode = object->inode;
    question->path[0] = '\0';
    text_append(question->path, sizeof question->path, object->path);
    return question;
}

// Tells the recorder of an object, and does not wait.
static bool announce(struct session *session, const struct object *object, uint64_t token)
{
    uint32_t index;
    struct arena_question *question =
        describe_in_full(session, object, token, BUFFER_LOADED, 0, &index);
    if (!question) {
        atomic_fetch_or(&session->view.header->faults, FAULT_MEMORY);
        return false;
    }
    question->flag_count = object_flags(object)[0] & OBJECT_AWAITS_RECORDER;
    arena_buffer(&session->view, index)->started = clock_read(session->config.clock);
    pool_hand_in(session, index);
    return true;
}

// Tells the recorder which of the objects that it knows this process has, and under which ids.
static void list_objects(struct session *session)
{
    struct arena_buffer *buffer = NULL;
    uint32_t index = NO_BUFFER, filled = 0;
    spans_publish(session);
    EACH_OBJECT (object) {
        if (!object->shared.token)
            continue;
        if (object->shared.loaded && object_flags(object)[0] & OBJECT_AWAITS_RECORDER)
            announce(session, object, object->shared.token);
        if (!buffer) {
            buffer =
                take_for_notice(session, BUFFER_OBJECTS, ARENA_MIN_BUFFER - sizeof *buffer, &index);
            filled = sizeof *buffer;
        }
        if (!buffer) {
            atomic_fetch_or(&session->view.header->faults, FAULT_MEMORY);
            return;
        }
        *(struct arena_object *)((char *)buffer + filled) = describe(object, object->shared.token);
        buffer->filled = filled += sizeof(struct arena_object);
        if (filled == ARENA_MIN_BUFFER) {
            pool_hand_in(session, index);
            buffer = NULL;
        }
    }
    if (buffer)
        pool_hand_in(session, index);
}

static const struct session_traits traits = {.wants = FUNCTION_RECORDED,
                                             .erases_arguments = true,
                                             .orphaned = orphaned,
                                             .forked = list_objects};

// Both locks held. Returns an errno, or 0.
static int join(const char *path, uint64_t nonce)
{
    int error = 0;
    struct session *session = session_join(path, nonce, &traits, &error);
    if (!session)
        return error;
    uint32_t filters = session->config.watching ? sandbox_filters() : 0;
    session->filter_tried = filters && filters <= session->config.tried_filters;
    patching_trust(session->config.safe_filters);
    list_objects(session);
    session_start(session); // there is a tracer for each kind of session
    control.owner = OWNER_RECORDER;
    control.nonce = nonce;
    return 0;
}

void recording_start(void)
{
    const char *value = process_variable(ARENA_VARIABLE);
    if (!value || sandbox_is_unknown(process.environment))
        return;
    uint64_t nonce = text_number(&value);
    value += *value == ':';
    text_number(&value);
    if (*value != ':')
        return;
    static bool tried;
    HOLD_LOCK();
    HOLD_PATCHING();
    // Registering is quick only while there is one thread, so a process that is attached to does
    // not.
    if (!tried && control.owner == OWNER_NONE && join(value + 1, nonce) == 0)
        control.takes_barriers = sys(SYS_membarrier, MEMBARRIER_CMD_REGISTER_GLOBAL_EXPEDITED) == 0;
    tried = true;
}

// By a system call, since the program may have forbidden itself to read the counter.
static uint64_t seconds_now(void)
{
    struct timespec now = {0};
    sys(SYS_clock_gettime, CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec + 1;
}

bool recording_take_request(void)
{
    if (control.request == process.request_taken)
        return false;
    HOLD_PATCHING();
    process.request_taken = control.request;
    struct session *old = session_find(FUNCTION_RECORDED);
    if (old)
        session_release(old);
    control.path[sizeof control.path - 1] = '\0';
    control.join_error = control.path[0] ? join(control.path, control.nonce) : 0;
    if (control.join_error)
        recording_withdraw();
    process.left_at = control.path[0] ? 0 : seconds_now();
    return true;
}

COLD void recording_check_left(void)
{
    static __thread __attribute__((tls_model("initial-exec"))) uint32_t probes;
    if (probes++ % PROBES_PER_CHECK || seconds_now() <= process.left_at + 1)
        return;
    HOLD_LOCK();
    sessions_notice_fork();
    HOLD_PATCHING();
    if (process.left_at && control.owner == OWNER_NONE)
        recording_withdraw();
    process.left_at = 0;
}

// A conversation with the recorder about one object.
struct enquiry {
    struct session *session;
    struct object *object;
    uint64_t token;
    uint32_t answered; // functions whose flags are known
    uint32_t index;    // the buffer
    uint32_t count;    // functions in the question that is out
};

static struct arena_question *question_of(const struct enquiry *enquiry)
{
    return (struct arena_question *)(arena_buffer(&enquiry->session->view, enquiry->index) + 1);
}

static bool ask(struct enquiry *enquiry)
{
    struct session *session = enquiry->session;
    const struct object *object = enquiry->object;
    HOLD_LOCK();
    size_t fit = (session->view.layout.buffer_size - sizeof(struct arena_buffer) -
                  sizeof(struct arena_question)) /
                 2;
    size_t left = object->shared.site_count - enquiry->answered;
    enquiry->count = (uint32_t)(session->config.selective ? MIN(left, fit) : left);
    struct arena_question *question =
        session->stopped ? NULL
                         : describe_in_full(session, object, enquiry->token, BUFFER_QUESTION,
                                            MIN(left, fit), &enquiry->index);
    if (!question)
        return false;
    question->flags_from = enquiry->answered;
    question->flag_count = session->config.selective ? enquiry->count : 0;
    arena_slot(&session->view, enquiry->index)->owner = slot_owner(session->row_index, SLOT_ASKED);
    arena_post(session->view.header);
    return true;
}

// Returns false while there is none yet.
static bool take_answer(struct enquiry *enquiry)
{
    struct session *session = enquiry->session;
    HOLD_LOCK();
    if (session->stopped || arena_slot(&session->view, enquiry->index)->owner !=
                                slot_owner(session->row_index, SLOT_ANSWERED))
        return false;
    HOLD_PATCHING();
    if (recording_take_request())
        return false;
    uint16_t *flags = object_flags(enquiry->object) + 1 + enquiry->answered;
    const uint16_t *answer = question_of(enquiry)->flags;
    for (uint32_t i = 0; i < enquiry->count; i++)
        flags[i] = (flags[i] & FUNCTION_XRAY) |
                   (session->config.selective ? answer[i] & ~FUNCTION_XRAY : FUNCTION_RECORDED);
    enquiry->object->shared.token = enquiry->token;
    enquiry->answered += enquiry->count;
    arena_buffer(&session->view, enquiry->index)->kind = BUFFER_QUESTION; // it needs nothing more
    pool_hand_in(session, enquiry->index);
    return true;
}

static bool await_answer(struct enquiry *enquiry, struct recorder_wait *wait)
{
    struct session *session = enquiry->session;
    for (wait_expect(session, wait); !take_answer(enquiry); wait_expect(session, wait))
        if (session->stopped || !wait_for_recorder(session, wait))
            return false;
    return true;
}

// Returns false if the recorder has to, since the process may not write to its own code.
static bool patch_ourselves(const struct enquiry *enquiry)
{
    struct session *session = enquiry->session;
    HOLD_LOCK();
    HOLD_PATCHING();
    if (session->stopped)
        return true;
    uint32_t faults = patching_is_safe() ? object_patch(enquiry->object, NULL) : FAULT_PATCHING;
    if (faults & FAULT_PATCHING && enquiry->object->shared.landing)
        return false;
    atomic_fetch_or(&session->view.header->faults, faults);
    return true;
}

static bool ask_for_patch(struct enquiry *enquiry)
{
    struct session *session = enquiry->session;
    HOLD_LOCK();
    enquiry->token = enquiry->object->shared.token;
    enquiry->count = 0;
    struct arena_question *question =
        session->stopped ? NULL
                         : describe_in_full(session, enquiry->object, enquiry->token, BUFFER_LOADED,
                                            0, &enquiry->index);
    if (!question)
        return false;
    question->flag_count = OBJECT_AWAITS_RECORDER;
    arena_slot(&session->view, enquiry->index)->owner = slot_owner(session->row_index, SLOT_ASKED);
    arena_post(session->view.header);
    return true;
}

// A process that was attached to waits for nothing. It patches the object itself if it knows what
// to trace and may write to its code; otherwise the recorder does, a moment later.
static void add_without_waiting(struct session *session, struct object *object)
{
    HOLD_PATCHING();
    uint16_t *flags = object_flags(object);
    uint64_t known = object->shared.token;
    uint64_t token = known ? known : atomic_fetch_add(&session->view.header->serial, 1) + 1;
    if ((!known && session->config.selective) || !patching_is_safe())
        flags[0] |= OBJECT_AWAITS_RECORDER;
    bool awaits = flags[0] & OBJECT_AWAITS_RECORDER;
    if ((!known || awaits) && !announce(session, object, token))
        return;
    object->shared.token = token;
    if (awaits) {
        wait_ring_bell(session);
        return;
    }
    for (size_t id = 1; !known && id <= object->shared.site_count; id++)
        flags[id] |= FUNCTION_RECORDED;
    atomic_fetch_or(&session->view.header->faults, object_patch(object, NULL));
}

// Fills in the enquiry's session if there is a recorder to wait for, and keeps that mapped.
static bool open_enquiry(struct enquiry *enquiry)
{
    HOLD_LOCK();
    HOLD_PATCHING();
    recording_take_request();
    struct session *session = enquiry->session = session_find(FUNCTION_RECORDED);
    if (session && session_orphaned(session))
        orphaned(session);
    else if (session && !session->config.launched)
        add_without_waiting(session, enquiry->object);
    if (!session || session->stopped || !session->config.launched)
        return false;
    session->users++;
    if (enquiry->object->shared.token)
        enquiry->answered = (uint32_t)enquiry->object->shared.site_count;
    else
        enquiry->token = atomic_fetch_add(&session->view.header->serial, 1) + 1;
    return true;
}

void recording_add_object(struct object *object)
{
    struct enquiry enquiry = {.object = object};
    recording_start();
    if (!open_enquiry(&enquiry))
        return;
    struct session *session = enquiry.session;
    uint64_t began = clock_read(session->config.clock);
    bool answered = true;
    struct recorder_wait wait = {.at_start = !page.threads};
    while (answered && enquiry.answered < object->shared.site_count)
        answered = ask(&enquiry) && await_answer(&enquiry, &wait);
    if (answered && !patch_ourselves(&enquiry))
        answered = ask_for_patch(&enquiry) && await_answer(&enquiry, &wait);
    wait_end(session, &wait);
    {
        HOLD_LOCK();
        if (!session->stopped && !answered)
            atomic_fetch_or(&session->view.header->faults, FAULT_MEMORY);
        struct tracer *tracer = current_thread ? thread_tracer(current_thread, session) : NULL;
        if (tracer && !current_thread->guard)
            tracer->stall += clock_read(session->config.clock) - began;
        session->users--;
    }
    probe_settle();
}

static void note_name(const struct thread *thread, struct arena_buffer *buffer)
{
    char path[48] = "/proc/self/task/", name[sizeof buffer->name + 1];
    text_append_number(path, sizeof path, thread->tid);
    text_append(path, sizeof path, "/comm");
    long length = sys_read_file(path, name, sizeof name);
    if (length > 0) {
        name[length - 1] = '\0';
        memcpy(buffer->name, name, (size_t)length);
    }
}

void recording_process_ends(void)
{
    HOLD_LOCK();
    struct session *session = page.pid ? session_find(FUNCTION_RECORDED) : NULL;
    if (!session)
        return;
    session->row->exited = clock_read(session->config.clock);
    for (struct thread *thread = page.threads; thread;) {
        struct tracer *tracer = thread_tracer(thread, session);
        if (tracer && tracer->buffer && !thread->dying)
            note_name(thread, tracer->buffer);
        thread = thread->next == page.threads ? NULL : thread->next;
    }
}
