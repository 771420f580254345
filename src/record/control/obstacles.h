// Why a program with sleds cannot be traced, as far as that can be seen. The recorder's account and
// `doctor` both ask here. Each answer is the cause, a semicolon and the fix, and the caller frees
// it. NULL means that nothing was found.
#pragma once

#include <sys/stat.h>
#include <sys/types.h>

#include "symbols/symbols.h"

// From the mode and owner of a program's file.
char *obstacle_in_file(const struct stat *file);
// From the program or library that holds the runtime.
char *obstacle_in_runtime(const struct binary *binary);
// From a program or library with sleds: why not all of them can be trusted to be there.
char *obstacle_in_sleds(const struct binary *binary);
// From a library that has sleds.
char *obstacle_in_library(const struct binary *binary);
// From a running process that should have found the arena with `nonce` in its environment. Sets
// `*looked` unless the process has gone, or is still in the middle of its exec.
char *obstacle_in_process(pid_t pid, uint64_t nonce, bool *looked);
// From the errno with which a process's runtime failed to join the arena. `user` is the process's.
char *obstacle_in_joining(int error, uid_t user);
