// summary_ends: which processes crashed or were killed, and where their threads were then.
#include "analysis/profile/ending.h"
#include "analysis/walk/calls.h"
#include "analysis/walk/saturate.h"
#include "base/units.h"
#include "cli/summary.h"
#include "cli/text/profile_text.h"
#include "cli/usage/terminal.h"
#include "record/control/sandbox.h"

enum {
    PROCESSES_SHOWN = 3,
    THREADS_SHOWN = 8,
    FRAMES_SHOWN = 12,
    CALLS_SHOWN = 6,
    NUMBERS_WIDTH = 40
};

enum { ENOUGH_EVENTS = 1 << 20 }; // even behind a very deep stack

struct ending {
    uint32_t thread;
    uint64_t last_active;
    size_t depth;
    uint32_t frames[FRAMES_SHOWN]; // innermost first
    size_t call_count;
    struct call calls[CALLS_SHOWN]; // a ring
};

// The threads that matter most so far, and the one that is being read.
struct endings {
    const struct trace *trace;
    uint32_t process; // whose threads are wanted, or TRACE_NONE for all
    uint32_t crashed; // the thread that is known to have, or TRACE_NONE
    struct ending best[THREADS_SHOWN + 1];
    size_t count, open_threads;
    struct ending current;
};

static void add_frame(struct ending *ending, uint32_t function)
{
    if (ending->depth < FRAMES_SHOWN)
        ending->frames[ending->depth] = function;
    ending->depth++;
}

static bool matters_more(const struct endings *endings, const struct ending *a,
                         const struct ending *b)
{
    if (a->thread == endings->crashed || b->thread == endings->crashed)
        return a->thread == endings->crashed;
    return !a->depth != !b->depth ? a->depth : a->last_active > b->last_active;
}

static bool end_thread(void *context, uint32_t thread)
{
    struct endings *endings = context;
    if (endings->process != TRACE_NONE &&
        endings->trace->threads[thread].process != endings->process) {
        endings->current = (struct ending){0};
        return true;
    }
    endings->current.thread = thread;
    endings->open_threads += endings->current.depth > 0 || thread == endings->crashed;
    size_t at = endings->count;
    for (; at && matters_more(endings, &endings->current, &endings->best[at - 1]); at--)
        endings->best[at] = endings->best[at - 1];
    endings->best[at] = endings->current;
    endings->count += endings->count < THREADS_SHOWN;
    endings->current = (struct ending){0};
    return true;
}

static bool leave(void *context, const struct call *call)
{
    struct ending *ending = &((struct endings *)context)->current;
    bool open = call->exit_flags & EXIT_UNFINISHED;
    ending->last_active = MAX(ending->last_active, open ? call->start : call->end);
    if (open)
        add_frame(ending, call->function);
    else if (!call->suspended)
        ending->calls[ending->call_count++ % CALLS_SHOWN] = *call;
    return true;
}

static bool find_in_events(struct trace *trace, struct endings *endings, struct error *err)
{
    const struct call_visitor visitor = {
        .leave = leave, .end_thread = end_thread, .context = endings};
    return calls_walk(trace, &(struct selection){.last_events = ENOUGH_EVENTS}, &visitor, err);
}

static bool find_in_trees(struct trace *trace, struct endings *endings, struct error *err)
{
    const struct profile_options options = {.raw = true, .measured = true, .per_thread = true};
    SCOPED(profile_free) struct profile *profile = profile_build(trace, &options, err);
    for (size_t at = 0; profile && at < profile->node_count;) {
        const struct profile_node *nodes = profile->nodes;
        uint32_t thread = nodes[at].thread;
        uint32_t innermost = TRACE_NONE;
        for (; at < profile->node_count && nodes[at].thread == thread; at++)
            if (nodes[at].unfinished &&
                (innermost == TRACE_NONE || nodes[at].depth > nodes[innermost].depth))
                innermost = (uint32_t)at;
        for (; innermost != TRACE_NONE; innermost = nodes[innermost].parent)
            add_frame(&endings->current, nodes[innermost].function);
        if (endings->current.depth)
            end_thread(endings, thread);
    }
    return profile != NULL;
}

static void add_function(struct table *table, const struct trace *trace, uint32_t function)
{
    table_function(table, trace, &(struct profile_function){.function = function},
                   name_width(stderr, NUMBERS_WIDTH, false));
    table_location(table, trace, function);
}

