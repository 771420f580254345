// Writes the notes (format/notes.h) of the one session that is a recording. Lock held.
#pragma once

#include "format/notes.h"
#include "runtime/engine/session.h"

// `text`, with its NUL, follows the `size` bytes at `head`, unless it is NULL. Once a note has
// found no room, the stream takes no other.
void notes_add(struct session *session, enum note_type type, const void *head, size_t size,
               const char *text);
// The bytes in the stream.
uint64_t notes_size(const struct session *session);
