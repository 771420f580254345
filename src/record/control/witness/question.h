// What the recorder asks the signal witness. The answer is the same message with `seen` filled in.
#pragma once

#include <sys/types.h>

struct witness_question {
    unsigned serial; // tells a late answer to an earlier question from the one that is awaited
    int signal;
    pid_t sender; // 0 for the kernel
    int seen;     // the witness got that signal from that sender too
};
