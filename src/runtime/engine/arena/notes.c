#include "runtime/engine/arena/notes.h"

#include "runtime/engine/arena/pool.h"
#include "runtime/os/text.h"

static struct stream {
    uint64_t session_serial;
    uint32_t pid;
    struct arena_buffer *buffer;
    uint32_t filled, buffer_count;
    uint64_t size;
    bool broken;
} stream;

static bool is_current(const struct session *session)
{
    return stream.session_serial == session->serial && stream.pid == session->pid;
}

static bool take_buffer(struct session *session)
{
    uint32_t index = pool_take(session, session->view.layout.buffer_size);
    if (index == NO_BUFFER) {
        atomic_fetch_or(&session->view.header->faults, FAULT_MEMORY);
        return false;
    }
    stream.buffer = arena_buffer(&session->view, index);
    stream.buffer->sequence = stream.buffer_count++;
    stream.buffer->filled = stream.filled = sizeof *stream.buffer;
    // Release: a reader that sees the kind sees the rest of the header.
    __atomic_store_n(&stream.buffer->kind, BUFFER_NOTES, __ATOMIC_RELEASE);
    return true;
}

static void append(struct session *session, const void *bytes, size_t size)
{
    uint32_t room = session->view.layout.buffer_size;
    for (size_t done = 0, part; done < size && !stream.broken; done += part) {
        if ((!stream.buffer || stream.filled == room) && !take_buffer(session)) {
            stream.broken = true;
            return;
        }
        part = MIN(size - done, (size_t)(room - stream.filled));
        memcpy((char *)stream.buffer + stream.filled, (const char *)bytes + done, part);
        stream.filled += (uint32_t)part;
        stream.size += part;
        atomic_store_explicit(&stream.buffer->filled, stream.filled, memory_order_release);
    }
}

void notes_add(struct session *session, enum note_type type, const void *head, size_t size,
               const char *text)
{
    if (!is_current(session))
        stream = (struct stream){.session_serial = session->serial, .pid = session->pid};
    size_t text_size = text ? text_length(text) + 1 : 0;
    struct note note = {type, (uint32_t)(size + text_size)};
    append(session, &note, sizeof note);
    append(session, head, size);
    append(session, text, text_size);
}

uint64_t notes_size(const struct session *session)
{
    return is_current(session) ? stream.size : 0;
}
