// Runs a command, and kills, stops or starves it at one of its system calls.
// Usage: inject kill|stop|starve now|armed AFTER COUNTED N COMMAND...
//
// Counting starts at once, or when this process has had SIGUSR1, and then after the command's next
// call of AFTER. The fault comes before its Nth call of COUNTED, or before it exits if it makes
// fewer. Both are "any" or a name in the table below. A stopped or starved command is let go at
// SIGUSR2. The command's id is printed on standard error, and later "injected" or "missed".
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum { ANY = -1, STARVED_US = 3000 };

static volatile sig_atomic_t armed, released;

static void on_signal(int number)
{
    *(number == SIGUSR1 ? &armed : &released) = 1;
}

static long number_of(const char *name)
{
    static const struct {
        const char *name;
        long number;
    } calls[] = {{"any", ANY},
                 {"flock", SYS_flock},
                 {"futex", SYS_futex},
                 {"memfd_create", SYS_memfd_create},
                 {"pwrite", SYS_pwrite64},
                 {"recvmsg", SYS_recvmsg},
                 {"wait4", SYS_wait4}};
    for (size_t i = 0; i < sizeof calls / sizeof *calls; i++)
        if (strcmp(name, calls[i].name) == 0)
            return calls[i].number;
    exit(2);
}

// Runs the command up to its next system call, and returns that call's number.
static long next_call(pid_t command)
{
    for (int status, passed_on = 0;;) {
        struct __ptrace_syscall_info info;
        ptrace(PTRACE_SYSCALL, command, 0, passed_on);
        if (waitpid(command, &status, 0) != command || !WIFSTOPPED(status))
            exit(0);
        passed_on = (WSTOPSIG(status) & 0x7f) == SIGTRAP ? 0 : WSTOPSIG(status);
        if (ptrace(PTRACE_GET_SYSCALL_INFO, command, sizeof info, &info) > 0 &&
            info.op == PTRACE_SYSCALL_INFO_ENTRY)
            return (long)info.entry.nr;
    }
}

int main(int count, char **words)
{
    if (count < 7)
        return 2;
    long after = number_of(words[3]), counted = number_of(words[4]), call = ANY;
    long left = strtol(words[5], NULL, 10);
    armed = strcmp(words[2], "now") == 0;
    pid_t command = fork();
    if (command == 0) {
        ptrace(PTRACE_TRACEME, 0, 0, 0);
        execv(words[6], words + 6);
        _exit(127);
    }
    signal(SIGUSR1, on_signal);
    signal(SIGUSR2, on_signal);
    waitpid(command, NULL, 0);
    ptrace(PTRACE_SETOPTIONS, command, 0, PTRACE_O_TRACESYSGOOD);
    fprintf(stderr, "%d\n", command);

    for (bool counting = false; left && (call = next_call(command)) != SYS_exit_group;) {
        left -= counting && (counted == ANY || call == counted);
        counting |= armed && (after == ANY || call == after);
    }
    if (strcmp(words[1], "kill") == 0) {
        kill(command, SIGKILL);
        waitpid(command, NULL, 0);
        released = 1;
    }
    fputs(left ? "missed\n" : "injected\n", stderr);
    while (!released) {
        usleep(STARVED_US);
        if (strcmp(words[1], "starve") == 0)
            next_call(command);
    }
    ptrace(PTRACE_DETACH, command, 0, 0);
    waitpid(command, NULL, 0);
    return 0;
}
