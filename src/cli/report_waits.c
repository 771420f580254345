#include "cli/report_waits.h"

#include <inttypes.h>

#include "analysis/calls/causes.h"
#include "analysis/calls/contention.h"
#include "analysis/walk/labels.h"
#include "analysis/walk/lookup.h"
#include "base/strings.h"
#include "base/text.h"
#include "base/units.h"
#include "cli/input.h"
#include "cli/text/table.h"

enum { STACKS_SHOWN = 3, FRAMES_SHOWN = 6, NAME_WIDTH = 48 };

struct view {
    const struct trace *trace;
    struct contention found;
    struct labels labels;
    uint64_t limit;
};

static bool is_shown(const struct view *view, size_t index)
{
    size_t locks = view->found.lock_count;
    return !view->limit || (index < locks ? index : index - locks) < view->limit;
}

static const struct profile_node *node_at(const struct view *view, uint32_t node)
{
    return &view->found.stacks.nodes.items[node];
}

// Innermost first: "lookup < handle < main". `frames` limits both their number and their names.
static void write_stack(FILE *out, const struct view *view, uint32_t node, size_t frames)
{
    for (size_t i = 0; node != TRACE_NONE; node = node_at(view, node)->parent, i++) {
        fputs(i ? " < " : "", out);
        if (i == frames) {
            fputs("...", out);
            return;
        }
        SCOPED(free_pointer)
        char *name = xstrdup(view->labels.items[node_at(view, node)->function]);
        if (frames != SIZE_MAX)
            text_elide(name, NAME_WIDTH);
        fputs(name, out);
    }
}

static void print_contender(const struct view *view, const struct contender *who)
{
    if (who->thread == TRACE_NONE) {
        puts("(unknown)");
        return;
    }
    if (who->site.in) {
        SCOPED(free_pointer) char *site = wait_site_name(&who->site);
        text_write(stdout, site);
        fputs(who->node == TRACE_NONE ? "" : " < ", stdout);
    }
    write_stack(stdout, view, who->node, FRAMES_SHOWN);
    SCOPED(free_pointer) char *thread = thread_label(view->trace, who->thread);
    printf("%s[%s%s]\n", who->site.in || who->node != TRACE_NONE ? "  " : "", thread,
           who->many_threads ? " and others" : "");
}

static void print_contenders(const struct view *view, const char *title,
                             const struct contenders *list, uint64_t total)
{
    for (size_t i = 0; i < MIN(list->count, (size_t)STACKS_SHOWN); i++) {
        const struct contender *who = &list->items[i];
        printf("   %-8s %6s %8s  ", i ? "" : title,
               format_share((double)who->total, (double)total).text,
               format_duration(who->total).text);
        print_contender(view, who);
    }
    if (list->count > STACKS_SHOWN)
        printf("%29s... and %s more; --format json has all\n", "",
               format_count(list->count - STACKS_SHOWN).text);
}

static void print_object(const struct view *view, const struct contended *object, size_t rank)
{
    bool is_lock = wait_kind_is_lock(object->site.kind);
    printf("\n%zu. %s%s%s %s %s", rank, terminal_style(stdout, STYLE_BOLD),
           format_duration(object->total).text, terminal_style(stdout, STYLE_PLAIN),
           is_lock ? "lost at" : "in", wait_kind_name(object->site.kind));
    if (object->address)
        printf(" %#" PRIx64, object->address);
    if (object->address && view->trace->process_count > 1)
        printf(" of process %u", process_id(view->trace, object->process));
    printf(": %s wait%s", format_count(object->count).text, plural(object->count));
    if (object->count > 1)
        printf(", the longest %s", format_duration(object->max).text);
    putchar('\n');
    print_contenders(view, "Waiting", &object->waiters, object->total);
    print_contenders(view, is_lock ? "Held by" : "Woken by", &object->holders, object->total);
}

static void print_section(const struct view *view, const char *title, size_t first, size_t end)
{
    size_t at = first;
    puts(title);
    for (; at < end && is_shown(view, at); at++)
        print_object(view, &view->found.list.items[at], at - first + 1);
    if (at < end)
        printf("\n... and %s more; --limit 0 shows all\n", format_count(end - at).text);
}

static void print_text(const struct view *view)
{
    size_t locks = view->found.lock_count, count = view->found.list.count;
    print_section(view,
                  locks ? "Locks, by the time that threads lost waiting for them:"
                        : "No thread waited for a lock.",
                  0, locks);
    if (count > locks)
        print_section(view, "\nOther waits, which include idle time:", locks, count);
}

