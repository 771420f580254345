#include <stdlib.h>
#include <sys/wait.h>

#include "analysis/profile/ending.h"
#include "base/units.h"
#include "cli/page/parts.h"

// The deepest path of the thread's own tree on which a call was unfinished.
static bool find_open_calls(struct page_ending *ending, struct trace *trace, struct error *err)
{
    struct number_text tid = format_digits(trace->threads[ending->thread].tid);
    const struct profile_options options = {{(const char *[]){tid.text}, .thread_count = 1},
                                            .raw = true,
                                            .measured = true,
                                            .per_thread = true};
    SCOPED(profile_free) struct profile *profile = profile_build(trace, &options, err);
    const struct profile_node *innermost = NULL;
    for (size_t i = 0; profile && i < profile->node_count; i++) {
        const struct profile_node *node = &profile->nodes[i];
        if (node->thread == ending->thread && node->unfinished &&
            (!innermost || node->depth > innermost->depth))
            innermost = node;
    }
    for (; innermost;
         innermost = innermost->parent == TRACE_NONE ? NULL : &profile->nodes[innermost->parent])
        vector_push(&ending->stack, innermost->function);
    return profile != NULL;
}

bool page_ending_find(struct page_ending *ending, struct trace *trace, struct error *err)
{
    uint32_t process = ending_process(trace);
    *ending = (struct page_ending){.thread = TRACE_NONE};
    if (process == TRACE_NONE)
        return true;
    int status = trace->processes[process].wait_status;
    ending->text = ending_describe(trace, process);
    ending->signal = status >= 0 && WIFSIGNALED(status) ? WTERMSIG(status) : 0;
    ending->abnormal = ending_is_abnormal(&trace->processes[process]);
    ending->thread = ending_thread(trace, process);
    return ending->thread == TRACE_NONE || find_open_calls(ending, trace, err);
}

void page_ending_json(struct json *json, const struct page_ending *ending,
                      struct page_functions *functions)
{
    json_begin_object(json, "ending");
    page_text(json, "text", ending->text);
    page_text(json, "signal", ending->signal ? signal_name(ending->signal).text : NULL);
    json_bool(json, "abnormal", ending->abnormal);
    json_uint_if(json, "thread", ending->thread != TRACE_NONE, ending->thread);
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
