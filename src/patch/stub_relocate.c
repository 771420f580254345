// Fits an area to the addresses that it and its file have in one process.
#include "format/site.h"
#include "patch/stubs.h"

static void add_to(uint8_t *at, size_t size, uint64_t amount)
{
    uint64_t value = 0;
    memcpy(&value, at, size);
    value = htole64(le64toh(value) + amount);
    memcpy(at, &value, size);
}

// The table is in order of address, and the file's slots lie all before the area or all after it.
static void relocate_unwind_table(const struct stubs *stubs, uint8_t *bytes, int64_t distance)
{
    size_t at = stubs->header.unwind_table.at + UNWIND_ROWS_AT, slots = stubs->slots.count;
    size_t others = stubs->header.unwind_table.count - slots;
    const struct unwind_row *from = (const void *)(stubs->bytes.data + at);
    struct unwind_row *to = (void *)(bytes + at);
    bool before = distance + stubs->low < 0;
    memcpy(to + (before ? slots : 0), from, others * sizeof *to);
    to += before ? 0 : others;
    for (size_t i = 0; i < slots; i++)
        to[i] = (struct unwind_row){(int32_t)(from[others + i].code + distance),
                                    from[others + i].entry};
}

static void relocate_tables(const struct stubs *stubs, uint8_t *bytes, uint64_t bias, uint64_t area)
{
    struct stubs_header *header = (void *)bytes;
    header->text += bias;
    header->text_end += bias;
    for (size_t i = 0; i < STUBS_SEGMENTS && header->segments[i].end; i++) {
        header->segments[i].start += bias;
        header->segments[i].end += bias;
    }
    struct stubs_detour *detours = (void *)(bytes + header->detours.at);
    for (struct stubs_detour *at = detours; at < detours + header->detours.count; at++) {
        at->address += bias;
        if (at->size >= LONG_JUMP_SIZE)
            add_to(at->after + at->size - 4, 4, area - bias);
    }
    for (size_t at = header->sites.at; at < stubs->bytes.size; at += sizeof(struct site))
        add_to(bytes + at + offsetof(struct site, address), 8, area);
}

struct bytes stubs_relocate(const struct stubs *stubs, uint64_t bias, uint64_t area)
{
    struct bytes bytes = {0};
    if (MAX(bias + stubs->high, area + stubs->size) - MIN(bias + stubs->low, area) > INT32_MAX)
        return bytes;
    bytes_append(&bytes, stubs->bytes.data, stubs->bytes.size);
    for (size_t i = 0; i < stubs->displacements.count; i++)
        add_to(bytes.data + stubs->displacements.items[i], 4, bias - area);
    for (size_t i = 0; i < stubs->file_addresses.count; i++)
        add_to(bytes.data + stubs->file_addresses.items[i], 8, bias);
    for (size_t i = 0; i < stubs->area_addresses.count; i++)
        add_to(bytes.data + stubs->area_addresses.items[i], 8, area);
    relocate_tables(stubs, bytes.data, bias, area);
    relocate_unwind_table(stubs, bytes.data, (int64_t)(bias - area));
    return bytes;
}
