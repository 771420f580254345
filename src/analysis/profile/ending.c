#include "analysis/profile/ending.h"

#include <stdio.h>
#include <string.h>
#include <sys/wait.h>

#include "base/memory.h"

struct signal_name signal_name(int number)
{
    struct signal_name name;
    snprintf(name.text, sizeof name.text, "SIG%s", sigabbrev_np(number) ?: "RT");
    return name;
}

bool ending_is_abnormal(const struct trace_process *process)
{
    return process->vanished || status_is_crash(process->wait_status);
}

uint32_t ending_process(const struct trace *trace)
{
    uint32_t last = TRACE_NONE;
    for (uint32_t i = 0; i < trace->process_count; i++) {
        if (ending_is_abnormal(&trace->processes[i]))
            return i;
        last = trace->processes[i].pid == trace->processes[0].pid ? i : last;
    }
    return last;
}

uint32_t ending_thread(const struct trace *trace, uint32_t process)
{
    uint32_t tid = trace->processes[process].crashed_tid;
    for (size_t i = trace->thread_count; tid && i-- > 0;)
        if (trace->threads[i].process == process && trace->threads[i].tid == tid)
            return (uint32_t)i;
    return TRACE_NONE;
}

static char *describe_thread(const struct trace *trace, uint32_t process)
{
    const struct trace_process *row = &trace->processes[process];
    uint32_t thread = ending_thread(trace, process);
    if (!status_is_crash(row->wait_status))
        return xstrdup("");
    if (!row->crashed_tid)
        return xstrdup("; the kernel did not say in which thread");
    if (thread == TRACE_NONE)
        return xasprintf(" in thread %u, which had made no traced call", row->crashed_tid);
    return xasprintf(" in thread %u (%s)", row->crashed_tid, trace->threads[thread].name);
}

char *ending_describe(const struct trace *trace, uint32_t process)
{
    const struct trace_process *row = &trace->processes[process];
    int status = row->wait_status;
    if (row->vanished)
        return xasprintf("process %u (%s) ended without exiting normally, by a signal or by _exit; "
                         "the kernel did not say which",
                         row->pid, row->name);
    if (status == -1)
        return NULL;
    if (!WIFSIGNALED(status))
        return xasprintf("process %u (%s) exited with status %d", row->pid, row->name,
                         WEXITSTATUS(status));
    SCOPED(free_pointer) char *thread = describe_thread(trace, process);
    return xasprintf("process %u (%s) was killed by signal %d (%s)%s", row->pid, row->name,
                     WTERMSIG(status), signal_name(WTERMSIG(status)).text, thread);
}
