#include "record/unprobed.h"

#include "base/units.h"
#include "format/control.h"
#include "format/sled_map.h"

static void check_file(struct catalog_file *file, struct choice *choice,
                       struct trace_writer *writer)
{
    size_t sled_count;
    const struct binary_sled *sleds = binary_sleds(file->binary, &sled_count);
    uint64_t count = 0;
    uint32_t first = 0;
    for (const struct binary_sled *sled = sleds; sled < sleds + sled_count; sled++) {
        if ((sled->kind != SLED_ENTRY && sled->kind != SLED_ENTRY_WITH_ARGUMENT) ||
            map_get(&file->evidence, sled->id) != SEEN_IN_SAMPLE ||
            !(choice_flags(choice, file)[sled->id] & FUNCTION_RECORDED))
            continue;
        first = count++ ? first : sled->id;
    }
    if (!count)
        return;
    SCOPED(free_pointer)
    char *others =
        count > 1 ? xasprintf(" and %s more", format_count(count - 1).text) : xstrdup("");
    SCOPED(free_pointer)
    char *what = xasprintf("the calls of %s%s in %s", binary_function_name(file->binary, first),
                           others, file->path);
    trace_writer_missing(writer, what,
                         "samples show that code running, but its probes never fired. Code has no "
                         "probes before the runtime starts, nor once the program has mapped it "
                         "afresh from its file");
}

void unprobed_write(const struct catalog *catalog, struct choice *choice,
                    struct trace_writer *writer)
{
    for (size_t i = 0; i < catalog->files.count; i++) {
        struct catalog_file *file = catalog->files.items[i];
        if (file->announced && file->binary && file->evidence.count)
            check_file(file, choice, writer);
    }
}
