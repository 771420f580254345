// How `fluoro snapshot` reaches a recorder: a local socket with no file, named after the recorder
// and after the process that it attached to. Both ends must be the same user, or root.
#pragma once

#include <stdint.h>
#include <sys/types.h>

#include "base/error.h"

struct channel_request {
    int connection;
    int file; // to write the snapshot to; -1 if the client only asks whether `pid` is ours
    pid_t pid;
};

enum channel_answer { ANSWER_NOT_OURS, ANSWER_DONE, ANSWER_FAILED };

// Returns a socket, or -1.
int channel_listen(pid_t name);
// Never waits for a client that is not there.
bool channel_accept(int listener, struct channel_request *request);
// `message` goes with ANSWER_FAILED.
void channel_answer(const struct channel_request *request, enum channel_answer answer,
                    const char *message);
void channel_close(const struct channel_request *request);

// Asks the recorder that is `pid`, or that records it, to write a snapshot to `file`, or with -1
// only to own up. ANSWER_FAILED fills `err`.
enum channel_answer channel_ask(pid_t pid, int file, struct error *err);

// The recorder's end of format/handover.h, which is another such socket.
struct handover_request {
    int connection;
    pid_t pid;
    uid_t user;
    int error;
};

int handover_listen(uint64_t nonce);
bool handover_accept(int listener, struct handover_request *request);
// Closes the connection. `arena` may be -1.
void handover_answer(const struct handover_request *request, int arena);
