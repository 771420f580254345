// Questions to the recorder about an object that is loading. The thread waits for each answer, with
// the lock free, and the time counts as a stall of the calls that it is in.
#pragma once

#include "runtime/engine/arena/wait.h"

struct conversation {
    struct session *session;
    struct recorder_wait wait;
    uint64_t began;
};

// Keeps `session` mapped until the end. Lock held.
void conversation_begin(struct conversation *talk, struct session *session);
void conversation_end(struct conversation *talk);

// The most bytes that a question and its answer can have.
size_t question_room(const struct conversation *talk);
// A buffer with `size` bytes to write a question in; NULL if there is none, or the session is over.
void *question_begin(struct conversation *talk, enum buffer_kind kind, size_t size,
                     uint32_t *index);
// Returns true once the recorder has answered in the same buffer, and false if it has gone.
bool question_ask(struct conversation *talk, uint32_t index);
// Gives the buffer back.
void question_end(struct conversation *talk, uint32_t index);
