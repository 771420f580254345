// The names of spans. A name gets its id for the life of the process, in a table that only grows
// and that is read with no lock.
#pragma once

#include "runtime/engine/session.h"

static inline const char *span_text(const char *text)
{
    return text && *text ? text : "(unnamed)";
}

// The bytes of span_text() that are kept.
uint32_t span_name_size(const char *text);
// The name's id, or 0 if it has none yet.
uint32_t span_name_find(const char *text);
// Takes the lock. Returns SPAN_FIRST_ID if there is no room for another name.
uint32_t span_name_add(const char *text);
// Lock held. Gives the names to a session that has just claimed its row.
void spans_publish(struct session *session);
