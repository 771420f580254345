#include <errno.h>
#include <string.h>
#include <sys/stat.h>

#include "cli/usage/generate.h"
#include "cli/usage/help.h"
#include "cli/usage/options.h"

// One line of text, in which nothing is a request or an escape.
static void write_line(FILE *out, const char *text)
{
    if (*text == '.')
        fputs("\\&", out);
    for (; *text; text++) {
        static const char special[] = "\\-'`~^\"";
        static const char *const spellings[] = {"\\e",   "\\-",   "\\(aq", "\\(ga",
                                                "\\(ti", "\\(ha", "\\(dq"};
        const char *found = strchr(special, *text);
        if (found)
            fputs(spellings[found - special], out);
        else
            fputc(*text, out);
    }
    fputc('\n', out);
}

// Blank lines part paragraphs, and indented lines stay as they are.
static void write_paragraphs(FILE *out, const char *text)
{
    SCOPED(free_pointer) char *copy = xstrdup(text);
    for (char *rest = copy; rest && *rest;) {
        const char *line = strsep(&rest, "\n");
        if (*line == ' ')
            fputs(".nf\n", out);
        if (*line)
            write_line(out, line);
        if (*line == ' ' || !*line)
            fputs(*line ? ".fi\n" : ".PP\n", out);
    }
}

static void write_examples(FILE *out, const char *examples)
{
    SCOPED(free_pointer) char *copy = xstrdup(examples);
    fputs(".SH EXAMPLES\n.EX\n", out);
    for (char *rest = copy; rest && *rest;)
        write_line(out, strsep(&rest, "\n"));
    fputs(".EE\n", out);
}

static void write_title(FILE *out, const char *name, const char *summary)
{
    fputs(".TH ", out);
    for (const char *c = name; *c; c++)
        fputc(*c >= 'a' && *c <= 'z' ? *c - 'a' + 'A' : *c, out);
    fprintf(out,
            " 1 \"\" \"Fluoro " FLUORO_VERSION
            "\" \"Fluoro Manual\"\n.nh\n.ad l\n.SH NAME\n%s \\- ",
            name);
    write_line(out, summary);
}

static void write_options(FILE *out, const struct command *command)
{
    SCOPED(vector_free) struct option_list options = options_list(command);
    fputs(".SH OPTIONS\n", out);
    for (const struct option *option = options.items; option < options.items + options.count;
         option++) {
        fputs(".TP\n", out);
        if (option->letter)
            fprintf(out, "\\fB\\-%c\\fR, ", option->letter);
        SCOPED(free_pointer)
        char *name = xasprintf("--%s%s%s", option->name, option->value ? " " : "",
                               option->value ? option->value : "");
        SCOPED(free_pointer) char *help = help_for_option(option);
        fputs("\\fB", out);
        write_line(out, name);
        write_line(out, help);
    }
}

static void write_command_page(FILE *out, const struct command *command)
{
    SCOPED(free_pointer) char *name = xasprintf("fluoro-%s", command->name);
    write_title(out, name, command->summary);
    SCOPED(free_pointer) char *usage = xstrdup(command->usage ? command->usage : "");
    const char *before = ".SH SYNOPSIS";
    for (char *rest = usage; rest && (*rest || rest == usage); before = ".br") {
        fprintf(out, "%s\n\\fBfluoro %s\\fR ", before, command->name);
        write_line(out, strsep(&rest, "\n"));
    }
    fputs(".SH DESCRIPTION\n", out);
    write_paragraphs(out, command->description ? command->description : command->summary);
    write_options(out, command);
    if (command->examples)
        write_examples(out, command->examples);
    fputs(".SH SEE ALSO\n.BR fluoro (1)\n", out);
}

static void write_main_page(FILE *out)
{
    write_title(out, "fluoro", TOOL_SUMMARY);
    fputs(".SH SYNOPSIS\n"
          "\\fBfluoro\\fR COMMAND [OPTIONS] [ARGUMENTS]\n.br\n"
          "\\fBfluoro help\\fR [COMMAND]\n.br\n"
          "\\fBfluoro \\-\\-version\\fR\n"
          ".SH DESCRIPTION\n"
          "Fluoro records the function calls of a native program, and shows where the time went.\n"
          ".PP\n"
          "A duration carries a unit: ns, us, ms, s, m or h.\n"
          "In a size, K, M and G are powers of 1,024.\n"
          ".SH COMMANDS\n",
          out);
    for (const struct command *const *command = commands_all(); *command; command++) {
        fprintf(out, ".TP\n.BR fluoro\\-%s (1)\n", (*command)->name);
        write_line(out, (*command)->summary);
    }
    fputs(".SH EXIT STATUS\n"
          "\\fBrecord\\fR and \\fBcc\\fR exit with the status of the program that they run.\n"
          "The others exit with:\n"
          ".TP\n0\nsuccess\n"
          ".TP\n1\nbad data, or failed input or output\n"
          ".TP\n2\nbad usage\n"
          ".TP\n3\n\\fBdiff \\-\\-fail\\-above\\fR found a regression\n"
          ".SH ENVIRONMENT\n"
          ".TP\n.B NO_COLOR\nTurns colour off on a terminal.\n",
          out);
    write_examples(out, tool_examples);
}

// The main page, if `command` is NULL.
static bool write_page(const char *folder, const struct command *command, struct error *err)
{
    SCOPED(free_pointer)
    char *path =
        xasprintf("%s/fluoro%s%s.1", folder, command ? "-" : "", command ? command->name : "");
    FILE *out = fopen(path, "we");
    if (!out)
        return error_errno(err, "cannot write %s", path);
    if (command)
        write_command_page(out, command);
    else
        write_main_page(out);
    bool failed = ferror(out);
    return (fclose(out) == 0 && !failed) || error_errno(err, "cannot write %s", path);
}

bool generate_man_pages(const char *folder, struct error *err)
{
    if (mkdir(folder, 0777) != 0 && errno != EEXIST)
        return error_errno(err, "cannot make the folder %s", folder);
    bool ok = write_page(folder, NULL, err);
    for (const struct command *const *command = commands_all(); ok && *command; command++)
        ok = write_page(folder, *command, err);
    return ok;
}
