// The lines at one level are linked backwards. When a call ends, it is compared with those before
// it: first whether it completes another round of the line before, then whether the last few lines
// are the few before them over again. Folding only ever changes the end of the window.
#include "analysis/calls/folding.h"

#include <stdlib.h>
#include <string.h>

#include "analysis/walk/saturate.h"

enum { WINDOW_LINES = 1 << 17, WINDOW_DATA = 4 << 20, LONGEST_ROUND = 8 };

static struct line *line_at(const struct folding *f, size_t number)
{
    return number > f->printed ? &f->window.items[number - f->printed - 1] : NULL;
}

static size_t number_of(const struct folding *f, const struct line *line)
{
    return f->printed + (size_t)(line - f->window.items) + 1;
}

static bool print_lines(struct folding *f, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        f->stopped = f->stopped || !f->print(f->context, &f->window.items[i]);
        f->data_size -= f->window.items[i].size;
        free(f->window.items[i].data);
    }
    f->window.count -= count;
    f->printed += count;
    if (count)
        memmove(f->window.items, f->window.items + count, f->window.count * sizeof(struct line));
    return !f->stopped;
}

static struct line *add_line(struct folding *f, uint32_t depth, enum line_kind kind)
{
    if (unlikely(f->window.count == WINDOW_LINES))
        print_lines(f, WINDOW_LINES / 2);
    vector_reserve(&f->levels, (size_t)depth + 2);
    vector_push(&f->window, (struct line){.depth = depth, .kind = kind, .calls = 1, .repeats = 1});
    struct line *line = &f->window.items[f->window.count - 1];
    size_t *last = &f->levels.items[depth].last;
    line->back = *last ? number_of(f, line) - *last : 0;
    *last = number_of(f, line);
    return line;
}

static inline bool same_call(const struct line *a, const struct line *b)
{
    return a->function == b->function && a->length == b->length && a->kind == b->kind &&
           a->kind <= LINE_ROUNDS && a->argument == b->argument &&
           a->has_argument == b->has_argument && a->exit_flags == b->exit_flags &&
           a->size == b->size && (!a->size || memcmp(a->data, b->data, a->size) == 0) &&
           !(a->resumed || b->resumed || a->suspended || b->suspended);
}

static bool same_lines(const struct line *a, const struct line *b, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (!same_call(&a[i], &b[i]) || a[i].repeats != b[i].repeats)
            return false;
    return true;
}

// Adds the lines from `from` to the end of the window to those at `into`, and drops them.
static void absorb(struct folding *f, struct line *into, const struct line *from)
{
    size_t count = (size_t)(f->window.items + f->window.count - from);
    for (size_t i = 0; i < count; i++) {
        into[i].calls += from[i].calls;
        accumulate(&into[i].total, from[i].total);
        into[i].longest = MAX(into[i].longest, from[i].longest);
        f->data_size -= from[i].size;
        free(from[i].data);
    }
    f->window.count -= count;
}

// The lines from `first` up to the end of the window become the first two rounds of a new line.
static void begin_rounds(struct folding *f, struct line *first, size_t length)
{
    absorb(f, first, first + length);
    memmove(first + 1, first, length * sizeof *first);
    f->window.count++;
    *first = (struct line){.kind = LINE_ROUNDS,
                           .start = first->start,
                           .depth = first->depth,
                           .calls = 2,
                           .repeats = 2,
                           .length = length + 1,
                           .back = first->back};
    for (size_t i = 1; i <= length; i++)
        first[i].rounds++;
}

// Returns the line that is now the last of its level, or NULL if nothing folds.
static struct line *fold_once(struct folding *f, struct line *last)
{
    struct line *recent[2 * LONGEST_ROUND] = {last};
    const struct line *end = last + last->length;
    for (size_t n = 1; n < COUNT_OF(recent); n++) {
        struct line *after = recent[n - 1];
        if (!after->back || after->back > (size_t)(after - f->window.items))
            break;
        struct line *line = recent[n] = after - after->back;
        size_t length = (size_t)(end - after);
        if (n == 1 && line->kind == LINE_CALL && same_call(line, last) &&
            same_lines(line + 1, last + 1, length - 1)) {
            line->repeats += last->repeats;
            absorb(f, line, last);
            return line;
        }
        if (line->kind == LINE_ROUNDS && line->length == length + 1 &&
            same_lines(line + 1, after, length)) {
            line->repeats++;
            line->calls++;
            absorb(f, line + 1, after);
            return line;
        }
        const struct line *middle = recent[n / 2];
        if (n > 1 && n % 2 && middle - line == end - middle &&
            same_lines(line, middle, (size_t)(end - middle))) {
            begin_rounds(f, line, (size_t)(end - middle));
            return line;
        }
    }
    return NULL;
}

static void set_data(struct folding *f, struct line *line, const uint8_t *data, size_t size)
{
    f->data_size += size - line->size;
    line->size = (uint32_t)size;
    if (size)
        line->data = memcpy(xrealloc(line->data, size, 1), data, size);
}

static bool limit_data(struct folding *f)
{
    return f->data_size > WINDOW_DATA ? print_lines(f, f->window.count) : !f->stopped;
}

bool folding_enter(struct folding *f, const struct call *call)
{
    struct line *line = add_line(f, call->depth, LINE_OPEN);
    line->start = call->start;
    line->function = call->function;
    line->argument = call->has_argument ? call->argument : 0;
    line->has_argument = call->has_argument;
    line->resumed = call->resumed;
    set_data(f, line, call_values(call).data, call_values(call).size);
    f->levels.items[call->depth + 1] = (struct folding_level){.caller = number_of(f, line)};
    return !f->stopped;
}

bool folding_leave(struct folding *f, const struct call *call)
{
    struct line *line = line_at(f, f->levels.items[call->depth + 1].caller);
    if (line) {
        line->kind = LINE_CALL;
    } else {
        line = add_line(f, call->depth, LINE_END);
        line->start = call->end;
        line->function = call->function;
    }
    line->length = (size_t)(f->window.items + f->window.count - line);
    line->total = line->longest = call->duration;
    line->exit_flags = call->exit_flags == EXIT_TAIL ? 0 : call->exit_flags;
    line->suspended = call->suspended;
    set_data(f, line, call_values(call).data, call_values(call).size);
    while (!f->keep_repeats && (line = fold_once(f, line)))
        f->levels.items[call->depth].last = number_of(f, line);
    return limit_data(f);
}

bool folding_instant(struct folding *f, const struct trace_event *event, uint32_t depth)
{
    struct line *line = add_line(f, depth, LINE_EVENT);
    line->start = event->time;
    line->argument = event->value;
    line->event_kind = event->kind;
    line->length = 1;
    set_data(f, line, event->data, event->size);
    return limit_data(f);
}

bool folding_flush(struct folding *f)
{
    if (f->levels.items)
        f->levels.items[0].last = 0;
    return print_lines(f, f->window.count);
}

void folding_free(struct folding *f)
{
    f->stopped = true;
    print_lines(f, f->window.count);
    free(f->window.items);
    free(f->levels.items);
}
