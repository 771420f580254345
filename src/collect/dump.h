// A dump is what a process that records itself has to show: its arena image, its arena under
// /dev/shm, or both. This turns one into a recording. All of it is untrusted. Memory grows with the
// number of buffers, not with their content.
#pragma once

#include "base/bytes.h"
#include "collect/buffers.h"
#include "format/arena_image.h"
#include "trace/reader.h"

struct dump {
    const char *path; // of the image, for messages
    struct image_start start;
    struct image_end end;
    bool started, ended; // the above were found
    bool killed;         // `end` has no time
    struct buffer_list calls;
    struct bytes notes;
    uint64_t damaged_bytes;
};

// Each adds to `dump`, which starts zeroed. The first fails if it is no usable start.
bool dump_start(struct dump *dump, const struct image_start *start);
// `fd` holds an arena image, and must stay open for as long as the dump is used.
bool dump_add_file(struct dump *dump, int fd, const char *path, struct error *err);
// Writes the dump as a recording. Only the machine that it comes from can `calibrate`.
bool dump_write(struct dump *dump, int fd, const char *path, bool calibrate, struct error *err);
void dump_free(struct dump *dump);

// Like trace_open_fd(), but also takes an arena image, which it converts in a scratch file.
struct trace *dump_open(int fd, const char *path, struct error *err);
