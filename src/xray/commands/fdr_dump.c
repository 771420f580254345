// `fluoro xray fdr-dump`: a line for each record of an FDR log, as it lies in the file. With
// --verify, the buffers are checked first, and then shown thread by thread.
#include <inttypes.h>
#include <unistd.h>

#include "base/text.h"
#include "xray/commands/input.h"
#include "xray/files/fdr_scan.h"
#include "xray/files/listing.h"

static void write_event(const struct xray_log *log, const struct fdr_item *item)
{
    if (item->tag == XRAY_FDR_TYPED_EVENT)
        printf("<Typed Event: delta = +%" PRId64 ", type = %u", item->delta, item->type);
    else if (log->header.version >= 5)
        printf("<Custom Event: delta = +%" PRId64, item->delta);
    else
        printf("<Custom Event: tsc = %" PRIu64 ", cpu = %u", item->value, item->cpu);
    printf(", size = %u, data = '", item->size);
    if (isatty(STDOUT_FILENO))
        text_write_bytes(stdout, item->data, item->size);
    else
        fwrite(item->data, 1, item->size, stdout);
    puts(item->tag == XRAY_FDR_TYPED_EVENT ? "'" : "'>"); // as llvm-xray has it
}

static void write_item(const struct xray_log *log, const struct fdr_item *item)
{
    static const char *const kinds[] = {"Enter", "Exit", "Tail Exit", "Enter With Arg"};
    switch (item->tag) {
    case FDR_FUNCTION:
        printf("<Function %s: #%d delta = +%" PRId64 ">\n", kinds[item->kind], item->id,
               item->delta);
        break;
    case XRAY_FDR_EXTENTS:
        printf("<Buffer: size = %" PRIu64 " bytes>\n", item->value);
        break;
    case XRAY_FDR_NEW_BUFFER:
        printf("<Thread ID: %d>\n", item->id);
        break;
    case XRAY_FDR_WALL_TIME:
        printf("<Wall Time: seconds = %" PRIu64 ".%06" PRId64 ">\n", item->value, item->delta);
        break;
    case XRAY_FDR_PID:
        printf("<PID: %d>\n", item->id);
        break;
    case XRAY_FDR_NEW_CPU:
        printf("<CPU: id = %u, tsc = %" PRIu64 ">\n", item->cpu, item->value);
        break;
    case XRAY_FDR_TSC_WRAP:
        printf("<TSC Wrap: base = %" PRIu64 ">\n", item->value);
        break;
    case XRAY_FDR_ARGUMENT:
        printf("<Call Argument: data = %" PRIu64 " (hex = 0x%" PRIx64 ")>\n", item->value,
               item->value);
        break;
    case XRAY_FDR_END_OF_BUFFER:
        puts("<End of Buffer>");
        break;
    default:
        write_event(log, item);
    }
}

// What the record before was, which decides a heading and what may come next.
enum place {
    AT_START,
    AFTER_THREAD,
    IN_PREAMBLE,
    AFTER_METADATA,
    AFTER_CALL,
    AFTER_ARGUMENT,
    AFTER_EVENT
};

static enum place place_after(const struct fdr_item *item)
{
    switch (item->tag) {
    case XRAY_FDR_NEW_BUFFER:
        return AFTER_THREAD;
    case XRAY_FDR_WALL_TIME:
    case XRAY_FDR_PID:
        return IN_PREAMBLE;
    case FDR_FUNCTION:
        return AFTER_CALL;
    case XRAY_FDR_ARGUMENT:
        return AFTER_ARGUMENT;
    case XRAY_FDR_CUSTOM_EVENT:
    case XRAY_FDR_TYPED_EVENT:
        return AFTER_EVENT;
    default:
        return AFTER_METADATA;
    }
}

static bool may_follow(enum place place, const struct fdr_item *item)
{
    switch (item->tag) {
    case XRAY_FDR_NEW_BUFFER:
        return place == AT_START;
    case XRAY_FDR_WALL_TIME:
        return place == AFTER_THREAD;
    case XRAY_FDR_PID:
        return place == IN_PREAMBLE;
    case XRAY_FDR_NEW_CPU:
        return place >= IN_PREAMBLE;
    case XRAY_FDR_ARGUMENT:
        return place == AFTER_CALL || place == AFTER_ARGUMENT;
    default:
        return place >= AFTER_METADATA;
    }
}

