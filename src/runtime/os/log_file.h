// A log on disk. The program may close its descriptor, or open something else in its place, so each
// write first checks which file that is. Forked children append to the same one. Lock held.
#pragma once

#include <fcntl.h>
#include <linux/limits.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define LOG_OPEN_FLAGS (O_WRONLY | O_APPEND | O_CLOEXEC)

struct log_file {
    long fd;
    uint64_t device, inode;
    char path[2 * PATH_MAX]; // absolute, if the working directory could be found
};

// Adds all of the bytes or none, so a file that was valid stays so. Says why it fails.
bool log_file_append(struct log_file *file, const void *bytes, size_t size);
// The same in silence. Returns 0 or -errno. With -EAGAIN, a full pipe has taken `*written` bytes.
long log_file_write(struct log_file *file, const void *bytes, size_t size, size_t *written);
// Takes over `fd`, which is open for appending to `file->path`.
void log_file_adopt(struct log_file *file, long fd);
// Whether `fd` is open on the file.
bool log_file_is(const struct log_file *file, long fd);
void log_file_close(const struct log_file *file);
