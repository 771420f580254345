// A command is one table: it drives the parser, --help, the manual pages and the completions.
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "base/error.h"
#include "base/memory.h"

enum exit_status { STATUS_OK, STATUS_FAILED, STATUS_USAGE, STATUS_REGRESSED };

enum option_type {
    OPTION_FLAG,     // bool
    OPTION_TEXT,     // const char *
    OPTION_FILE,     // const char *, completed as a path
    OPTION_LIST,     // struct text_list; may be repeated
    OPTION_FILES,    // the same, completed as paths
    OPTION_CHOICE,   // int: the index in `choices`
    OPTION_COUNT,    // uint64_t
    OPTION_SIZE,     // uint64_t bytes, from 64K or 1.5G
    OPTION_DURATION, // uint64_t nanoseconds, from 250us or 1.5s
    OPTION_PERCENT,  // double, from 5 or 5%
    OPTION_GROUP,    // the rows of `group`, stored in a struct at `offset`
};

struct text_list {
    VECTOR(const char *);
};

struct option {
    const char *name; // without the dashes
    char letter;      // or 0
    enum option_type type;
    size_t offset;     // in the command's settings
    const char *value; // how help shows the value: "FILE"
    const char *help;
    const char *const *choices; // ends with NULL
    const struct option *group; // ends with a zero row
};

static inline bool option_repeats(const struct option *option)
{
    return option->type == OPTION_LIST || option->type == OPTION_FILES;
}

// A row that takes in `rows`, whose struct is `member` of the settings.
#define GROUP_ROW(settings, member, rows)                                           \
    {                                                                               \
        .type = OPTION_GROUP, .offset = offsetof(settings, member), .group = (rows) \
    }

enum command_parsing {
    PARSE_ANYWHERE,      // options and operands mix
    PARSE_UNTIL_OPERAND, // the first operand starts another program's command line
    // llvm-xray's rules and messages: a name or a letter takes one dash or two, a flag takes true
    // or false after =, and a negative count means no limit.
    PARSE_LLVM,
    PARSE_NOTHING, // all is operands, but for a leading --help
};

struct command {
    const char *name;
    const char *summary;          // one line
    const char *usage;            // what follows the name, a form a line
    const char *description;      // paragraphs
    const char *examples;         // a command a line; lines that start with # explain the next
    const struct option *options; // ends with a zero row; may be NULL
    enum command_parsing parsing;
    size_t settings_size;
    const void *defaults; // the settings before parsing; NULL for zeros
    int failure_status;   // the status for any error, if not the usual 1 and 2
    // May be NULL. Called after each option is stored, for options that override each other.
    void (*after_option)(const struct option *option, void *settings);
    // `operands` ends with NULL. Returns the exit status; or fills `err`, which main then prints
    // and turns into the status.
    int (*run)(void *settings, int count, char **operands, struct error *err);
};

// In the order of --help. Each is `const struct command NAME_command`, in src/cli/NAME.c.
// clang-format off
#define COMMANDS(X) \
    X(cc) X(record) X(snapshot) X(top) X(report) X(tree) X(annotate) X(replay) X(slowest) X(view) X(info) X(diff) \
    X(merge) X(export) X(list) X(doctor) X(xray)
// clang-format on

#define DECLARE_COMMAND(name) extern const struct command name##_command;
COMMANDS(DECLARE_COMMAND)
#undef DECLARE_COMMAND
