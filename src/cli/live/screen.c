#include "cli/live/screen.h"

#include <curses.h>
#include <limits.h>
#include <locale.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "analysis/profile/notices.h"
#include "analysis/walk/saturate.h"
#include "base/text.h"
#include "base/units.h"
#include "format/counter.h"
#include "symbols/names.h"

// term.h declares these among macros that take every common word.
int setupterm(const char *name, int fd, int *failure);
struct term *set_curterm(struct term *terminal);
int del_curterm(struct term *terminal);

enum { HEAD_LINES = 3, FOOT_LINES = 1, NUMBERS_WIDTH = 58, LEAST_NAME_WIDTH = 12 };
enum { UTF8_MASK = 0xc0, UTF8_CONTINUATION = 0x80 };
enum { ESCAPE = 27, DELETE = 127, ESCAPE_DELAY_MS = 25 };

static const char sort_keys[] = "rtcmpn";
static const char *const sort_names[] = {"running time", "total", "calls", "median", "p99", "name"};

bool live_screen_check(struct error *err)
{
    int failure;
    if (!isatty(STDIN_FILENO) || !isatty(STDOUT_FILENO))
        return error_set(err, ERR_USAGE,
                         "top needs a terminal; for a script, use `fluoro record -p PID --for 5s` "
                         "and `fluoro report`");
    const char *name = getenv("TERM") ?: "";
    bool can_draw = setupterm(name, STDOUT_FILENO, &failure) == OK && tigetstr("cup");
    del_curterm(set_curterm(NULL));
    return can_draw ||
           error_set(err, ERR_USAGE,
                     "TERM is '%s', which names no terminal that top can draw on; try TERM=xterm",
                     name);
}

static uint32_t subject_of(const struct live_screen *screen)
{
    return screen->subjects.count ? screen->subjects.items[screen->subjects.count - 1] : TRACE_NONE;
}

static void put_line(int line, attr_t style, const char *text)
{
    SCOPED(free_pointer) char *shown = text_escape(text);
    // Cut at the end, so that the columns stay in place.
    size_t size = MIN(strlen(shown), (size_t)COLS * MB_LEN_MAX);
    for (shown[size] = '\0'; size && text_width(shown) >= (size_t)COLS; shown[size] = '\0')
        while (--size && (shown[size] & UTF8_MASK) == UTF8_CONTINUATION)
            continue;
    mvaddstr(line, 0, shown);
    mvchgat(line, 0, -1, style, 0, NULL);
}

// What the period's amount comes to in a second.
static uint64_t per_second(const struct live_screen *screen, uint64_t amount)
{
    return saturating_round((double)amount * NS_PER_SECOND /
                            (double)MAX(screen->trace->duration, (uint64_t)1));
}

static void draw_row(const struct live_screen *screen, int line, const struct live_row *row,
                     bool chosen)
{
    static const char *const roles[] = {"caller  ", "        ", "callee  "};
    static const struct number_text none = {"-"};
    const struct profile *profile = screen->profile;
    bool timed = !row->function->time_in_caller;
    const char *role = screen->subjects.count ? roles[row->role] : "";
    int room = COLS - 1 - NUMBERS_WIDTH - (int)strlen(role);
    SCOPED(free_pointer) char *name = name_shorten(row->name, (size_t)MAX(room, LEAST_NAME_WIDTH));
    double whole = (double)saturating_sub(profile->total, profile->waiting);
    SCOPED(free_pointer)
    char *text =
        xasprintf("%6s %8s %8s %13s %8s %8s  %s%s",
                  (timed ? format_share((double)row->running, whole) : none).text,
                  (timed ? format_duration(per_second(screen, row->running)) : none).text,
                  (timed ? format_duration(per_second(screen, row->total)) : none).text,
                  (row->has_calls ? format_count(per_second(screen, row->calls)) : none).text,
                  (row->has_quantiles ? format_duration(row->median) : none).text,
                  (row->has_quantiles ? format_duration(row->p99) : none).text, role, name);
    bool is_subject = screen->subjects.count && row->role == ROLE_SUBJECT;
    put_line(line, (chosen ? A_REVERSE : A_NORMAL) | (is_subject ? A_BOLD : A_NORMAL), text);
}

