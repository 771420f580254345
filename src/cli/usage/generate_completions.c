#include <string.h>

#include "cli/usage/generate.h"
#include "cli/usage/help.h"
#include "cli/usage/options.h"

static bool takes_file(const struct option *option)
{
    return option->type == OPTION_FILE || option->type == OPTION_FILES;
}

// A command has subcommands if its forms of usage start with plain words.
static bool has_subcommands(const struct command *command)
{
    return command->usage && *command->usage >= 'a' && *command->usage <= 'z';
}

static void write_subcommands(FILE *out, const struct command *command)
{
    for (const char *form = command->usage; form; form = strchr(form, '\n')) {
        form += *form == '\n';
        fprintf(out, "%.*s ", (int)strcspn(form, " \n"), form);
    }
}

// Whether the operands are another program's command line.
static bool runs_program(const struct command *command)
{
    return command->parsing != PARSE_ANYWHERE && !has_subcommands(command);
}

static void write_words(FILE *out, const char *const *words)
{
    for (; *words; words++)
        fprintf(out, "%s%s", *words, words[1] ? " " : "");
}

static void write_command_names(FILE *out)
{
    for (const struct command *const *command = commands_all(); *command; command++)
        fprintf(out, "%s ", (*command)->name);
}

// Text between single quotes, with a backslash before each of `special`.
static void write_quoted(FILE *out, const char *text, const char *special)
{
    for (; *text; text++) {
        if (strchr(special, *text))
            fputc('\\', out);
        if (*text == '\'')
            fputs("'\\''", out);
        else
            fputc(*text == '\n' ? ' ' : *text, out);
    }
}

static void for_each_option(FILE *out, const struct command *command,
                            void (*write)(FILE *, const struct command *, const struct option *))
{
    SCOPED(vector_free) struct option_list options = options_list(command);
    for (size_t i = 0; i < options.count; i++)
        write(out, command, &options.items[i]);
}

static void bash_value(FILE *out, const struct command *command, const struct option *option)
{
    if (option->type == OPTION_FLAG)
        return;
    fprintf(out, "    %s:--%s", command->name, option->name);
    if (option->letter)
        fprintf(out, " | %s:-%c", command->name, option->letter);
    if (option->choices) {
        fputs(") words='", out);
        write_words(out, option->choices);
        fputs("' ;;\n", out);
    } else {
        fputs(takes_file(option) ? ") files=yes ;;\n" : ") ;;\n", out);
    }
}

static void bash_name(FILE *out, const struct command *command, const struct option *option)
{
    (void)command;
    fprintf(out, " --%s", option->name);
}

void generate_bash(FILE *out)
{
    fputs("# bash completion for fluoro\n"
          "_fluoro() {\n"
          "    local current=${COMP_WORDS[COMP_CWORD]} previous=${COMP_WORDS[COMP_CWORD - 1]}\n"
          "    local command=${COMP_WORDS[1]} words='' files=''\n"
          "    if [[ $current == = ]]; then\n"
          "        current=\n"
          "    elif [[ $previous == = ]]; then\n"
          "        previous=${COMP_WORDS[COMP_CWORD - 2]}\n"
          "    fi\n"
          "    ((COMP_CWORD == 1)) && command=\n"
          "    case $command:$previous in\n"
          "    :* | help:help) words='",
          out);
    write_command_names(out);
    fputs("help --help --version' ;;\n", out);
    for (const struct command *const *command = commands_all(); *command; command++) {
        for_each_option(out, *command, bash_value);
        if (has_subcommands(*command)) {
            fprintf(out, "    %s:%s) words='", (*command)->name, (*command)->name);
            write_subcommands(out, *command);
            fputs("' ;;\n", out);
        }
    }
    fputs("    *)\n        case $command:$current in\n", out);
    for (const struct command *const *command = commands_all(); *command; command++) {
        fprintf(out, "        %s:-*) words='", (*command)->name);
        for_each_option(out, *command, bash_name);
        fputs("' ;;\n", out);
    }
    fputs("        *) files=yes ;;\n"
          "        esac\n"
          "        ;;\n"
          "    esac\n"
          "    if [[ $files ]]; then\n"
          "        compopt -o filenames 2>/dev/null\n"
          "        mapfile -t COMPREPLY < <(compgen -f -- \"$current\")\n"
          "    else\n"
          "        mapfile -t COMPREPLY < <(compgen -W \"$words\" -- \"$current\")\n"
          "    fi\n"
          "}\n"
          "complete -F _fluoro fluoro\n",
          out);
}

