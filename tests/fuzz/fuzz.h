// What the fuzzing targets share.
#pragma once

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/memory.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t max_size);

// A promise that no input may break. Unlike assert, it stays in optimised builds.
#define REQUIRE(condition) \
    ((condition)           \
         ? (void)0         \
         : (fprintf(stderr, "%s:%d: broken: %s\n", __FILE__, __LINE__, #condition), abort()))

// The input as a file.
static inline int fuzz_file(const uint8_t *data, size_t size)
{
    int fd = memfd_create("input", 0);
    REQUIRE(fd >= 0 && write(fd, data, size) == (ssize_t)size);
    return fd;
}

// The input as a string, which the caller frees.
static inline char *fuzz_text(const uint8_t *data, size_t size)
{
    char *text = xcalloc(size + 1, 1);
    if (size)
        memcpy(text, data, size);
    return text;
}
