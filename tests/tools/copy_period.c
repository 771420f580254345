// Makes a fleet out of real recordings: copy-period < LINES
//
// Each line is SOURCE TARGET HOST UNIX_SECONDS [KEY=VALUE...], between single spaces. TARGET gets
// what SOURCE holds, as a profile with that host, start and labels.
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>

#include "analysis/merge/merge.h"
#include "format/counter.h"

enum { DECIMAL = 10 };

static bool copy(char *line, struct error *err)
{
    const char *source = strsep(&line, " "), *target = strsep(&line, " "),
               *host = strsep(&line, " ");
    if (!line)
        return error_set(err, ERR_USAGE,
                         "a line is SOURCE TARGET HOST UNIX_SECONDS [KEY=VALUE...]");
    SCOPED(trace_close) struct trace *trace = trace_open(source, err);
    if (!trace)
        return false;
    trace->host = host;
    trace->started_unix_ns = strtoull(strsep(&line, " "), NULL, DECIMAL) * NS_PER_SECOND;
    for (trace->label_count = 0; line && trace->label_count < TRACE_MAX_LABELS;)
        trace->labels[trace->label_count++] = strsep(&line, " ");
    SCOPED(close_fd) int fd = open(target, O_WRONLY | O_CREAT | O_TRUNC, 0600);
    if (fd < 0)
        return error_errno(err, "cannot create %s", target);
    SCOPED(merge_free) struct merge *merge = merge_new(MERGE_PROFILE, true, fd, target);
    return merge_add(merge, trace, err) && merge_finish(merge, err);
}

int main(void)
{
    SCOPED(free_pointer) char *line = NULL;
    struct error err = {0};
    for (size_t room = 0; getline(&line, &room, stdin) > 0;) {
        line[strcspn(line, "\n")] = '\0';
        if (!copy(line, &err)) {
            fprintf(stderr, "%s\n", err.message);
            return 1;
        }
    }
    return 0;
}
