// llvm-xray's command line. It reports its own errors, in llvm-xray's form and with its status.
#include <string.h>

#include "cli/usage/help.h"
#include "cli/usage/options.h"
#include "xray/commands/subcommand.h"

static const struct xray_subcommand *const subcommands[] = {
    &xray_account_subcommand,  &xray_convert_subcommand, &xray_extract_subcommand,
    &xray_fdr_dump_subcommand, &xray_graph_subcommand,   &xray_graph_diff_subcommand,
    &xray_stack_subcommand,
};

static const struct xray_subcommand *find_subcommand(const char *word, struct error *err)
{
    struct guess guess = {.typed = word};
    for (size_t i = 0; i < COUNT_OF(subcommands); i++) {
        const char *name = subcommands[i]->command.name + strlen("xray ");
        if (strcmp(name, word) == 0)
            return subcommands[i];
        guess_offer(&guess, name);
    }
    if (guess.best)
        error_set(err, ERR_USAGE, "Unknown subcommand '%s'. Did you mean '%s'?", word, guess.best);
    else
        error_set(err, ERR_USAGE, "Unknown subcommand '%s'. --help lists them.", word);
    return NULL;
}

static bool dispatch(int count, char **words, struct error *err)
{
    if (count == 0 || options_asks_llvm_help(words[0])) {
        help_print_command(stdout, &xray_command);
        return true;
    }
    if (strcmp(words[0], "--version") == 0 || strcmp(words[0], "-version") == 0) {
        puts("fluoro " FLUORO_VERSION ", in place of llvm-xray");
        return true;
    }
    const struct xray_subcommand *subcommand = find_subcommand(words[0], err);
    return subcommand && xray_run(subcommand, count - 1, words + 1, err);
}

static int run(void *settings, int count, char **operands, struct error *unused)
{
    (void)settings;
    (void)unused;
    struct error err = {0};
    if (dispatch(count, operands, &err))
        return STATUS_OK;
    xray_say("%s", err.message);
    return STATUS_FAILED;
}

const struct command xray_command = {
    .name = "xray",
    .summary = "run llvm-xray's subcommands, with its flags and output",
    .usage = "account [OPTIONS] TRACE\n"
             "convert [OPTIONS] TRACE\n"
             "extract [OPTIONS] BINARY\n"
             "fdr-dump [--verify] TRACE\n"
             "graph [OPTIONS] TRACE\n"
             "graph-diff [OPTIONS] BEFORE AFTER\n"
             "stack [OPTIONS] TRACE...",
    .description =
        "Stands in for llvm-xray, also when run through a link of that name. TRACE is an XRay log "
        "(basic, FDR or YAML) or a recording of Fluoro's. Options take one dash or two, and any "
        "error gives status 1. `fluoro xray SUBCOMMAND --help` lists a subcommand's options.",
    .examples = "# The ten functions with the most time\n"
                "fluoro xray account xray-log.app.AbC123 -m ./app --sort=sum -r dsc --top=10\n"
                "# Input for a flame graph\n"
                "fluoro xray stack fluoro.data --all-stacks --stack-format=flame",
    .parsing = PARSE_NOTHING,
    .failure_status = STATUS_FAILED,
    .run = run,
};
