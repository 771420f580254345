#include "runtime/xray/settings.h"

#include <errno.h>
#include <sys/auxv.h>

#include "runtime/os/heap.h"
#include "runtime/os/process.h"
#include "runtime/os/say.h"
#include "runtime/os/text.h"

enum { MAX_INCLUDES = 32, LARGEST_FILE = 1 << 20, LONGEST_QUOTE = 200, IGNORED_SIZE = 512 };

struct options settings;

static const char *const variables[GROUPS] = {XRAY_VARIABLE, "XRAY_BASIC_OPTIONS",
                                              "XRAY_FDR_OPTIONS", "XRAY_PROFILING_OPTIONS"};

// What is being read.
static struct {
    enum option_group group;
    const char *source;
    unsigned includes;
    char ignored[IGNORED_SIZE]; // the keys wait, since `verbosity` may come after them
} reading;

static void read_text(const char *source, const char *text, size_t size);

static int quoted_size(struct slice text)
{
    return (int)MIN(text.size, (size_t)LONGEST_QUOTE);
}

static const char *default_of(const struct option_row *row)
{
    static char number[24];
    if (row->type == TYPE_FLAG)
        return row->fallback ? "true" : "false";
    if (row->type == TYPE_MODE || row->type == TYPE_PREFIX)
        return row->type == TYPE_MODE ? "none" : DEFAULT_PREFIX;
    number[0] = '\0';
    text_append_number(number, sizeof number, row->fallback);
    return number;
}

static void bad(const struct option_row *row, struct slice text)
{
    static const char *const expected[] = {
        [TYPE_FLAG] = "true or false",
        [TYPE_NUMBER] = "a whole number from 0 up",
        [TYPE_POSITIVE] = "a whole number from 1 up",
        [TYPE_PAGE] = "a power of two",
        [TYPE_MODE] = "xray-basic, xray-fdr or xray-profiling",
        [TYPE_PREFIX] = "short enough for a path",
    };
    if (row)
        say_once("%s: %s=%.*s is not %s; using the default (%s)", reading.source, row->key,
                 quoted_size(text), text.start, expected[row->type], default_of(row));
    else
        say_once("%s: ignoring %.*s; write key=value, with no spaces and any quote closed",
                 reading.source, quoted_size(text), text.start);
}

static void append_span(char *to, size_t size, struct slice text)
{
    size_t at = text_length(to), count = MIN(text.size, size - 1 - at);
    memcpy(to + at, text.start, count);
    to[at + count] = '\0';
}

static void unknown(struct slice key)
{
    text_append(reading.ignored, sizeof reading.ignored, " ");
    append_span(reading.ignored, sizeof reading.ignored, key);
}

// %b is the program's name and %p its process id.
static void expand(char *path, size_t size, struct slice pattern)
{
    for (size_t i = 0; i < pattern.size; i++) {
        char code = pattern.start[i] == '%' && i + 1 < pattern.size ? pattern.start[i + 1] : '\0';
        if (code == 'b')
            text_append(path, size, settings_program_name());
        else if (code == 'p')
            text_append_number(path, size, (uint64_t)sys(SYS_getpid));
        else
            append_span(path, size, (struct slice){pattern.start + i, 1});
        i += code == 'b' || code == 'p';
    }
}

static void include(struct slice pattern, bool required)
{
    if (++reading.includes > MAX_INCLUDES) {
        say_once("%s: ignoring an include; do the files include each other?", reading.source);
        return;
    }
    char *path = heap_take(PATH_MAX), *text = heap_take(LARGEST_FILE);
    long size = -ENOMEM;
    if (path && text) {
        expand(path, PATH_MAX, pattern);
        size = sys_read_file(path, text, LARGEST_FILE);
    }
    if (size >= 0)
        read_text(path, text, (size_t)size);
    else if (required || size != -ENOENT)
        say_once("%s: ignoring include=%.*s: %s", reading.source, quoted_size(pattern),
                 pattern.start, say_error(size));
    heap_give(text, LARGEST_FILE);
    heap_give(path, PATH_MAX);
}

static void read_text(const char *source, const char *text, size_t size)
{
    static const struct options_host host = {bad, unknown, include};
    const char *outer = reading.source;
    reading.source = source;
    if (text)
        options_parse(&settings, reading.group, text, size, &host);
    reading.source = outer;
}

static void begin(enum option_group group)
{
    options_reset(&settings, group);
    reading.group = group;
    reading.includes = 0;
    reading.ignored[0] = '\0';
}

static void list_ignored(void)
{
    if (reading.ignored[0] && setting(OPTION_VERBOSITY))
        say_once("%s: ignoring unknown keys:%s", variables[reading.group], reading.ignored);
}

static void list_options(void)
{
    for (const struct option_row *row = option_rows; row < option_rows + OPTIONS; row++) {
        if (row == option_rows || row->group != row[-1].group)
            say("%s, with defaults:", variables[row->group]);
        say("  %s=%s: %s", row->key, default_of(row), row->meaning);
    }
    say("Anywhere, include=FILE and include_if_exists=FILE read more options.");
}

void settings_read_general(const char *defaults)
{
    begin(GROUP_GENERAL);
    read_text("__xray_default_options", defaults, SIZE_MAX);
    read_text(XRAY_VARIABLE, process_variable(XRAY_VARIABLE), SIZE_MAX);
    list_ignored();
    if (setting(OPTION_HELP))
        list_options();
}

void settings_read_mode(enum option_group group, const char *text, size_t size)
{
    static const enum option successors[][2] = {
        {OPTION_OLD_BASIC_THRESHOLD, OPTION_BASIC_THRESHOLD},
        {OPTION_OLD_BASIC_DEPTH, OPTION_BASIC_DEPTH},
        {OPTION_OLD_BASIC_RECORDS, OPTION_BASIC_RECORDS},
        {OPTION_OLD_FDR_THRESHOLD, OPTION_FDR_THRESHOLD},
    };
    const char *variable = process_variable(variables[group]);
    begin(group);
    for (size_t i = 0; (!variable || !*variable) && i < COUNT_OF(successors); i++) {
        enum option old = successors[i][0], current = successors[i][1];
        if (settings.given[old] && option_rows[current].group == group)
            settings.values[current] = setting(old);
    }
    read_text(variables[group], variable, SIZE_MAX);
    read_text(mode_names[group], text, size);
    list_ignored();
}

const char *settings_program_name(void)
{
    const char *path = process.arguments ? process.arguments[0] : NULL;
    path = path ? path : (const char *)getauxval(AT_EXECFN);
    const char *name = path ? path : "";
    for (const char *at = name; *at; at++)
        name = *at == '/' ? at + 1 : name;
    return name;
}
