// What a process that recorded itself has left: the parts of an arena image, from a file, from its
// arena, or from both. All of it is untrusted. Memory grows with the number of buffers, not with
// their content.
#pragma once

#include "base/bytes.h"
#include "base/error.h"
#include "collect/pieces.h"
#include "format/arena_image.h"

// A buffer of calls or of notes.
struct part {
    struct piece piece; // with no `buffer` if it is in the file
    uint32_t kind;
    uint64_t offset; // of its content in the file
};

struct remains {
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

// Each adds to `remains`, which starts zeroed. The first fails if it is no usable start.
bool remains_start(struct remains *remains, const struct image_start *start);
void remains_add_copy(struct remains *remains, const struct piece *piece);
bool remains_add_file(struct remains *remains, int fd, const char *path, struct error *err);
// Puts the parts in order, without repeats, and moves those of notes into `notes`.
bool remains_settle(struct remains *remains, struct error *err);
// The piece is valid until the next call.
bool remains_load(struct remains *remains, const struct part *part, struct piece *piece,
                  struct error *err);
void remains_free(struct remains *remains);

// Writes settled remains as a recording. Only the machine that they come from can `calibrate`.
bool remains_write(struct remains *remains, int fd, const char *path, bool calibrate,
                   struct error *err);
// Returns a scratch file with the recording that the image in `fd` stands for, or -1.
int arena_image_convert(int fd, const char *path, struct error *err);
