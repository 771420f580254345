// Parses a command line by its command's table.
#pragma once

#include "base/memory.h"
#include "cli/usage/command.h"

// A command's rows with the groups spliced in, and offsets counted from the start of the settings.
// The last is --help, which has no place in them. The caller frees `items`.
struct option_list {
    VECTOR(struct option);
};
struct option_list options_list(const struct command *command);

struct invocation {
    const struct command *command;
    void *settings;
    VECTOR(char *) operands; // followed by NULL
    bool wants_help;
};

// `words` follow the command's name. Free the invocation even if this fails.
bool options_parse(struct invocation *invocation, const struct command *command, int count,
                   char **words, struct error *err);
void invocation_free(struct invocation *invocation);

// Whether a word is one of llvm-xray's spellings of --help.
bool options_asks_llvm_help(const char *word);

// "a, b or c". The caller frees it.
char *options_choices(const struct option *option);

// Finds what the user meant by a word that is not known.
struct guess {
    const char *typed;
    const char *best; // NULL if no candidate is near
    size_t distance;
};
void guess_offer(struct guess *guess, const char *candidate);
