// fluoro list: the functions of a program that have sleds, or that --patch can and cannot trace.
#include <stdlib.h>
#include <string.h>

#include "base/paths.h"
#include "base/strings.h"
#include "base/text.h"
#include "base/units.h"
#include "cli/input.h"
#include "cli/text/profile_text.h"
#include "cli/text/sheet.h"
#include "patch/plan.h"
#include "record/control/obstacles.h"
#include "symbols/code.h"
#include "symbols/libraries.h"
#include "symbols/names.h"
#include "symbols/symbols.h"

enum { LOCATION_WIDTH = 32 };

struct settings {
    struct text_list only, skip;
    int format;
    bool full_names, all;
};

struct entry {
    struct binary *binary;
    size_t object;
    uint32_t id;
    const char *name;
    bool chosen;
    enum refusal refusal;
};

struct inventory {
    VECTOR(struct binary *) binaries; // the program, then its libraries
    VECTOR(struct entry) entries;     // by object, then name
};

static void inventory_free(struct inventory *inventory)
{
    for (size_t i = 0; i < inventory->binaries.count; i++)
        binary_close(&inventory->binaries.items[i]);
    free(inventory->binaries.items);
    free(inventory->entries.items);
}

static bool add_object(struct inventory *inventory, const char *path, struct error *err)
{
    struct binary *binary = binary_open(path, err);
    if (!binary)
        return false;
    for (uint32_t id = 1; id <= binary_function_count(binary); id++)
        if (binary_function_first_id(binary, id) == id)
            vector_push(&inventory->entries,
                        (struct entry){binary, inventory->binaries.count, id,
                                       binary_function_name(binary, id), true, REFUSAL_NONE});
    vector_push(&inventory->binaries, binary);
    return true;
}

// Adds the program's functions that have no sleds.
static bool add_patchable(struct inventory *inventory, struct error *err)
{
    struct binary *binary = inventory->binaries.items[0];
    SCOPED(plan_close) struct plan *plan = plan_open(binary, true, err);
    if (!plan)
        return false;
    plan_add_functions(plan, binary);
    for (size_t i = 0; i < plan->functions.count; i++) {
        const struct plan_function *function = &plan->functions.items[i];
        uint32_t id = binary_id_at(binary, function->address);
        if (!binary_function_has_sleds(binary, id))
            vector_push(&inventory->entries,
                        (struct entry){binary, 0, id, binary_function_name(binary, id), true,
                                       function->refusal});
    }
    return inventory->entries.count ||
           error_set(err, ERR_DATA,
                     "%s has no sleds, symbols or unwind information to find its functions by",
                     binary_object(binary)->path);
}

static int by_object_and_name(const void *left, const void *right)
{
    const struct entry *a = left, *b = right;
    if (a->object != b->object)
        return a->object < b->object ? -1 : 1;
    int order = strcmp(a->name, b->name);
    return order ? order : (a->id > b->id) - (a->id < b->id);
}

static bool take_stock(struct inventory *inventory, const char *program, bool all,
                       struct error *err)
{
    if (!add_object(inventory, program, err))
        return false;
    SCOPED(vector_free_each) struct path_list libraries = linked_libraries(program);
    for (size_t i = 0; i < libraries.count; i++)
        if (!add_object(inventory, libraries.items[i], err))
            return false;
    if ((all || !inventory->entries.count) && !add_patchable(inventory, err))
        return false;
    for (size_t i = 0; i < inventory->binaries.count; i++) {
        const struct binary *binary = inventory->binaries.items[i];
        SCOPED(free_pointer) char *obstacle = obstacle_in_sleds(binary);
        if (obstacle)
            print_warning("%s: %s", binary_object(binary)->path, obstacle);
        else if (binary_function_count(binary) && !binary_has_symbols(binary))
            print_warning("%s is stripped, so some functions go by their addresses; put its debug "
                          "file beside it, or in a folder that FLUORO_DEBUG_DIRS names",
                          binary_object(binary)->path);
    }
    vector_sort(&inventory->entries, by_object_and_name);
    return true;
}

// Sets `chosen` in the entries that match, and returns whether there were any.
static bool mark(struct inventory *inventory, const char *pattern, bool chosen)
{
    bool found = false;
    for (size_t i = 0; i < inventory->entries.count; i++) {
        struct entry *entry = &inventory->entries.items[i];
        if (binary_function_matches(entry->binary, entry->id, pattern)) {
            entry->chosen = chosen;
            found = true;
        }
    }
    return found;
}

