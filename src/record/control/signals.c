#include "record/control/signals.h"

#include <errno.h>
#include <signal.h>
#include <spawn.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/paths.h"
#include "collect/timebase.h"
#include "record/control/witness/question.h"

#define WITNESS "signal-witness"

// These end a recording that has no program of its own to pass them to.
static const int interruptions[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT};
// These, and the real-time signals, mean something to the program alone.
static const int messages[] = {SIGUSR1,  SIGUSR2, SIGALRM, SIGVTALRM,
                               SIGWINCH, SIGURG,  SIGIO,   SIGPWR};

static sigset_t first_mask;
static struct sigaction first_child_action;
static _Atomic pid_t forward_to;
static _Atomic uint32_t *_Atomic bell;
static _Atomic uint64_t interrupted_at;
static pid_t witness;
static _Atomic int witness_socket = -1;

static sigset_t handled_signals(void)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGCHLD);
    for (size_t i = 0; i < COUNT_OF(interruptions); i++)
        sigaddset(&set, interruptions[i]);
    for (size_t i = 0; i < COUNT_OF(messages); i++)
        sigaddset(&set, messages[i]);
    for (int number = SIGRTMIN; number <= SIGRTMAX; number++)
        sigaddset(&set, number);
    return set;
}

static void start_witness(void)
{
    SCOPED(free_pointer) char *path = support_path("lib/fluoro/" WITNESS, IGNORE_ERROR);
    int ends[2];
    if (!path || socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0)
        return;
    sigset_t all;
    sigfillset(&all);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &all);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDIN_FILENO);
    if (posix_spawn(&witness, path, &actions, &attributes, (char *[]){WITNESS, NULL},
                    (char *[]){NULL}) != 0)
        witness = 0;
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
    close(ends[1]);
    // Somebody may stop the witness.
    setsockopt(ends[0], SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){.tv_sec = 1},
               sizeof(struct timeval));
    witness_socket = ends[0];
}

static void end_witness(void)
{
    int channel = atomic_exchange(&witness_socket, -1);
    if (channel < 0)
        return;
    shutdown(channel, SHUT_RDWR);
    close(channel);
    if (witness)
        waitpid(witness, NULL, WUNTRACED);
}

// Async-signal-safe. With no answer, only the kernel's signals count as sent to the whole group.
static bool was_sent_to_group(const siginfo_t *info)
{
    static unsigned serial;
    struct witness_question question = {++serial, info->si_signo, info->si_pid, false};
    if (send(witness_socket, &question, sizeof question, MSG_NOSIGNAL | MSG_DONTWAIT) > 0)
        while (recv(witness_socket, &question, sizeof question, 0) == sizeof question)
            if (question.serial == serial)
                return question.seen;
    return info->si_code > SI_USER;
}

static void pass_on(pid_t child, const siginfo_t *info)
{
    // A program that has left our group would, untraced, have been that group's leader still.
    bool has_it = was_sent_to_group(info) && getpgid(child) == getpgrp();
    // A program that signals its parent does not mean to hear it again.
    if (has_it || info->si_pid == child)
        return;
    if (info->si_code == SI_QUEUE)
        sigqueue(child, info->si_signo, info->si_value);
    else
        kill(child, info->si_signo);
}

static void on_signal(int number, siginfo_t *info, void *context)
{
    (void)context;
    int saved_errno = errno;
    pid_t child = forward_to;
    if (number != SIGCHLD && child)
        pass_on(child, info);
    for (size_t i = 0; i < COUNT_OF(interruptions); i++)
        if (number == interruptions[i])
            interrupted_at = monotonic_ns();
    _Atomic uint32_t *doorbell = bell;
    if (doorbell)
        atomic_fetch_add(doorbell, 1);
    errno = saved_errno;
}

void signals_hold(void)
{
    sigset_t set = handled_signals();
    sigprocmask(SIG_BLOCK, &set, &first_mask);
    // Ignored, it would take the child's status with it.
    sigaction(SIGCHLD, &(struct sigaction){.sa_handler = SIG_DFL}, &first_child_action);
}

void signals_release_in_child(void)
{
    sigaction(SIGCHLD, &first_child_action, NULL);
    sigprocmask(SIG_SETMASK, &first_mask, NULL);
}

void signals_handle(pid_t child, _Atomic uint32_t *doorbell)
{
    if (child && witness_socket < 0)
        start_witness();
    forward_to = child;
    bell = doorbell;
    struct sigaction action = {.sa_sigaction = on_signal,
                               .sa_flags = SA_SIGINFO | SA_RESTART,
                               .sa_mask = handled_signals()};
    struct sigaction hangup;
    sigaction(SIGHUP, NULL, &hangup);
    for (int number = 1; number <= SIGRTMAX; number++) {
        bool nohup = number == SIGHUP && hangup.sa_handler == SIG_IGN;
        if (sigismember(&action.sa_mask, number) == 1 && !nohup)
            sigaction(number, &action, NULL);
    }
    // A failed write is an error to report, not a reason to die.
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    sigprocmask(SIG_UNBLOCK, &action.sa_mask, NULL);
}

uint64_t signals_interrupted_at(void)
{
    return interrupted_at;
}

void signals_restore_defaults(void)
{
    forward_to = 0;
    bell = NULL;
    end_witness();
    signal(SIGINT, SIG_DFL);
    signal(SIGTERM, SIG_DFL);
}

void signals_stand_apart(void)
{
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, NULL);
    setpgid(0, 0);
    prctl(PR_SET_NAME, "thread-holder");
}
