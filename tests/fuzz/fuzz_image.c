// Arena images. An input whose last byte is even gets right checksums first, so that mutations
// reach the collector; the others exercise the recovery from damage.
#include "collect/dump.h"
#include "exercise.h"

static void seal(uint8_t *data, size_t size)
{
    for (size_t at = sizeof(struct image_header); at + sizeof(struct image_chunk) <= size;) {
        struct image_chunk *chunk = (struct image_chunk *)(data + at);
        at += sizeof *chunk;
        if (chunk->size > size - at || chunk->size % IMAGE_ALIGNMENT)
            return;
        chunk->checksum = image_checksum(chunk);
        at += chunk->size;
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    SCOPED(free_pointer) uint8_t *copy = (uint8_t *)fuzz_text(data, size);
    if (size && data[size - 1] % 2 == 0)
        seal(copy, size);
    struct error err;
    SCOPED(trace_close) struct trace *trace = dump_open(fuzz_file(copy, size), "", &err);
    // An image is refused only for its start or its version. What is made of any other must open.
    REQUIRE(trace || size < 8 || memcmp(copy, "FLUOROI", 8) != 0 ||
            strstr(err.message, "very start") || strstr(err.message, "of version"));
    if (trace)
        exercise_trace(trace);
    return 0;
}