static char *no_match_message(const struct inventory *inventory, const char *option,
                              const char *pattern)
{
    struct near_names near = {.pattern = pattern};
    for (size_t i = 0; i < inventory->entries.count; i++)
        near_names_offer(&near, inventory->entries.items[i].name);
    SCOPED(free_pointer) char *hint = near_names_hint(&near);
    return xasprintf("%s '%s' matches no function%s", option, pattern, hint);
}

// Returns whether any pattern matched.
static bool mark_all(struct inventory *inventory, const struct text_list *patterns, bool chosen)
{
    bool any = false;
    for (size_t i = 0; i < patterns->count; i++) {
        if (mark(inventory, patterns->items[i], chosen)) {
            any = true;
            continue;
        }
        SCOPED(free_pointer)
        char *message =
            no_match_message(inventory, chosen ? "--only" : "--skip", patterns->items[i]);
        print_warning("%s", message);
    }
    return any;
}

static bool choose(struct inventory *inventory, const struct settings *settings)
{
    for (size_t i = 0; i < inventory->entries.count; i++)
        inventory->entries.items[i].chosen = !settings->only.count;
    bool matched = mark_all(inventory, &settings->only, true);
    mark_all(inventory, &settings->skip, false);
    return matched || !settings->only.count;
}

// The function's other names, joined by "; ", or NULL. The caller frees it.
static char *other_names(const struct entry *entry)
{
    char *names = NULL;
    const char *symbol;
    for (size_t i = 0; (symbol = binary_function_alias(entry->binary, entry->id, i)); i++) {
        SCOPED(free_pointer) char *name = name_demangle(symbol);
        if (strcmp(name, entry->name) != 0)
            string_append(&names, "%s%s", names ? "; " : "", name);
    }
    return names;
}

static void write_row(struct sheet *sheet, const struct entry *entry)
{
    struct trace_function function = binary_function(entry->binary, entry->id);
    SCOPED(free_pointer) char *aliases = other_names(entry);
    sheet_text(sheet, "name", function.name);
    sheet_text(sheet, "object", binary_object(entry->binary)->path);
    sheet_text(sheet, "file", function.file);
    sheet_number(sheet, "line", function.line, function.line);
    sheet_text(sheet, "unit", function.unit);
    sheet_text(sheet, "symbol", *function.symbol ? function.symbol : NULL);
    sheet_text(sheet, "aliases", aliases);
    sheet_number(sheet, "xray_id", function.xray_id, function.xray_id);
    sheet_number(sheet, "address", true, function.address);
    sheet_flag(sheet, "sleds", binary_function_has_sleds(entry->binary, entry->id));
    sheet_flag(sheet, "traceable", !entry->refusal);
    sheet_text(sheet, "why_not", refusal_text(entry->refusal));
    sheet_end_row(sheet);
}

static void write_sheet(const struct inventory *inventory, enum output_format format)
{
    struct sheet sheet;
    sheet_begin(&sheet, format, "functions");
    write_row(&sheet, &inventory->entries.items[0]);
    for (size_t i = 0; i < inventory->entries.count; i++)
        if (inventory->entries.items[i].chosen)
            write_row(&sheet, &inventory->entries.items[i]);
    sheet_end(&sheet);
    if (format == FORMAT_JSON)
        json_end_object(&sheet.json);
}

static void add_line(struct table *table, const struct entry *entry, size_t width)
{
    struct trace_function function = binary_function(entry->binary, entry->id);
    if (function.file && function.line)
        table_format(table, "%s:%u", source_short_path(function.file), function.line);
    else
        table_text(table, function.unit ? function.unit : "");
    table_style(table, STYLE_DIM);
    SCOPED(free_pointer) char *name = name_shorten(entry->name, width);
    SCOPED(free_pointer) char *aliases = other_names(entry);
    SCOPED(free_pointer) char *shown = aliases ? name_shorten(aliases, width) : NULL;
    SCOPED(free_pointer) char *also = shown ? xasprintf(" (also %s)", shown) : xstrdup("");
    if (entry->refusal)
        table_format(table, "%s%s  [not traceable: %s]", name, also, refusal_text(entry->refusal));
    else
        table_format(table, "%s%s", name, also);
}

