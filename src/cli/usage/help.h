// The list of commands, and --help.
#pragma once

#include <stdio.h>

#include "cli/usage/command.h"

#define TOOL_SUMMARY "function-call tracer and profiler for native programs"
extern const char tool_examples[];

// In the order of --help, ending with NULL.
const struct command *const *commands_all(void);
// An unknown name is an error that offers the nearest.
const struct command *command_find(const char *name, struct error *err);

// An option's help text, with its choices unless the text names them all. The caller frees it.
char *help_for_option(const struct option *option);

void help_print_overview(FILE *out);
void help_print_command(FILE *out, const struct command *command);
