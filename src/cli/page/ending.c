#include <stdlib.h>
#include <sys/wait.h>

#include "cli/page/parts.h"

bool page_ending_find(struct page_ending *ending, struct trace *trace, struct error *err)
{
    (void)err;
    *ending = (struct page_ending){.thread = TRACE_NONE, .remark = ""};
    int status = trace->process_count ? trace->processes[0].wait_status : -1;
    ending->signal = status >= 0 && WIFSIGNALED(status) ? WTERMSIG(status) : 0;
    if (ending->signal)
        ending->text = xasprintf("The program was killed by signal %d.", ending->signal);
    else if (status >= 0)
        ending->text = xasprintf("The program exited with status %d.", WEXITSTATUS(status));
    else
        ending->text = xstrdup("The recording does not say how the program ended.");
    return true;
}

void page_ending_json(struct json *json, const struct page_ending *ending,
                      struct page_functions *functions)
{
    SCOPED(free_pointer)
    char *signal = ending->signal ? xasprintf("SIG%s", sigabbrev_np(ending->signal) ?: "RT") : NULL;
    json_begin_object(json, "ending");
    page_text(json, "text", ending->text);
    page_text(json, "signal", signal);
    json_uint_if(json, "thread", ending->thread != TRACE_NONE, ending->thread);
    page_text(json, "remark", ending->remark);
    json_begin_array(json, "stack");
    for (size_t i = 0; i < ending->stack.count; i++)
        json_uint(json, NULL, page_function_number(functions, ending->stack.items[i]));
    json_end_array(json);
    json_end_object(json);
}

void page_ending_free(struct page_ending *ending)
{
    free(ending->text);
    free(ending->stack.items);
}