// Prints the object whose entries begin at `first`, and returns their end.
static const struct entry *print_object(const struct entry *first, const struct entry *end,
                                        size_t width)
{
    SCOPED(table_free) struct table table = {.indent = "  "};
    table_columns(&table, "<", "<");
    const struct entry *entry = first;
    size_t chosen = 0, patchable = 0, refused = 0;
    for (; entry < end && entry->object == first->object; entry++) {
        chosen += entry->chosen;
        refused += entry->chosen && entry->refusal;
        patchable += entry->chosen && !entry->refusal &&
                     !binary_function_has_sleds(entry->binary, entry->id);
        if (entry->chosen)
            add_line(&table, entry, width);
    }
    size_t all = (size_t)(entry - first);
    fputs(terminal_style(stdout, STYLE_BOLD), stdout);
    text_write(stdout, binary_object(first->binary)->path);
    printf("%s: ", terminal_style(stdout, STYLE_PLAIN));
    if (chosen < all)
        printf("%s of ", format_count(chosen).text);
    printf("%s function%s", format_count(all).text, plural(all));
    if (patchable)
        printf(", %s traceable with --patch", format_count(patchable).text);
    if (refused)
        printf(", %s not traceable", format_count(refused).text);
    putchar('\n');
    table_print(&table, stdout);
    return entry;
}

static void print_text(const struct inventory *inventory, bool full_names)
{
    // In a pipe the names are for grep, and stay whole.
    size_t width = name_width(stdout, LOCATION_WIDTH, full_names || !terminal_width(stdout));
    const struct entry *entry = inventory->entries.items, *end = entry + inventory->entries.count;
    while ((entry = print_object(entry, end, width)) < end)
        putchar('\n');
}

// The program that the default recording is of. The caller frees it.
static char *recorded_program(struct error *err)
{
    SCOPED(trace_close) struct trace *trace = input_open(&(struct input_settings){0}, 0, NULL, err);
    if (trace && trace->object_count)
        return xstrdup(trace->objects[0].path);
    error_set(err, ERR_USAGE, "name a program or a library, as in `fluoro list ./app`");
    return NULL;
}

static int run(void *context, int count, char **operands, struct error *err)
{
    const struct settings *settings = context;
    if (count > 1) {
        error_set(err, ERR_USAGE, "list takes one program, without its arguments");
        return STATUS_USAGE;
    }
    SCOPED(free_pointer) char *program = count ? program_path(operands[0]) : recorded_program(err);
    SCOPED(inventory_free) struct inventory inventory = {0};
    if (!program || !take_stock(&inventory, program, settings->all, err))
        return STATUS_FAILED;
    bool matched = choose(&inventory, settings);
    if (settings->format == FORMAT_TEXT)
        print_text(&inventory, settings->full_names);
    else
        write_sheet(&inventory, (enum output_format)settings->format);
    return matched ? STATUS_OK : STATUS_FAILED;
}

#define AT(member) offsetof(struct settings, member)

static const struct option options[] = {
    {"only", 0, OPTION_LIST, AT(only), "GLOB",
     .help = "list only these functions, or those of file:GLOB or lib:GLOB; repeatable"},
    {"skip", 0, OPTION_LIST, AT(skip), "GLOB", .help = "leave these functions out; repeatable"},
    {"all", 0, OPTION_FLAG, AT(all), .help = "with sleds, list the functions that have none too"},
    FORMAT_ROW(AT(format)),
    FULL_NAMES_ROW(AT(full_names)),
    {0},
};

const struct command list_command = {
    .name = "list",
    .summary = "show the functions that can be traced in a program",
    .usage = "[OPTIONS] [PROGRAM]",
    .description =
        "Lists the functions that have sleds in a program or a library, and in the libraries that "
        "it links, without running it. The default is the program that fluoro.data is a recording "
        "of. A function that the compiler inlined everywhere is not there.\n\n"
        "If there are no sleds, or with --all, it lists every function of the file, and says why "
        "`fluoro record --patch` would refuse one.\n\n"
        "Patterns choose as those of `fluoro record` do. The status is 1 if --only matches "
        "nothing.",
    .examples = "fluoro list ./app\n"
                "# What would these patterns record?\n"
                "fluoro list ./app --only 'net::*' --skip 'file:*.h'\n"
                "# What can be traced with no rebuild?\n"
                "fluoro list git\n"
                "# A library that the program loads as it runs\n"
                "fluoro list plugins/libcodec.so\n",
    .options = options,
    .settings_size = sizeof(struct settings),
    .run = run,
};
