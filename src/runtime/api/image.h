// Writes an arena image (format/arena_image.h). It reads the arena as a recorder would, with no
// lock and without disturbing the threads that fill it. One thread at a time, with signals blocked.
//
// While the program runs, a full pipe is not waited for: the rest of the chunk stays in the scratch
// memory, and later buffers stay in the arena, until it has room.
#pragma once

#include "format/arena_image.h"
#include "runtime/engine/session.h"
#include "runtime/os/log_file.h"

// Too large for a stack. Zero is a file that is not open.
struct image_file {
    struct log_file file;
    bool open;
    long error;             // the first -errno. No buffer is written after it.
    uint64_t notes_written; // bytes of the stream
    const char *unsent;     // what the pipe has yet to take
    size_t unsent_size;
    // Set by a caller that holds no lock and asked for the whole file. A full pipe is then waited
    // for under this signal mask, until it has taken nothing for a second.
    const uint64_t *wait_mask;
    char aside[sizeof(((struct log_file *)0)->path) + 8];
    struct {
        struct image_chunk chunk;
        _Alignas(IMAGE_ALIGNMENT) char content[IMAGE_LARGEST_CHUNK];
    } scratch;
};

// Makes `path` absolute. Returns false if that does not fit.
bool path_anchor(char *to, size_t size, const char *path);
// Creates the file that `pattern` names, and writes its start. With `own_name`, a pattern without
// %p gets the process id as a suffix. An earlier regular file becomes FILE.old, unless another
// recording is still writing it: then the error is EBUSY.
bool image_open(struct image_file *image, const char *pattern, bool own_name,
                const struct session *session);
// Returns false if the buffer was not written.
bool image_add_buffer(struct image_file *image, const struct session *session, uint32_t index);
// `size` is what notes_size gave. Returns false if some were not written.
bool image_add_notes(struct image_file *image, const struct session *session, uint64_t size);
// All the buffers of calls that are in use.
void image_add_calls(struct image_file *image, const struct session *session);
// The chunks in the first `size` bytes of another image of the session.
void image_add_earlier(struct image_file *image, const struct log_file *earlier, uint64_t size);
// Writes the end and closes the file. Returns whether all went well.
bool image_close(struct image_file *image, const struct session *session);
