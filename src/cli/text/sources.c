#include "cli/text/sources.h"

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/strings.h"

enum { TAB_WIDTH = 4, LARGEST_SOURCE = 256 << 20 };

static char *tidy_line(const char *line, size_t size)
{
    while (size && strchr("\r\n", line[size - 1]))
        size--;
    char *text = xcalloc(size + 1, TAB_WIDTH), *end = text;
    for (size_t i = 0; i < size; i++)
        do
            *end++ = (char)(line[i] == '\t' ? ' ' : line[i]);
        while (line[i] == '\t' && (end - text) % TAB_WIDTH);
    return xrealloc(text, (size_t)(end - text) + 1, 1);
}

// A recording may name any path, so only a plain file of a sensible size is opened.
static bool try_path(struct source *source, const char *path)
{
    struct stat status;
    if (stat(path, &status) != 0 || !S_ISREG(status.st_mode) || !status.st_size ||
        status.st_size > LARGEST_SOURCE)
        return false;
    FILE *file = fopen(path, "re");
    if (!file)
        return false;
    SCOPED(free_pointer) char *line = NULL;
    size_t capacity = 0;
    for (ssize_t size; (size = getline(&line, &capacity, file)) > 0;) {
        size_t skipped = source->lines.count ? 0 : (size_t)(skip_bom(line) - line);
        vector_push(&source->lines, tidy_line(line + skipped, (size_t)size - skipped));
    }
    (void)fclose(file);
    source->path = xstrdup(path);
    source->changed = status.st_mtime;
    return true;
}

static bool try_folders(const struct sources *sources, struct source *source)
{
    for (const char *end = source->recorded; end; end = strchr(end, '/')) {
        end += *end == '/';
        for (size_t i = 0; i < sources->folder_count; i++) {
            SCOPED(free_pointer) char *path = xasprintf("%s/%s", sources->folders[i], end);
            if (try_path(source, path))
                return true;
        }
    }
    return false;
}

bool sources_check_folders(const char *const *folders, size_t count, struct error *err)
{
    for (size_t i = 0; i < count; i++) {
        struct stat status;
        if (stat(folders[i], &status) != 0 || !S_ISDIR(status.st_mode))
            return error_set(err, ERR_USAGE, "--source-dir %s is not a folder", folders[i]);
    }
    return true;
}

const struct source *sources_get(struct sources *sources, const char *recorded)
{
    for (size_t i = 0; i < sources->all.count; i++)
        if (strcmp(sources->all.items[i]->recorded, recorded) == 0)
            return sources->all.items[i];
    struct source *source = xcalloc(1, sizeof *source);
    source->recorded = recorded;
    if (!try_folders(sources, source))
        try_path(source, recorded);
    vector_push(&sources->all, source);
    return source;
}

const char *source_line(const struct source *source, size_t number)
{
    return number - 1 < source->lines.count ? source->lines.items[number - 1] : "";
}

void sources_free(struct sources *sources)
{
    for (size_t i = 0; i < sources->all.count; i++) {
        struct source *source = sources->all.items[i];
        for (size_t line = 0; line < source->lines.count; line++)
            free(source->lines.items[line]);
        free((void *)source->lines.items);
        free(source->path);
        free(source);
    }
    free((void *)sources->all.items);
}
