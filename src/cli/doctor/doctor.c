#include <assert.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/text.h"
#include "cli/doctor/checkup.h"
#include "cli/usage/command.h"
#include "cli/usage/terminal.h"

enum { LABEL_WIDTH = 9, SUBJECT_WIDTH = 14 };

void checkup_report(struct checkup *checkup, enum finding finding, const char *subject,
                    const char *fix, const char *format, ...)
{
    static const struct {
        const char *label;
        enum style style;
    } looks[] = {
        [FINDING_OK] = {"ok", STYLE_GREEN},
        [FINDING_LIMIT] = {"limit", STYLE_YELLOW},
        [FINDING_PROBLEM] = {"problem", STYLE_RED},
    };
    checkup->limits += finding == FINDING_LIMIT;
    checkup->problems += finding == FINDING_PROBLEM;

    SCOPED(free_pointer) char *text = FORMATTED(format);
    SCOPED(free_pointer) char *name = text_escape(subject);
    printf("%s%-*s%s%-*s ", terminal_style(stdout, looks[finding].style), LABEL_WIDTH,
           looks[finding].label, terminal_style(stdout, STYLE_PLAIN), SUBJECT_WIDTH, name);
    text_write(stdout, text);
    if (fix) {
        printf("\n%*s fix: ", LABEL_WIDTH + SUBJECT_WIDTH, "");
        text_write(stdout, fix);
    }
    putchar('\n');
    fflush(stdout);
}

bool checkup_obstacle(struct checkup *checkup, const char *subject, char *obstacle)
{
    if (!obstacle)
        return false;
    const char *fix = strstr(obstacle, "; ");
    assert(fix);
    checkup_report(checkup, FINDING_PROBLEM, subject, fix + 2, "%.*s", (int)(fix - obstacle),
                   obstacle);
    free(obstacle);
    return true;
}

static int run(void *settings, int count, char **operands, struct error *err)
{
    (void)settings;
    if (count > 1)
        return error_set(err, ERR_USAGE, "doctor takes one program at most, without its arguments");
    struct checkup checkup = {0};
    if (count == 1 && !check_program(&checkup, operands[0], err))
        return 0;
    check_compilers(&checkup);
    check_host(&checkup);
    if (checkup.problems)
        printf("\n%u %s fixing.\n", checkup.problems,
               checkup.problems == 1 ? "problem needs" : "problems need");
    else
        printf("\nReady to record%s.\n", checkup.limits ? ", within the limits above" : "");
    return checkup.problems > 0;
}

const struct command doctor_command = {
    .name = "doctor",
    .summary = "check this machine and a program, and say how to fix what is wrong",
    .usage = "[PROGRAM]",
    .description =
        "Builds and records a small program with each compiler that it finds, and checks the "
        "clock, shared memory and permissions. Given PROGRAM, it also checks that program's sleds, "
        "runtime, names and source lines, without running it.\n\n"
        "A limit leaves recording possible, and a problem does not. The exit status is 1 if there "
        "is a problem.",
    .examples = "fluoro doctor\n"
                "# Why is the recording of this program empty?\n"
                "fluoro doctor ./app",
    .run = run,
};
