#include "xray/commands/subcommand.h"

#include "base/memory.h"
#include "base/output.h"
#include "base/text.h"
#include "cli/usage/help.h"
#include "cli/usage/options.h"
#include "xray/commands/input.h"

enum { DEFAULT_LABEL_LENGTH = 40 };

// Of two options that say opposite things the later wins, and graph-diff's options for one input
// win over those for both.
static void settle(const struct option *option, void *context)
{
    struct xray_settings *settings = context;
    static const size_t shared[] = {offsetof(struct xray_input_settings, keep_going),
                                    offsetof(struct xray_input_settings, deduce)};
    static const size_t inputs[] = {offsetof(struct xray_settings, first),
                                    offsetof(struct xray_settings, second)};
    if (option->offset == offsetof(struct xray_settings, no_demangle))
        settings->demangle = !settings->no_demangle;
    for (size_t i = 0; i < COUNT_OF(shared) * COUNT_OF(inputs); i++) {
        size_t offset = inputs[i / 2] + shared[i % 2];
        if (option->offset == offset)
            settings->own_options |= 1U << i;
        if (!(settings->own_options & 1U << i))
            ((char *)settings)[offset] = ((const char *)&settings->input)[shared[i % 2]];
    }
}

static bool check_operands(const struct xray_subcommand *subcommand, size_t count,
                           struct error *err)
{
    size_t wanted = subcommand->operand_count;
    if (wanted ? count == wanted : count > 0)
        return true;
    return error_set(err, ERR_USAGE, "%s files. Usage: fluoro %s %s",
                     count > wanted ? "Too many" : "Not enough", subcommand->command.name,
                     subcommand->command.usage);
}

// Opens -o, which must be none of the inputs.
static bool open_output(struct output *out, const struct xray_settings *settings, struct error *err)
{
    SCOPED(vector_free) struct text_list inputs = {0};
    const char *maps[] = {settings->input.map, settings->first.map, settings->second.map};
    for (size_t i = 0; i < COUNT_OF(maps); i++)
        if (maps[i])
            vector_push(&inputs, maps[i]);
    for (size_t i = 0; i < settings->operands.count; i++)
        vector_push(&inputs, settings->operands.items[i]);
    for (size_t i = 0; i < settings->libraries.count; i++)
        vector_push(&inputs, settings->libraries.items[i]);
    return output_open(out, settings->output, inputs.items, inputs.count, err);
}

bool xray_run(const struct xray_subcommand *subcommand, int count, char **words, struct error *err)
{
    struct command command = subcommand->command;
    command.parsing = PARSE_LLVM;
    command.settings_size = sizeof(struct xray_settings);
    command.defaults = &(struct xray_settings){.output = "-",
                                               .label_length = DEFAULT_LABEL_LENGTH,
                                               .demangle = true,
                                               .sort_records = true};
    command.after_option = settle;
    SCOPED(invocation_free) struct invocation call = {0};
    if (!options_parse(&call, &command, count, words, err))
        return false;
    if (call.wants_help) {
        help_print_command(stdout, &subcommand->command);
        return true;
    }
    struct xray_settings *settings = call.settings;
    settings->operands = (struct text_list){.items = (const char **)call.operands.items,
                                            .count = call.operands.count};
    SCOPED(xray_input_close) struct xray_input input = {0};
    SCOPED(output_discard) struct output out = {0};
    return check_operands(subcommand, call.operands.count, err) &&
           open_output(&out, settings, err) && subcommand->run(settings, &input, out.file, err) &&
           output_commit(&out, err);
}

void xray_say(const char *format, ...)
{
    SCOPED(free_pointer) char *text = FORMATTED(format);
    SCOPED(free_pointer) char *escaped = text_escape(text);
    fflush(stdout);
    fprintf(stderr, "llvm-xray: %s\n", escaped);
}
