#include "cli/usage/terminal.h"

#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <time.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/progress.h"
#include "base/text.h"

enum { BAR_CELLS = 24, BAR_DELAY_MS = 300, BAR_INTERVAL_MS = 100, DEFAULT_COLUMNS = 80 };

static bool takes_escapes(int fd)
{
    const char *type = getenv("TERM");
    return isatty(fd) && !(type && strcmp(type, "dumb") == 0);
}

const char *terminal_style(FILE *out, enum style style)
{
    static const char *const sequences[] = {
        [STYLE_PLAIN] = "\033[0m", [STYLE_BOLD] = "\033[1m",   [STYLE_DIM] = "\033[2m",
        [STYLE_RED] = "\033[31m",  [STYLE_GREEN] = "\033[32m", [STYLE_YELLOW] = "\033[33m",
    };
    static bool known, on_stdout, on_stderr;
    if (!known) {
        const char *refusal = getenv("NO_COLOR");
        bool wanted = !refusal || !*refusal;
        on_stdout = wanted && takes_escapes(STDOUT_FILENO);
        on_stderr = wanted && takes_escapes(STDERR_FILENO);
        known = true;
    }
    return (out == stdout && on_stdout) || (out == stderr && on_stderr) ? sequences[style] : "";
}

size_t terminal_width(FILE *out)
{
    struct winsize size;
    if (ioctl(fileno(out), TIOCGWINSZ, &size) != 0)
        return 0;
    return size.ws_col ? size.ws_col : DEFAULT_COLUMNS;
}

static struct {
    uint64_t due_ms; // 0 between jobs
    int drawn;       // columns
} bar;

static void draw_bar(const char *label, double fraction)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    uint64_t now = (uint64_t)time.tv_sec * 1000 + (uint64_t)time.tv_nsec / 1000000;
    if (!bar.due_ms)
        bar.due_ms = now + BAR_DELAY_MS;
    if (now < bar.due_ms)
        return;
    bar.due_ms = now + BAR_INTERVAL_MS;
    char cells[BAR_CELLS + 1] = "";
    memset(cells, '#', (size_t)(fraction * BAR_CELLS));
    bar.drawn = fprintf(stderr, "\r%s [%-*s] %3.0f%%", label, BAR_CELLS, cells, fraction * 100);
}

static void erase_bar(void)
{
    if (bar.drawn > 0)
        fprintf(stderr, "\r%*s\r", bar.drawn, "");
    bar.drawn = 0;
    bar.due_ms = 0;
}

void terminal_show_progress(bool show)
{
    static const struct progress_watcher watcher = {draw_bar, erase_bar};
    progress_watch(show && takes_escapes(STDERR_FILENO) ? &watcher : NULL);
}

__attribute__((format(printf, 2, 0))) static void print_lines(const char *label, const char *format,
                                                              va_list args)
{
    char *message;
    if (vasprintf(&message, format, args) < 0)
        return;
    fflush(stdout); // keeps the order where both streams go to one place
    fputs("fluoro: ", stderr);
    if (label)
        fprintf(stderr, "%s%s:%s ", terminal_style(stderr, STYLE_YELLOW), label,
                terminal_style(stderr, STYLE_PLAIN));
    for (char *rest = message; rest;) {
        SCOPED(free_pointer) char *line = text_escape(strsep(&rest, "\n"));
        fprintf(stderr, "%s\n", line);
    }
    free(message);
}

void print_warning(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    print_lines("warning", format, args);
    va_end(args);
}

void print_message(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    print_lines(NULL, format, args);
    va_end(args);
}
