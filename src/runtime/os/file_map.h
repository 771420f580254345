// Maps parts of a shared file after its descriptor has been closed.
//
// A guest cannot keep a descriptor, which the program may close or run out of, and it cannot open
// the file again after setuid or chroot. So it keeps the file's first page mapped as an anchor.
// mremap stretches the anchor up to the wanted part, and the stretch between them is unmapped.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct file_map {
    bool shared; // otherwise there is no file, and every part is new private memory
    // An anchor is NULL while it is being moved. A child that is forked then has the other one.
    char *_Atomic anchors[2];
};

// Maps the first `size` bytes of `fd`, or private memory if `fd` is negative. Like file_map_part(),
// it returns the address, or a negative errno.
long file_map_open(struct file_map *map, long fd, size_t size);
// Lock held. `offset` is a multiple of the page size, and not 0. The caller unmaps the part.
long file_map_part(struct file_map *map, uint64_t offset, size_t size);
void file_map_close(struct file_map *map);
