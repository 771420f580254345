// Tells the recorder whether a signal that it got was sent to it alone.
//
// Nothing in a signal says whether it was sent to one process or to a group. So this process stands
// in the recorder's process group and control group with every signal blocked: what reaches it too
// has reached the program. It is a program of its own so that `pkill fluoro` passes it by.
//
// It answers each question on its standard input, a socket, and ends when that closes.
#include <signal.h>
#include <unistd.h>

#include "record/control/witness/question.h"

// A service manager signals the processes of a unit one by one, beginning with the recorder.
static const struct timespec patience = {.tv_nsec = 20 * 1000 * 1000};

int main(void)
{
    struct witness_question question;
    while (read(STDIN_FILENO, &question, sizeof question) == sizeof question) {
        sigset_t wanted;
        sigemptyset(&wanted);
        sigaddset(&wanted, question.signal);
        siginfo_t info;
        while (!question.seen && sigtimedwait(&wanted, &info, &patience) > 0)
            question.seen = info.si_pid == question.sender;
        if (write(STDIN_FILENO, &question, sizeof question) < 0)
            break;
    }
    return 0;
}