static const char *prefix_of(enum place place, const struct fdr_item *item)
{
    switch (item->tag) {
    case XRAY_FDR_NEW_BUFFER:
        return "\n[New Block]\nPreamble: \n";
    case XRAY_FDR_NEW_CPU:
        if (place == IN_PREAMBLE)
            return "\nBody:\n ";
        return place == AFTER_CALL ? "\nMetadata:  " : " ";
    case XRAY_FDR_TSC_WRAP:
        return place == AFTER_CALL ? "\nMetadata: " : " ";
    case FDR_FUNCTION:
        return place == AFTER_METADATA ? "\n-  " : "-  ";
    case XRAY_FDR_CUSTOM_EVENT:
    case XRAY_FDR_TYPED_EVENT:
        return place == AFTER_METADATA ? "\n*  " : "*  ";
    case XRAY_FDR_ARGUMENT:
        return " : ";
    case XRAY_FDR_END_OF_BUFFER:
        return " *** ";
    default:
        return "";
    }
}

struct block {
    struct xray_owner owner;
    uint64_t offset;
};

struct block_list {
    VECTOR(struct block);
};

ORDERING(compare_blocks, struct block,
         COMPARE(a->owner.place, b->owner.place) ?: COMPARE(a->offset, b->offset));

// Lists the buffers that hold something, and checks the order of their records.
static bool verify(struct xray_log *log, struct block_list *blocks, struct error *err)
{
    struct fdr_scanner scanner = {.log = log};
    enum place place = AT_START;
    for (struct fdr_item item; fdr_scanner_next(&scanner, &item, err);) {
        if (scanner.starts_buffer)
            place = AT_START;
        if (item.tag == XRAY_FDR_EXTENTS)
            continue;
        if (!may_follow(place, &item))
            return error_set(err, ERR_DATA, "%s: the record at byte %" PRIu64 " is out of order",
                             log->trace->path, scanner.offset - item.length);
        if (place == AT_START)
            vector_push(blocks, (struct block){{.tid = (uint32_t)item.id}, scanner.buffer_start});
        else if (item.tag == XRAY_FDR_PID)
            blocks->items[blocks->count - 1].owner.pid = (uint32_t)item.id;
        place = place_after(&item);
    }
    if (scanner.damage && !err->kind)
        error_set(err, ERR_DATA,
                  "%s fails to verify; without --verify, its sound records are shown",
                  log->trace->path);
    return !err->kind;
}

static bool dump_blocks(struct xray_log *log, struct error *err)
{
    SCOPED(vector_free) struct block_list blocks = {0};
    struct fdr_scanner scanner = {.log = log};
    if (verify(log, &blocks, err) && blocks.count) {
        xray_place_owners(blocks.items, blocks.count, sizeof *blocks.items);
        vector_sort(&blocks, compare_blocks);
    }
    for (size_t i = 0; i < blocks.count && !err->kind; i++) {
        scanner.offset = blocks.items[i].offset;
        scanner.buffer_end = 0;
        enum place place = AT_START;
        for (struct fdr_item item; fdr_scanner_next(&scanner, &item, err) &&
                                   scanner.buffer_start == blocks.items[i].offset;) {
            if (item.tag == XRAY_FDR_EXTENTS)
                continue;
            fputs(prefix_of(place, &item), stdout);
            write_item(log, &item);
            place = place_after(&item);
        }
    }
    return !err->kind;
}

static bool run(const struct xray_settings *settings, struct xray_input *input, FILE *out,
                struct error *err)
{
    if (!xray_input_open(input, settings, err))
        return false;
    if (input->log->format != XRAY_FORMAT_FDR)
        return error_set(
            err, ERR_DATA,
            "%s is not an FDR log; `convert -f yaml` shows the records of other traces",
            input->trace->path);
    if (settings->verify)
        return dump_blocks(input->log, err);
    struct fdr_scanner scanner = {.log = input->log};
    for (struct fdr_item item; !ferror(out) && fdr_scanner_next(&scanner, &item, err);)
        write_item(input->log, &item);
    return !err->kind;
}

static const struct option options[] = {
    XRAY_FLAG("verify", 0, verify, "check the order of the records, and show them by buffer"),
    {0},
};

const struct xray_subcommand xray_fdr_dump_subcommand = {
    .command =
        {
            .name = "xray fdr-dump",
            .summary = "print the records of an FDR log",
            .usage = "[--verify] TRACE",
            .description = "Prints a line for each record, metadata included.",
            .examples = "fluoro xray fdr-dump --verify xray-log.app.AbC123",
            .options = options,
        },
    .operand_count = 1,
    .run = run,
};
