// Names come from the traced program and may hold any bytes. These make them safe to show.
// See base/json.h for JSON.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

// The length of the valid UTF-8 sequence that starts `text`, or 0. `size` is at least 1.
size_t utf8_decode(const char *text, size_t size, uint32_t *code);
// Whether a character moves the cursor, commands a terminal or reorders the text around it.
bool is_control_character(uint32_t code);

// For a terminal or any line-based format: valid UTF-8 on one line, with control characters and
// stray bytes spelled \x1b or \u202e.
void text_write(FILE *out, const char *text);
void text_write_bytes(FILE *out, const void *bytes, size_t size);
// The same as a string, which the caller frees.
char *text_escape(const char *text);
char *text_escape_bytes(const void *bytes, size_t size);
// Whether escaping would change nothing.
bool text_is_plain(const char *text, size_t size);

// The columns that escaped text takes on a terminal.
size_t text_width(const char *escaped);
// Shortens escaped text in place to `width` columns, at least 5, with "..." for its middle.
void text_elide(char *escaped, size_t width);

// One CSV field, without the comma. It is escaped as above, quoted where needed, and gets a leading
// apostrophe where a spreadsheet would take it for a formula.
void csv_write(FILE *out, const char *text);
// Text or a quoted attribute's value in XML or HTML, escaped as above too.
void xml_write(FILE *out, const char *text);

// What follows the last slash.
const char *path_base(const char *path);
