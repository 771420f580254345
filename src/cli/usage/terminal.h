// What the user's terminal can show, and the messages that go to standard error.
#pragma once

#include <stdbool.h>
#include <stdio.h>

enum style { STYLE_PLAIN, STYLE_BOLD, STYLE_DIM, STYLE_RED, STYLE_GREEN, STYLE_YELLOW };

// The escape sequence that starts `style` on `out`; STYLE_PLAIN ends it. Empty unless `out` is
// stdout or stderr on a terminal that takes colour, and NO_COLOR is unset.
const char *terminal_style(FILE *out, enum style style);
// The terminal's columns, or 0 if `out` is no terminal.
size_t terminal_width(FILE *out);

// Draws the progress of long jobs (base/progress.h) when stderr is a terminal. input_open turns it
// on; a command that prints while it reads turns it off again.
void terminal_show_progress(bool show);

// "fluoro: warning: ...", "fluoro: ..." on stderr. They add the newline, and escape the text.
__attribute__((format(printf, 1, 2))) void print_warning(const char *format, ...);
__attribute__((format(printf, 1, 2))) void print_message(const char *format, ...);