static void draw_head(const struct live_screen *screen)
{
    const struct profile *profile = screen->profile;
    const struct trace *trace = screen->trace;
    uint64_t running = saturating_sub(profile->total, profile->waiting);
    SCOPED(free_pointer)
    char *title =
        xasprintf("%d: %s %s a second, %s calls a second, by %s%s | %s", screen->pid,
                  format_duration(per_second(screen, running)).text,
                  profile->has_waits ? "running" : "running or waiting",
                  format_count(per_second(screen, profile->calls)).text, sort_names[screen->sort],
                  screen->paused ? ", paused" : "", trace->command);
    put_line(0, A_BOLD, title);
    if (trace->warning_count)
        put_line(1, A_NORMAL, trace->warnings[0]);
    else if (profile_is_sampled_only(profile))
        put_line(1, A_NORMAL,
                 "Samples only. --patch or a build with `fluoro cc` adds calls and latencies.");
    put_line(2, A_UNDERLINE, " Share  Running    Total       Calls/s   Median      p99  Function");
}

static void draw(struct live_screen *screen)
{
    erase();
    size_t room = (size_t)MAX(LINES - HEAD_LINES - FOOT_LINES, 1), count = screen->rows.count;
    screen->cursor = MIN(screen->cursor, count - !!count);
    screen->first_shown = MIN(screen->first_shown, screen->cursor);
    screen->first_shown =
        MAX(screen->first_shown, (size_t)saturating_sub(screen->cursor + 1, room));
    if (screen->profile)
        draw_head(screen);
    if (!count)
        put_line(HEAD_LINES, A_NORMAL,
                 screen->profile ? "Nothing to show for this period." : "Measuring...");
    for (size_t i = screen->first_shown; i < MIN(count, screen->first_shown + room); i++)
        draw_row(screen, HEAD_LINES + (int)(i - screen->first_shown), &screen->rows.items[i],
                 i == screen->cursor);
    SCOPED(free_pointer)
    char *foot =
        screen->typing ? xasprintf("Filter: %s_", screen->filter)
        : screen->subjects.count
            ? xstrdup("Enter go to function  Esc back  Space pause  q quit")
            : xasprintf(
                  "Enter callers, callees  r t c m p n sort  / filter%s%s  Space pause  q quit",
                  *screen->filter ? ": " : "", screen->filter);
    put_line(LINES - 1, A_REVERSE, foot);
    refresh();
}

static void make_rows(struct live_screen *screen, uint32_t function, enum live_role role)
{
    if (!screen->profile)
        return;
    live_rows_make(&screen->rows, screen->profile,
                   &(struct live_query){screen->sort, screen->filter, subject_of(screen)});
    for (size_t i = 0; i < screen->rows.count; i++)
        if (screen->rows.items[i].function->function == function &&
            screen->rows.items[i].role == role)
            screen->cursor = i;
}

static const struct live_row *chosen_row(const struct live_screen *screen)
{
    return screen->cursor < screen->rows.count ? &screen->rows.items[screen->cursor] : NULL;
}

bool live_screen_show(struct live_screen *screen, struct trace *trace, struct error *err)
{
    struct profile *profile = screen->paused ? NULL : profile_build(trace, NULL, err);
    if (!profile) {
        trace_close(&trace);
        return !err->kind;
    }
    const struct live_row *row = screen->follows ? chosen_row(screen) : NULL;
    uint32_t function = row ? row->function->function : TRACE_NONE;
    enum live_role role = row ? row->role : ROLE_SUBJECT;
    profile_free(&screen->profile);
    trace_close(&screen->trace);
    screen->profile = profile;
    screen->trace = trace;
    make_rows(screen, function, role);
    if (screen->terminal)
        draw(screen);
    return true;
}

