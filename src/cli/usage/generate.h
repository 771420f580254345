// fluoro --generate: manual pages and shell completions, from the commands' own tables.
#pragma once

#include <stdio.h>

#include "base/error.h"

// Writes fluoro.1 and a fluoro-COMMAND.1 for each command into `folder`, which it makes if need be.
bool generate_man_pages(const char *folder, struct error *err);

void generate_bash(FILE *out);
void generate_zsh(FILE *out);
void generate_fish(FILE *out);
