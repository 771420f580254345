#include "cli/input_files.h"

#include <dirent.h>
#include <errno.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "analysis/walk/saturate.h"
#include "base/moment.h"
#include "base/output.h"
#include "base/progress.h"
#include "base/scratch.h"
#include "base/strings.h"
#include "cli/usage/terminal.h"
#include "collect/dump.h"
#include "xray/convert/convert.h"

#define AT(field) offsetof(struct input_settings, field)
const struct option input_options[] = {
    {"since", 0, OPTION_TEXT, AT(since), "WHEN",
     .help = "only the recordings from this time on, such as 'yesterday 14:05' or 2h"},
    {"until", 0, OPTION_TEXT, AT(until), "WHEN", .help = "only the recordings before this time"},
    {"label", 0, OPTION_LIST, AT(labels), "KEY=GLOB",
     .help = "only the recordings with this label, or of this host=NAME; repeatable"},
    {"exe", 0, OPTION_FILES, AT(executables), "PROGRAM",
     .help = "name the functions of an XRay file; repeat it for libraries, in load order"},
    {0},
};

static bool is_folder(const char *path, int (*examine)(const char *, struct stat *))
{
    struct stat status;
    return examine(path, &status) == 0 && S_ISDIR(status.st_mode);
}

static int is_listed(const struct dirent *entry)
{
    return *entry->d_name != '.' && fnmatch("*.old", entry->d_name, 0) != 0;
}

// A *.data file is taken even if it does not begin as a recording does, so that damage is told.
static bool is_candidate(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISREG(status.st_mode) &&
           (fnmatch("*.data", path, 0) == 0 || is_recording(path));
}

static bool add_folder(struct input_files *files, const char *top, struct error *err)
{
    SCOPED(vector_free) struct text_list folders = {0};
    size_t known = files->all.count;
    vector_push(&folders, top);
    for (size_t at = 0; at < folders.count && !err->kind; at++) {
        const char *folder = folders.items[at];
        struct dirent **entries = NULL;
        int count = scandir(folder, &entries, is_listed, alphasort);
        if (count < 0)
            error_errno(err, "cannot read the folder %s", folder);
        for (int i = 0; i < count; i++) {
            const char *slash = folder[strlen(folder) - 1] == '/' ? "" : "/";
            SCOPED(free_pointer)
            char *path = xasprintf("%s%s%s", folder, slash, entries[i]->d_name);
            if (is_candidate(path))
                vector_push(&files->all, (struct input_file){pool_string(&files->strings, path),
                                                             .in_folder = true});
            else if (is_folder(path, lstat))
                vector_push(&folders, pool_string(&files->strings, path));
            free(entries[i]);
        }
        free((void *)entries);
    }
    if (!err->kind && files->all.count == known)
        error_set(err, ERR_DATA, "the folder %s holds no recording", top);
    return !err->kind;
}

static bool read_choices(struct input_files *files, struct error *err)
{
    const struct input_settings *settings = files->settings;
    uint64_t now = moment_now();
    files->until = UINT64_MAX;
    if ((settings->since && !parse_moment(settings->since, now, &files->since, err)) ||
        (settings->until && !parse_moment(settings->until, now, &files->until, err)))
        return false;
    if (files->until <= files->since)
        return error_set(err, ERR_USAGE, "the span of time ends (%s) no later than it begins (%s)",
                         format_date(files->until).text, format_date(files->since).text);
    for (size_t i = 0; i < settings->labels.count; i++)
        if (!strchr(settings->labels.items[i], '='))
            return error_set(err, ERR_USAGE, "--label takes KEY=VALUE, and '%s' has no '='",
                             settings->labels.items[i]);
    return true;
}

bool input_files_find(struct input_files *files, const struct input_settings *settings, int count,
                      char **operands, struct error *err)
{
    files->settings = settings;
    if (!read_choices(files, err))
        return false;
    if (!count && access(DEFAULT_RECORDING, F_OK) != 0 && errno == ENOENT)
        return error_set(err, ERR_IO,
                         "there is no " DEFAULT_RECORDING " here; name a recording, or make one "
                         "with 'fluoro record PROGRAM'");
    const char *first = count ? operands[0] : DEFAULT_RECORDING;
    SCOPED(free_pointer) char *several = xasprintf("%s and %d more", first, count - 1);
    files->name = pool_string(&files->strings, count > 1 ? several : first);
    for (int i = 0; i < MAX(count, 1); i++) {
        const char *path = i ? operands[i] : first;
        if (strcmp(path, "-") == 0 || !is_folder(path, stat))
            vector_push(&files->all, (struct input_file){.path = path});
        else if (!add_folder(files, path, err))
            return false;
    }
    terminal_show_progress(true);
    return true;
}

void input_files_free(struct input_files *files)
{
    free(files->all.items);
    pool_free(&files->strings);
}

static struct trace *open_file(const struct input_settings *settings, const char *path,
                               struct error *err)
{
    int fd = trace_open_file(&path, xray_is_file, err);
    if (fd < 0)
        return NULL;
    if (xray_format_of(fd) == XRAY_FORMAT_NONE)
        return dump_open(fd, path, err);
    return xray_convert(fd, path, settings->executables.items, settings->executables.count, true,
                        err);
}

