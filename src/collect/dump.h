// What a process that recorded itself has left: the parts of an arena image, from a file, from its
// arena, or from both. All of it is untrusted. Memory grows with the number of buffers, not with
// their content.
#pragma once

#include "base/bytes.h"
#include "base/error.h"
#include "collect/buffers.h"
#include "format/arena_image.h"

// A buffer of calls or of notes.
struct part {
    struct buffer buffer; // with no `buffer` if it is in the file
    uint32_t kind;
    uint64_t offset; // of its content in the file
};

struct dump {
    int fd; // the image, which stays the caller's
    const char *path;
    struct image_start start;
    struct image_end end;
    bool started, ended; // the above were found
    bool killed;         // `end` has no time
    VECTOR(struct part) parts;
    struct bytes notes;
    uint64_t damaged_bytes;
    void *scratch;
};

// Each adds to `dump`, which starts zeroed. The first fails if it is no usable start.
bool dump_start(struct dump *dump, const struct image_start *start);
void dump_add_copy(struct dump *dump, const struct buffer *buffer);
bool dump_add_file(struct dump *dump, int fd, const char *path, struct error *err);
// Puts the parts in order, without repeats, and moves those of notes into `notes`.
bool dump_settle(struct dump *dump, struct error *err);
// The buffer is valid until the next call.
bool dump_load(struct dump *dump, const struct part *part, struct buffer *buffer,
               struct error *err);
void dump_free(struct dump *dump);

// Writes settled dump as a recording. Only the machine that they come from can `calibrate`.
bool dump_write(struct dump *dump, int fd, const char *path, bool calibrate, struct error *err);
// Returns a scratch file with the recording that the image in `fd` stands for, or -1.
int arena_image_convert(int fd, const char *path, struct error *err);