static void write_object(struct sheet *sheet, const struct view *view,
                         const struct contended *object)
{
    char address[sizeof "0x" + 16];
    snprintf(address, sizeof address, "%#" PRIx64, object->address);
    sheet_text(sheet, "kind", wait_kind_name(object->site.kind));
    sheet_text(sheet, "address", object->address ? address : NULL);
    sheet_number(sheet, "pid", object->address, process_id(view->trace, object->process));
}

static void write_numbers(struct sheet *sheet, const struct wait_site *site, uint64_t count,
                          uint64_t total)
{
    sheet_text(sheet, "in", site->in);
    sheet_text(sheet, "file", site->in && *site->file ? site->file : NULL);
    sheet_number(sheet, "line", site->line, site->line);
    sheet_number(sheet, "count", count, count);
    sheet_number(sheet, "total_ns", true, total);
}

static void write_contender(struct sheet *sheet, const struct view *view,
                            const struct contender *who)
{
    bool one = who->thread != TRACE_NONE && !who->many_threads;
    write_numbers(sheet, &who->site, who->count, who->total);
    sheet_number(sheet, "tid", one, one ? view->trace->threads[who->thread].tid : 0);
    sheet_text(sheet, "thread", one ? view->trace->threads[who->thread].name : NULL);
}

static void write_json_contenders(struct json *json, const struct view *view, const char *key,
                                  const struct contenders *list)
{
    json_begin_array(json, key);
    for (const struct contender *who = list->items; who && who < list->items + list->count; who++) {
        struct sheet row = {FORMAT_JSON, *json, .row = 1};
        write_contender(&row, view, who);
        json_begin_array(&row.json, "stack");
        for (uint32_t at = who->node; at != TRACE_NONE; at = node_at(view, at)->parent)
            json_string(&row.json, NULL, view->trace->functions[node_at(view, at)->function].name);
        json_end_array(&row.json);
        sheet_end_row(&row);
        *json = row.json;
    }
    json_end_array(json);
}

static void write_csv_row(struct sheet *sheet, const struct view *view,
                          const struct contended *object, const char *role,
                          const struct contender *who)
{
    SCOPED(free_pointer) char *stack = NULL;
    size_t size;
    FILE *text = string_stream(&stack, &size);
    write_stack(text, view, who->node, SIZE_MAX);
    fclose(text);
    write_object(sheet, view, object);
    sheet_text(sheet, "role", role);
    write_contender(sheet, view, who);
    sheet_text(sheet, "stack", stack);
    sheet_end_row(sheet);
}

// JSON has an item for each lock, and CSV a row for each of its stacks.
static void write_sheet(const struct view *view, enum output_format format)
{
    struct sheet sheet;
    sheet_begin(&sheet, format, "waits");
    write_csv_row(&sheet, view, &(struct contended){0}, "",
                  &(struct contender){.node = TRACE_NONE, .thread = TRACE_NONE});
    for (size_t i = 0; i < view->found.list.count; i++) {
        const struct contended *object = &view->found.list.items[i];
        if (!is_shown(view, i))
            continue;
        if (format == FORMAT_CSV) {
            for (size_t at = 0; at < object->waiters.count; at++)
                write_csv_row(&sheet, view, object, "waiter", &object->waiters.items[at]);
            for (size_t at = 0; at < object->holders.count; at++)
                write_csv_row(&sheet, view, object, "holder", &object->holders.items[at]);
            continue;
        }
        write_object(&sheet, view, object);
        write_numbers(&sheet, &object->site, object->count, object->total);
        sheet_number(&sheet, "max_ns", true, object->max);
        write_json_contenders(&sheet.json, view, "waiters", &object->waiters);
        write_json_contenders(&sheet.json, view, "holders", &object->holders);
        sheet_end_row(&sheet);
    }
    sheet_end(&sheet);
    if (format == FORMAT_JSON) {
        notices_json(&sheet.json, view->trace, NULL);
        json_end_object(&sheet.json);
    }
}

bool report_waits(struct trace *trace, const struct selection *selection, enum output_format format,
                  uint64_t limit, struct error *err)
{
    struct view view = {trace, .labels = labels_make(trace), .limit = limit};
    bool ok = contention_find(&view.found, trace, selection, err);
    if (ok && format == FORMAT_TEXT)
        print_text(&view);
    else if (ok)
        write_sheet(&view, format);
    if (ok)
        notices_print(notices_stream(format), trace, NULL);
    contention_free(&view.found);
    labels_free(&view.labels);
    return ok;
}
