// Starts the program, with its streams, signals and limits as ours were.
#pragma once

#include "collect/catalog.h"
#include "collect/host.h"

struct launch {
    pid_t pid;
    int channel;      // to the child, until it has become the program
    bool has_runtime; // of its own
};

// The file that execvp would run, or NULL. The caller frees it.
char *launch_find(const char *command);
// Forks a child that waits for launch_go. With no `host` the program runs untraced. With `preload`,
// a program that has no runtime is given one.
bool launch_prepare(struct launch *launch, char *const *command, const struct host *host,
                    struct catalog *catalog, bool preload, struct error *err);
// Lets the child exec. Returns 0, or the errno with which it failed.
int launch_go(struct launch *launch);
// After the program has ended: whether it left a process that could yet start a traced program. The
// recorder adopts no orphans, since they would see that, and so it has to look for them.
bool launch_may_be_joined(pid_t program, const struct host *host);
