#include "analysis/calls/window.h"

#include <assert.h>
#include <stdlib.h>

static void answer_moments(struct window *window, uint64_t until, uint32_t node)
{
    for (; window->moments != window->moments_end && window->moments->time < until;)
        window->moments++->node = node;
}

static inline void open_call(struct call_cursor *cursor, struct call *call)
{
    struct window *window = (struct window *)cursor;
    answer_moments(window, call->start, call[-1].node);
    call->node = call_tree_child(&window->tree, call[-1].node, call->function);
}

static inline void close_call(struct call_cursor *cursor, struct call *call)
{
    struct window *window = (struct window *)cursor;
    struct profile_node *node = &window->tree.nodes.items[call->node];
    answer_moments(window, call->end, call->node);
    node->calls++;
    accumulate(&node->total, call_time(call));
    node->raw_max = MAX(node->raw_max, call->earlier);
    if (!call->suspended && !(call->exit_flags & EXIT_UNFINISHED))
        node->max = MAX(node->max, call_time(call));
}

static void add_wait(struct call_cursor *cursor, struct call *call, const struct trace_wait *wait)
{
    struct window *window = (struct window *)cursor;
    if (call->node != TRACE_NONE)
        node_add_wait(&window->tree.nodes.items[call->node], wait);
    if (!wait->runnable)
        vector_push(&window->blocked, (struct blocked_stretch){wait->start, wait->end, call->node});
}

CURSOR_FAST_PATH(fast_path, open_call, close_call)

void window_init(struct window *window, struct trace *trace)
{
    static const struct cursor_hooks hooks = {open_call, close_call, add_wait,
                                              .fast_path = fast_path};
    *window = (struct window){
        {trace, &window->filter, &window->steps, &hooks, .root_node = TRACE_NONE},
        .filter = {.to = UINT64_MAX, .max_depth = UINT32_MAX},
    };
    window->steps = filter_segments(&window->filter, trace);
    window->tids = tids_make(trace);
}

bool window_read(struct window *window, uint32_t thread, uint64_t from, uint64_t to,
                 struct moment *moments, size_t count, struct error *err)
{
    assert(from <= to);
    window->filter.from = from;
    window->filter.to = to;
    window->blocked.count = 0;
    window->moments = moments;
    window->moments_end = count ? moments + count : moments;
    for (size_t i = 0; i < count; i++)
        moments[i].node = TRACE_NONE;
    return cursor_read_thread(&window->cursor, thread, err);
}

void window_free(struct window *window)
{
    cursor_free(&window->cursor);
    steps_free(&window->steps);
    tids_free(&window->tids);
    call_tree_free(&window->tree);
    free(window->blocked.items);
}