// Frees the table.
static void print_list(const char *title, struct table *table)
{
    if (table->cells.count) {
        fprintf(stderr, "  %s:\n", title);
        table_print(table, stderr);
    }
    table_free(table);
}

static struct table new_list(void)
{
    struct table table = {.indent = "    "};
    table_columns(&table, "", "<", "<");
    return table;
}

static void print_ending(const struct trace *trace, const struct ending *ending)
{
    print_thread_heading(stderr, trace, ending->thread);
    struct table table = new_list();
    for (size_t i = 0; i < MIN(ending->depth, (size_t)FRAMES_SHOWN); i++) {
        table_format(&table, "#%zu", i);
        add_function(&table, trace, ending->frames[i]);
    }
    print_list("Open calls, innermost first", &table);
    if (ending->depth > FRAMES_SHOWN)
        fprintf(stderr, "    ... and %s more\n", format_count(ending->depth - FRAMES_SHOWN).text);

    table = new_list();
    for (size_t i = saturating_sub(ending->call_count, CALLS_SHOWN); i < ending->call_count; i++) {
        table_duration(&table, ending->calls[i % CALLS_SHOWN].duration);
        add_function(&table, trace, ending->calls[i % CALLS_SHOWN].function);
    }
    print_list("Last calls to return, latest last", &table);
}

static void print_last_calls(struct trace *trace, uint32_t process)
{
    struct endings endings = {.trace = trace,
                              .process = process,
                              .crashed = process == TRACE_NONE ? TRACE_NONE
                                                               : ending_thread(trace, process)};
    struct error err;
    if (!(trace_has_events(trace) ? find_in_events : find_in_trees)(trace, &endings, &err)) {
        print_warning("%s", err.message);
        return;
    }
    size_t shown = endings.open_threads ? MIN(endings.count, endings.open_threads) : endings.count;
    for (size_t i = 0; i < shown; i++) {
        if (i == 1 && endings.best[0].thread == endings.crashed)
            fputs("\nThe other threads:\n", stderr);
        print_ending(trace, &endings.best[i]);
    }
    if (endings.open_threads > shown)
        fprintf(stderr, "\n... and %s more threads with open calls\n",
                format_count(endings.open_threads - shown).text);
    if (shown)
        fputc('\n', stderr);
}

// Whoever pressed Ctrl-C knows why the program ended.
static bool was_interrupted(int status)
{
    return status != -1 && WIFSIGNALED(status) && WTERMSIG(status) == SIGINT;
}

static void print_end(struct trace *trace, uint32_t process, bool is_news, bool quiet)
{
    SCOPED(free_pointer) char *sentence = ending_describe(trace, process);
    if (is_news)
        print_warning("%s", sentence);
    else if (!quiet)
        print_message("%s", sentence);
    int status = trace->processes[process].wait_status;
    if (status_is_crash(status) && WTERMSIG(status) == SIGSYS) {
        SCOPED(free_pointer) char *calls = sandbox_needs();
        print_warning("a seccomp filter that a recorded program inherits, or installs without "
                      "libc's prctl or syscall, has to allow %s",
                      calls);
    }
    if (!quiet && !was_interrupted(status))
        print_last_calls(trace, process);
}

void summary_ends(struct trace *trace, pid_t program, int status, bool quiet)
{
    size_t count = 0;
    bool told_of_program = false;
    for (uint32_t i = 0; trace && i < trace->process_count; i++) {
        const struct trace_process *process = &trace->processes[i];
        bool is_killed_program = process->pid == (uint32_t)program && process->wait_status != -1 &&
                                 WIFSIGNALED(process->wait_status);
        told_of_program |= is_killed_program;
        // Our own status tells of the program's death, but nothing else would of another's.
        bool is_news = status_is_crash(process->wait_status) && process->wait_status != status;
        if (is_killed_program || (ending_is_abnormal(process) && count++ < PROCESSES_SHOWN))
            print_end(trace, i, is_news, quiet);
    }
    if (count > PROCESSES_SHOWN)
        print_warning("%s more processes ended abnormally; `fluoro info` lists them",
                      format_count(count - PROCESSES_SHOWN).text);
    if (quiet || told_of_program || !WIFSIGNALED(status))
        return;
    print_message("the program was killed by signal %d (%s)", WTERMSIG(status),
                  signal_name(WTERMSIG(status)).text);
    if (trace && !count && !was_interrupted(status))
        print_last_calls(trace, TRACE_NONE);
}
