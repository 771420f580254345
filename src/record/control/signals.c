#include "record/control/signals.h"

#include <errno.h>
#include <signal.h>

#include "collect/timebase.h"
#include "format/compiler.h"

static const int handled[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2, SIGCHLD};

static sigset_t first_mask;
static struct sigaction first_child_action;
static _Atomic pid_t forward_to;
static _Atomic uint32_t *_Atomic bell;
static _Atomic uint64_t interrupted_at;

static void on_signal(int number, siginfo_t *info, void *context)
{
    (void)context;
    int saved_errno = errno;
    pid_t child = forward_to;
    // A program that signals its parent or its whole group does not mean to hear it again.
    if (number != SIGCHLD && child && info->si_code <= SI_USER && info->si_pid != child)
        kill(child, number);
    if (number != SIGCHLD && number != SIGUSR1 && number != SIGUSR2)
        interrupted_at = monotonic_ns();
    _Atomic uint32_t *doorbell = bell;
    if (doorbell)
        atomic_fetch_add(doorbell, 1);
    errno = saved_errno;
}

void signals_hold(void)
{
    sigset_t set;
    sigemptyset(&set);
    for (size_t i = 0; i < COUNT_OF(handled); i++)
        sigaddset(&set, handled[i]);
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
    forward_to = child;
    bell = doorbell;
    sigset_t set;
    sigemptyset(&set);
    for (size_t i = 0; i < COUNT_OF(handled); i++) {
        struct sigaction action = {.sa_sigaction = on_signal, .sa_flags = SA_SIGINFO | SA_RESTART},
                         old;
        sigaction(handled[i], NULL, &old);
        if (handled[i] != SIGHUP || old.sa_handler != SIG_IGN) // nohup
            sigaction(handled[i], &action, NULL);
        sigaddset(&set, handled[i]);
    }
    // A failed write is an error to report, not a reason to die.
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    sigprocmask(SIG_UNBLOCK, &set, NULL);
}

uint64_t signals_interrupted_at(void)
{
    return interrupted_at;
}

void signals_restore_defaults(void)
{
    forward_to = 0;
    bell = NULL;
    signal(SIGINT, SIG_DFL);
    signal(SIGTERM, SIG_DFL);
}
