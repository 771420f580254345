#include "cli/usage/help.h"

#include <string.h>

#include "cli/usage/options.h"
#include "cli/usage/terminal.h"

enum { PAGE_WIDTH = 80, HELP_COLUMN = 28 };

const char tool_examples[] = "# Build a program, run it, and see where its time went\n"
                             "fluoro cc gcc -O2 -g app.c -o app\n"
                             "fluoro record ./app\n"
                             "fluoro report\n";

const struct command *const *commands_all(void)
{
#define ROW(name) &name##_command,
    static const struct command *const commands[] = {COMMANDS(ROW) NULL};
#undef ROW
    return commands;
}

const struct command *command_find(const char *name, struct error *err)
{
    struct guess guess = {.typed = name};
    for (const struct command *const *command = commands_all(); *command; command++) {
        if (strcmp((*command)->name, name) == 0)
            return *command;
        guess_offer(&guess, (*command)->name);
    }
    guess_offer(&guess, "help");
    guess_offer(&guess, "--help");
    guess_offer(&guess, "--version");
    const char *kind = name[0] == '-' ? "option" : "command";
    if (guess.best)
        error_set(err, ERR_USAGE, "unknown %s '%s'; did you mean '%s'?", kind, name, guess.best);
    else
        error_set(err, ERR_USAGE, "unknown %s '%s'; 'fluoro --help' lists the commands", kind,
                  name);
    return NULL;
}

char *help_for_option(const struct option *option)
{
    const char *help = option->help ? option->help : "";
    for (const char *const *choice = option->choices; choice && *choice; choice++) {
        if (!strstr(help, *choice)) {
            SCOPED(free_pointer) char *choices = options_choices(option);
            return xasprintf("%s: %s", help, choices);
        }
    }
    return xstrdup(help);
}

static void print_heading(FILE *out, const char *title)
{
    fprintf(out, "\n%s%s:%s\n", terminal_style(out, STYLE_BOLD), title,
            terminal_style(out, STYLE_PLAIN));
}

// Fills lines that start at `margin`, where the cursor stands. A blank line ends a paragraph, and
// an indented line stays as it is.
static void print_filled(FILE *out, const char *text, int margin)
{
    int column = margin;
    for (bool line_start = true; *text;) {
        bool verbatim = line_start && *text == ' ';
        int length = (int)strcspn(text, verbatim ? "\n" : " \n");
        if (column > margin && (verbatim || column + 1 + length > PAGE_WIDTH))
            column = fprintf(out, "\n%*s", margin, "") - 1;
        if (length)
            column += fprintf(out, "%s%.*s", column > margin ? " " : "", length, text);
        if (verbatim)
            column = PAGE_WIDTH;
        text += length;
        line_start = *text == '\n';
        if (line_start && text[1] == '\n')
            column = fprintf(out, "\n\n%*s", margin, "") - 2;
        text += line_start ? strspn(text, "\n") : strspn(text, " ");
    }
    fputc('\n', out);
}

static void print_examples(FILE *out, const char *examples)
{
    SCOPED(free_pointer) char *copy = xstrdup(examples);
    print_heading(out, "Examples");
    for (char *rest = copy; rest && *rest;) {
        const char *line = strsep(&rest, "\n");
        bool comment = *line == '#';
        fprintf(out, "%s%s%s%s\n", *line ? "  " : "", comment ? terminal_style(out, STYLE_DIM) : "",
                line, comment ? terminal_style(out, STYLE_PLAIN) : "");
    }
}

static void print_option(FILE *out, const struct option *option)
{
    int column = option->letter ? fprintf(out, "  -%c, ", option->letter) : fprintf(out, "      ");
    column += fprintf(out, "--%s", option->name);
    if (option->value)
        column += fprintf(out, " %s", option->value);
    if (column + 2 > HELP_COLUMN)
        column = fprintf(out, "\n") - 1;
    fprintf(out, "%*s", HELP_COLUMN - column, "");
    SCOPED(free_pointer) char *help = help_for_option(option);
    print_filled(out, help, HELP_COLUMN);
}

void help_print_command(FILE *out, const struct command *command)
{
    SCOPED(free_pointer) char *usage = xstrdup(command->usage ? command->usage : "");
    const char *label = "Usage:";
    for (char *rest = usage; rest && (*rest || rest == usage); label = "")
        fprintf(out, "%-6s fluoro %s %s\n", label, command->name, strsep(&rest, "\n"));
    fputc('\n', out);
    print_filled(out, command->description ? command->description : command->summary, 0);

    SCOPED(vector_free) struct option_list options = options_list(command);
    print_heading(out, "Options");
    for (size_t i = 0; i < options.count; i++)
        print_option(out, &options.items[i]);
    if (command->examples)
        print_examples(out, command->examples);
}

void help_print_overview(FILE *out)
{
    fputs("Usage: fluoro COMMAND [OPTIONS] [ARGUMENTS]\n"
          "       fluoro help [COMMAND]\n"
          "       fluoro --version\n\n"
          "Fluoro is a " TOOL_SUMMARY ".\n",
          out);
    print_heading(out, "Commands");
    for (const struct command *const *command = commands_all(); *command; command++)
        fprintf(out, "  %-10s%s\n", (*command)->name, (*command)->summary);
    print_examples(out, tool_examples);
    fputs("\n'fluoro COMMAND --help' shows a command's options.\n", out);
}
