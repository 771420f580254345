// Reads a process's notes (format/notes.h).
#pragma once

#include "collect/collector.h"
#include "format/notes.h"

// The content of the first note of a type, or a failed cursor.
struct cursor note_find(const struct bytes *notes, enum note_type wanted);
// A string that lies in the note; an empty one, with the cursor failed, if it has no end.
const char *note_text(struct cursor *content);

// Adds a buffer of `filled` bytes to `notes`, as far as it continues them.
void notes_extend(struct bytes *notes, const struct arena_buffer *buffer, uint32_t sequence,
                  uint32_t filled, uint32_t buffer_size);
// Adds what the process in `row` has written since the last look.
void notes_gather(struct bytes *notes, const struct arena_view *view, uint32_t row);

// The number in the recording of the span with this id. Spans of one name are one function.
uint32_t notes_span(struct collector *collector, struct tracee *tracee, uint32_t id);
// Places the objects that the tracee's notes describe. The notes must not grow afterwards.
void notes_place_objects(struct collector *collector, struct tracee *tracee);