// Half of the recording must lie in the span, or half of the span in it. So spans that follow each
// other share no period, and a short span finds the period that holds it.
static bool is_in_span(const struct input_files *files, const struct trace *trace)
{
    uint64_t start = trace->started_unix_ns, end = saturating_add(start, trace->duration);
    uint64_t middle = start + (end - start) / 2;
    uint64_t span_middle = files->since + (files->until - files->since) / 2;
    return (middle >= files->since && middle < files->until) ||
           (span_middle >= start && span_middle < end);
}

// Every key must match, in any of the patterns that are given for it.
static bool has_labels(const struct text_list *wanted, const struct trace *trace)
{
    for (size_t i = 0; i < wanted->count; i++) {
        const char *key = wanted->items[i], *value = trace_label(trace, key);
        size_t size = strcspn(key, "=") + 1;
        if (!value && strncmp(key, "host=", size) == 0)
            value = trace->host;
        bool found = false;
        for (size_t j = 0; value && j < wanted->count; j++)
            found |= strncmp(wanted->items[j], key, size) == 0 &&
                     (strcmp(wanted->items[j] + size, value) == 0 ||
                      fnmatch(wanted->items[j] + size, value, 0) == 0);
        if (!found)
            return false;
    }
    return true;
}

static void refuse_none(const struct input_files *files, struct error *err)
{
    const struct input_settings *settings = files->settings;
    if (files->unreadable == files->all.count) {
        *err = files->first_failure;
        return;
    }
    SCOPED(free_pointer) char *text = xstrdup("");
    if (settings->since)
        string_append(&text, " since %s", format_date(files->since).text);
    if (settings->until)
        string_append(&text, " until %s", format_date(files->until).text);
    for (size_t i = 0; i < settings->labels.count; i++)
        string_append(&text, "%s %s", i ? "," : " with", settings->labels.items[i]);
    error_set(err, ERR_DATA,
              "%s has no recording%s; `fluoro info` shows a recording's time and labels",
              files->name, text);
}

struct trace *input_files_next(struct input_files *files, struct error *err)
{
    while (files->next < files->all.count) {
        const struct input_file *file = &files->all.items[files->next++];
        struct error failure = {0};
        if (files->all.count > 1) {
            progress_begin("Reading recordings", files->all.count);
            progress_advance(files->next);
        }
        struct trace *trace = open_file(files->settings, file->path, &failure);
        if (files->next == files->all.count)
            progress_end();
        if (trace && is_in_span(files, trace) && has_labels(&files->settings->labels, trace)) {
            files->chosen++;
            files->mode = trace->mode;
            return trace;
        }
        if (!trace && !file->in_folder) {
            *err = failure;
            return NULL;
        }
        if (!trace && !files->unreadable++)
            files->first_failure = failure;
        trace_close(&trace);
    }
    if (!files->chosen)
        refuse_none(files, err);
    return NULL;
}

void input_files_rewind(struct input_files *files)
{
    files->next = files->chosen = files->unreadable = 0;
}

ORDERING(by_start, struct input_file, COMPARE(a->start, b->start) ?: strcmp(a->path, b->path));

bool input_files_sort(struct input_files *files, bool *all_timelines, struct error *err)
{
    *all_timelines = true;
    for (struct trace *trace; (trace = input_files_next(files, err)); trace_close(&trace)) {
        *all_timelines &= trace_has_events(trace);
        files->all.items[files->chosen - 1] = files->all.items[files->next - 1];
        files->all.items[files->chosen - 1].start = trace->started_unix_ns;
    }
    files->all.count = files->chosen;
    files->next = files->chosen = 0;
    vector_sort(&files->all, by_start);
    return !err->kind;
}

bool input_files_merge(struct input_files *files, struct merge *merge, struct error *err)
{
    for (struct trace *trace; !err->kind && (trace = input_files_next(files, err));) {
        merge_add(merge, trace, err);
        trace_close(&trace);
    }
    if (err->kind)
        return false;
    SCOPED(free_pointer)
    char *what = xasprintf("%zu recording%s", files->unreadable, plural(files->unreadable));
    if (files->unreadable)
        merge_add_omission(merge, what, files->first_failure.message);
    return merge_finish(merge, err);
}

struct trace *input_files_open(struct input_files *files, bool timeline, struct error *err)
{
    if (timeline && files->all.count > 1 && !input_files_sort(files, &timeline, err))
        return NULL;
    if (files->all.count == 1 && !files->unreadable)
        return input_files_next(files, err);
    SCOPED(close_fd) int fd = scratch_open(err);
    SCOPED(merge_free)
    struct merge *merge =
        merge_new(timeline ? MERGE_TIMELINE : MERGE_PROFILE, false, fd, "a scratch file in TMPDIR");
    if (fd < 0 || !input_files_merge(files, merge, err))
        return NULL;
    merge_free(&merge);
    return trace_open_fd(dup(fd), files->name, err);
}