static void zsh_spelling(FILE *out, const struct option *option, const char *name)
{
    fprintf(out, " \\\n            '%s%s[", option_repeats(option) ? "*" : "", name);
    write_quoted(out, option->help ? option->help : "", "\\[]:");
    fputc(']', out);
    if (option->type != OPTION_FLAG) {
        fputc(':', out);
        write_quoted(out, option->value ? option->value : "value", "\\:");
        if (option->choices) {
            fputs(":(", out);
            write_words(out, option->choices);
            fputc(')', out);
        } else {
            fputs(takes_file(option) ? ":_files" : ": ", out);
        }
    }
    fputc('\'', out);
}

static void zsh_option(FILE *out, const struct command *command, const struct option *option)
{
    (void)command;
    bool flag = option->type == OPTION_FLAG;
    SCOPED(free_pointer) char *name = xasprintf("--%s%s", option->name, flag ? "" : "=");
    zsh_spelling(out, option, name);
    if (option->letter)
        zsh_spelling(out, option, (char[]){'-', option->letter, flag ? '\0' : '+', '\0'});
}

void generate_zsh(FILE *out)
{
    fputs("#compdef fluoro\n\n_fluoro() {\n    local -a subcommands=(\n", out);
    for (const struct command *const *command = commands_all(); *command; command++) {
        fprintf(out, "        '%s:", (*command)->name);
        write_quoted(out, (*command)->summary, "\\");
        fputs("'\n", out);
    }
    fputs("        'help:show the help of a command'\n"
          "    )\n"
          "    if ((CURRENT == 2)) || [[ $words[2] == help ]]; then\n"
          "        _describe command subcommands\n"
          "        return\n"
          "    fi\n"
          "    shift words\n"
          "    ((CURRENT--))\n"
          "    case $words[1] in\n",
          out);
    for (const struct command *const *command = commands_all(); *command; command++) {
        fprintf(out, "    %s)\n        _arguments -s -S", (*command)->name);
        for_each_option(out, *command, zsh_option);
        if (has_subcommands(*command)) {
            fputs(" \\\n            '1:subcommand:(", out);
            write_subcommands(out, *command);
            fputs(")'", out);
        }
        fprintf(out, " \\\n            %s\n        ;;\n",
                runs_program(*command) ? "'*:::program:_normal'" : "'*:file:_files'");
    }
    fputs("    esac\n}\n\n"
          "if [[ $zsh_eval_context[-1] == loadautofunc ]]; then\n"
          "    _fluoro \"$@\"\n"
          "else\n"
          "    compdef _fluoro fluoro\n"
          "fi\n",
          out);
}

static void fish_description(FILE *out, const char *text)
{
    fputs(" -d '", out);
    write_quoted(out, text ? text : "", "\\");
    fputs("'\n", out);
}

static void fish_option(FILE *out, const struct command *command, const struct option *option)
{
    fprintf(out, "complete -c fluoro -n '__fluoro_using %s' -l %s", command->name, option->name);
    if (option->letter)
        fprintf(out, " -s %c", option->letter);
    if (option->type != OPTION_FLAG)
        fputs(takes_file(option) ? " -r -F" : " -x", out);
    if (option->choices) {
        fputs(" -a '", out);
        write_words(out, option->choices);
        fputc('\'', out);
    }
    fish_description(out, option->help);
}

void generate_fish(FILE *out)
{
    fputs("# fish completion for fluoro\n"
          "function __fluoro_using\n"
          "    set -l words (commandline -opc)\n"
          "    test \"$words[2]\" = \"$argv[1]\"\n"
          "end\n"
          "complete -c fluoro -n __fluoro_using -l version -d 'show the version'\n"
          "complete -c fluoro -n __fluoro_using -f -a help -d 'show the help of a command'\n",
          out);
    for (const struct command *const *command = commands_all(); *command; command++) {
        const char *name = (*command)->name;
        fprintf(out, "complete -c fluoro -n '__fluoro_using; or __fluoro_using help' -f -a %s",
                name);
        fish_description(out, (*command)->summary);
        for_each_option(out, *command, fish_option);
        if (has_subcommands(*command)) {
            fprintf(out,
                    "complete -c fluoro -n '__fluoro_using %s; and __fish_is_nth_token 2' -f -a '",
                    name);
            write_subcommands(out, *command);
            fputs("'\n", out);
        }
    }
}
