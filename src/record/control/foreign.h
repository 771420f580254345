// Programs of another architecture, which run under qemu-user. The emulated counter is not ours,
// and neither our runtime, our patches nor our calibration fit them.
#pragma once

#include "base/error.h"
#include "collect/catalog.h"

struct foreign {
    const char *architecture; // as uname has it; NULL for a native program
    char **command;           // with the emulator in front, if it needs one; otherwise NULL
};

// Recognises such a program, or qemu itself, as the command's first word. For the former it also
// tells qemu, through the environment, where Debian keeps that architecture's libraries.
bool foreign_recognise(struct foreign *foreign, char *const *command, struct catalog *catalog,
                       struct error *err);
void foreign_free(struct foreign *foreign);
// Whether a process has announced an object of another architecture.
bool foreign_seen(const struct catalog *catalog);