static void start_over(struct live_screen *screen, uint32_t function)
{
    screen->cursor = 0;
    screen->follows = function != TRACE_NONE;
    make_rows(screen, function, ROLE_SUBJECT);
}

static bool is_enter(int key)
{
    return key == '\n' || key == '\r' || key == KEY_ENTER;
}

static bool is_backspace(int key)
{
    return key == KEY_BACKSPACE || key == DELETE || key == '\b';
}

static void type(struct live_screen *screen, int key)
{
    size_t length = strlen(screen->filter);
    screen->typing = !is_enter(key) && key != ESCAPE;
    if (key == ESCAPE)
        length = 0;
    else if (is_backspace(key))
        length -= !!length;
    else if (key >= ' ' && key < KEY_MIN && length + 1 < sizeof screen->filter)
        screen->filter[length++] = (char)key;
    screen->filter[length] = '\0';
    start_over(screen, TRACE_NONE);
}

static void move_cursor(struct live_screen *screen, int key)
{
    size_t page = (size_t)MAX(LINES - HEAD_LINES - FOOT_LINES, 1), at = screen->cursor;
    if (key == KEY_UP || key == 'k' || key == KEY_PPAGE)
        at = saturating_sub(at, key == KEY_PPAGE ? page : 1);
    else if (key == KEY_DOWN || key == 'j' || key == KEY_NPAGE)
        at += key == KEY_NPAGE ? page : 1;
    else if (key == KEY_HOME || key == KEY_END)
        at = key == KEY_HOME ? 0 : screen->rows.count;
    screen->follows |= at != screen->cursor;
    screen->cursor = MIN(at, screen->rows.count - !!screen->rows.count);
}

static void take_key(struct live_screen *screen, int key)
{
    const char *sort = key > 0 && key < DELETE ? strchr(sort_keys, key) : NULL;
    const struct live_row *row = chosen_row(screen);
    bool back = key == ESCAPE || key == KEY_LEFT || is_backspace(key);
    if (screen->typing) {
        type(screen, key);
    } else if (sort) {
        screen->sort = (enum live_sort)(sort - sort_keys);
        start_over(screen, TRACE_NONE);
    } else if ((is_enter(key) || key == KEY_RIGHT) && row) {
        if (row->function->function != subject_of(screen))
            vector_push(&screen->subjects, row->function->function);
        start_over(screen, subject_of(screen));
    } else if (back && screen->subjects.count) {
        start_over(screen, screen->subjects.items[--screen->subjects.count]);
    } else if (key == '/' || key == ESCAPE) {
        screen->subjects.count = 0;
        type(screen, ESCAPE);
        screen->typing = key == '/';
    } else {
        screen->paused ^= key == ' ';
        move_cursor(screen, key);
    }
}

// The recorder has SIGWINCH, so ncurses does not hear of a new size.
static bool resize(void)
{
    struct winsize size;
    if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) != 0 || !size.ws_row || !size.ws_col ||
        !is_term_resized(size.ws_row, size.ws_col))
        return false;
    resizeterm(size.ws_row, size.ws_col);
    return true;
}

bool live_screen_poll(struct live_screen *screen)
{
    bool changed = !screen->terminal;
    if (changed) {
        setlocale(LC_CTYPE, "");
        if (!(screen->terminal = newterm(NULL, stdout, stdin)))
            return false;
        cbreak();
        noecho();
        curs_set(0);
        keypad(stdscr, true);
        nodelay(stdscr, true);
        set_escdelay(ESCAPE_DELAY_MS);
    }
    changed |= resize();
    for (int key; (key = getch()) != ERR; changed = true) {
        if (key == 'q' && !screen->typing)
            return false;
        take_key(screen, key);
    }
    if (changed)
        draw(screen);
    return true;
}

void live_screen_close(struct live_screen *screen)
{
    if (screen->terminal) {
        endwin();
        delscreen(screen->terminal);
    }
    profile_free(&screen->profile);
    trace_close(&screen->trace);
    free(screen->rows.items);
    free(screen->subjects.items);
}
