// Fluoro's own files. Most mutations change one block's content and then pack and checksum it
// again, to reach the decoders; the rest change raw bytes, to exercise the recovery from damage.
#include "exercise.h"
#include "trace/native/chunk.h"

enum { MOST_BLOCKS = 3, RAW_ODDS = 8, ROOM_TO_GROW = 64 };

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned seed);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct error err;
    SCOPED(trace_close) struct trace *trace = trace_open_fd(fuzz_file(data, size), "", &err);
    if (trace && strcmp(trace->format, "fluoro") == 0)
        exercise_trace(trace);
    return 0;
}

// Chooses one of the whole chunks evenly, and returns its offset, or `size` if there is none.
static size_t choose_chunk(const uint8_t *data, size_t size, unsigned *seed,
                           struct chunk_header *chosen)
{
    size_t offset = size, seen = 0;
    struct chunk_header header;
    for (size_t at = 0; at + CHUNK_HEADER_SIZE <= size; at++) {
        if (chunk_parse(data + at, &header) && chunk_size(&header) <= size - at &&
            rand_r(seed) % ++seen == 0) {
            offset = at;
            *chosen = header;
        }
    }
    return offset;
}

static void mutate_bytes(struct bytes *bytes)
{
    bytes_room(bytes, ROOM_TO_GROW);
    bytes->size = LLVMFuzzerMutate(bytes->data, bytes->size, bytes->size + ROOM_TO_GROW);
}

// Copies a head or a body to `out`, with one of its blocks changed; or its bytes, if it has none.
static void mutate_part(struct cursor part, unsigned *seed, struct bytes *out)
{
    static struct packer packer;
    static ZSTD_DCtx *context;
    SCOPED(bytes_free) struct bytes raw = {0};
    size_t start = 0;
    bool found = block_unpack(&context, &part, EVENT_BLOCK_ALLOWANCE, &raw);
    for (int skip = rand_r(seed) % MOST_BLOCKS; found && skip && cursor_left(&part); skip--) {
        start = part.at;
        found = block_unpack(&context, &part, EVENT_BLOCK_ALLOWANCE, &raw);
    }
    if (!found) {
        raw.size = 0;
        bytes_append(&raw, part.base, part.size);
        mutate_bytes(&raw);
        bytes_append(out, raw.data, raw.size);
        return;
    }
    mutate_bytes(&raw);
    bytes_append(out, part.base, start);
    block_pack(&packer, PACK_GENERAL, &raw, 0, out);
    bytes_append(out, part.base + part.at, cursor_left(&part));
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned seed)
{
    struct chunk_header header;
    size_t offset = choose_chunk(data, size, &seed, &header);
    if (offset == size || rand_r(&seed) % RAW_ODDS == 0)
        return LLVMFuzzerMutate(data, size, max_size);

    struct cursor rest = cursor_make(data, size);
    SCOPED(bytes_free) struct bytes file = {0};
    bytes_append(&file, cursor_take(&rest, offset + CHUNK_HEADER_SIZE), offset + CHUNK_HEADER_SIZE);
    int choice = header.body_size ? rand_r(&seed) % 3 > 0 : 0;
    uint32_t *sizes[] = {&header.head_size, &header.body_size};
    for (int i = 0; i < 2; i++) {
        struct cursor part = cursor_slice(&rest, *sizes[i]);
        size_t start = file.size;
        if (i == choice)
            mutate_part(part, &seed, &file);
        else
            bytes_append(&file, part.base, part.size);
        *sizes[i] = (uint32_t)(file.size - start);
    }
    if (rand_r(&seed) % RAW_ODDS == 0)
        header.number += (uint32_t)(rand_r(&seed) % 5 - 2);
    chunk_seal(file.data + offset, header);
    bytes_append(&file, rest.base + rest.at, cursor_left(&rest));
    size = MIN(file.size, max_size);
    memcpy(data, file.data, size);
    return size;
}
