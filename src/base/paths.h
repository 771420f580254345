// Finds the files that come with the tool, in a build tree or an installed one, wherever it lies.
#pragma once

#include "base/error.h"

// The absolute path of `relative`, such as "lib/libfluoro.a", under the folder that holds this
// program or the one above it. The caller frees it. NULL if the file is missing.
char *support_path(const char *relative, struct error *err);

// The file that execvp would try for `name`, or NULL. The caller frees it.
char *command_path(const char *name);

// The file that a user means by a program's name: one here, or else a command on PATH, or else
// `name` as it is. The caller frees it.
char *program_path(const char *name);
