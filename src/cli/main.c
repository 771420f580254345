// Finds the command, runs it, and turns its outcome into a message and an exit status.
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/text.h"
#include "cli/usage/generate.h"
#include "cli/usage/help.h"
#include "cli/usage/options.h"
#include "cli/usage/terminal.h"

static bool stdout_is_unread(void)
{
    struct pollfd output = {.fd = STDOUT_FILENO};
    return poll(&output, 1, 0) > 0 && output.revents & (POLLERR | POLLHUP);
}

// `fluoro replay | head` has done its job. Any other broken pipe is a failed write.
static void on_broken_pipe(int signal_number)
{
    (void)signal_number;
    if (stdout_is_unread())
        _exit(STATUS_OK);
}

static int conclude(const struct command *command, int status, struct error *err)
{
    bool written = fflush(stdout) == 0 && !ferror(stdout);
    if (!err->kind && !written && !stdout_is_unread())
        error_errno(err, "cannot write standard output");
    if (!err->kind)
        return status;
    print_message("%s", err->message);
    if (command && command->failure_status)
        return command->failure_status;
    return err->kind == ERR_USAGE ? STATUS_USAGE : STATUS_FAILED;
}

static int run_command(const struct command *command, int count, char **words)
{
    // These two start programs, which must inherit the dispositions that we were given.
    if (command != &record_command && command != &cc_command)
        signal(SIGPIPE, on_broken_pipe);
    struct error err = {0};
    SCOPED(invocation_free) struct invocation call = {0};
    int status = STATUS_OK;
    bool parsed = options_parse(&call, command, count, words, &err);
    if (parsed && call.wants_help)
        help_print_command(stdout, command);
    else if (parsed)
        status = command->run(call.settings, (int)call.operands.count, call.operands.items, &err);
    return conclude(command, status, &err);
}

// llvm-xray, or llvm-xray-22 as distributions name it.
static bool is_llvm_xray(const char *program)
{
    static const char name[] = "llvm-xray";
    const char *base = path_base(program);
    if (strncmp(base, name, strlen(name)) != 0)
        return false;
    const char *version = base + strlen(name);
    return !*version || (*version == '-' && !version[1 + strspn(version + 1, "0123456789.")]);
}

static bool is_help(const char *word)
{
    return strcmp(word, "help") == 0 || strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0;
}

static void show_help(const char *topic, struct error *err)
{
    if (!topic || is_help(topic)) {
        help_print_overview(stdout);
        return;
    }
    const struct command *command = command_find(topic, err);
    if (command)
        help_print_command(stdout, command);
}

// For packagers, so --help does not mention it.
static void generate(int count, char **words, struct error *err)
{
    if (count == 2 && strcmp(words[0], "man") == 0)
        generate_man_pages(words[1], err);
    else if (count == 1 && strcmp(words[0], "bash") == 0)
        generate_bash(stdout);
    else if (count == 1 && strcmp(words[0], "zsh") == 0)
        generate_zsh(stdout);
    else if (count == 1 && strcmp(words[0], "fish") == 0)
        generate_fish(stdout);
    else
        error_set(err, ERR_USAGE, "--generate takes 'man FOLDER', 'bash', 'zsh' or 'fish'");
}

int main(int argc, char **argv)
{
    if (argc > 0 && is_llvm_xray(argv[0]))
        return run_command(&xray_command, argc - 1, argv + 1);
    if (argc < 2) {
        help_print_overview(stderr);
        return STATUS_USAGE;
    }
    struct error err = {0};
    if (is_help(argv[1])) {
        show_help(argv[2], &err);
    } else if (strcmp(argv[1], "--version") == 0 || strcmp(argv[1], "-V") == 0) {
        puts("fluoro " FLUORO_VERSION);
    } else if (strcmp(argv[1], "--generate") == 0) {
        generate(argc - 2, argv + 2, &err);
    } else {
        const struct command *command = command_find(argv[1], &err);
        if (command)
            return run_command(command, argc - 2, argv + 2);
    }
    return conclude(NULL, STATUS_OK, &err);
}
