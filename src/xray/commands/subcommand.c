// An option has one dash or two, whether its name is a word or a letter. Its value follows = or is
// the next word, and a flag takes a value only after =.
#include "xray/commands/subcommand.h"

#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/text.h"
#include "cli/usage/options.h"

enum { DEFAULT_LABEL_LENGTH = 40 };

static const char *without_dashes(const char *word)
{
    return word + 1 + (word[1] == '-');
}

bool xray_asks_help(const char *word)
{
    static const char *const names[] = {"h", "help", "help-list", "help-hidden",
                                        "help-list-hidden"};
    for (size_t i = 0; word[0] == '-' && i < COUNT_OF(names); i++)
        if (strcmp(without_dashes(word), names[i]) == 0)
            return true;
    return false;
}

static const struct option *find_option(const struct command *command, const char *word,
                                        struct error *err)
{
    SCOPED(free_pointer) char *name = xstrdup(without_dashes(word));
    name[strcspn(name, "=")] = '\0';
    struct guess guess = {.typed = name};
    for (const struct option *option = command->options; option->name; option++) {
        if (strcmp(option->name, name) == 0 || (name[0] && name[0] == option->letter && !name[1]))
            return option;
        guess_offer(&guess, option->name);
    }
    if (guess.best)
        error_set(err, ERR_USAGE, "Unknown command line argument '%s'. Did you mean '--%s'?", word,
                  guess.best);
    else
        error_set(err, ERR_USAGE, "Unknown command line argument '%s'. Try: fluoro %s --help", word,
                  command->name);
    return NULL;
}

static bool refuse(const struct option *option, const char *value, const char *wanted,
                   struct error *err)
{
    return error_set(err, ERR_USAGE, "for the --%s option: '%s' is not %s", option->name, value,
                     wanted);
}

static bool store_flag(const struct option *option, const char *value, bool *flag,
                       struct error *err)
{
    *flag = !*value || strcasecmp(value, "true") == 0 || strcmp(value, "1") == 0;
    return *flag || strcasecmp(value, "false") == 0 || strcmp(value, "0") == 0 ||
           refuse(option, value, "true or false", err);
}

static bool store_choice(const struct option *option, const char *value, int *index,
                         struct error *err)
{
    for (*index = 0; option->choices[*index]; ++*index)
        if (strcmp(option->choices[*index], value) == 0)
            return true;
    SCOPED(free_pointer) char *choices = options_choices(option);
    return refuse(option, value, choices, err);
}

// A negative number, as llvm-xray's own default of -1, means no limit.
static bool store_count(const struct option *option, const char *value, uint64_t *count,
                        struct error *err)
{
    char *end;
    long long number = strtoll(value, &end, 0);
    *count = number < 0 ? UINT64_MAX : (uint64_t)number;
    return (*value && !*end) || refuse(option, value, "a whole number", err);
}

static bool store(const struct option *option, const char *value, struct xray_settings *settings,
                  struct error *err)
{
    void *field = (char *)settings + option->offset;
    switch (option->type) {
    case OPTION_FLAG:
        return store_flag(option, value, field, err);
    case OPTION_CHOICE:
        return store_choice(option, value, field, err);
    case OPTION_COUNT:
        return store_count(option, value, field, err);
    case OPTION_FILES:
        vector_push((struct text_list *)field, value);
        return true;
    default:
        *(const char **)field = value;
        return true;
    }
}

// Of two options that say opposite things the later wins, and graph-diff's options for one input
// win over those for both.
static void settle(const struct option *option, struct xray_settings *settings, unsigned *own)
{
    static const size_t shared[] = {offsetof(struct xray_input_settings, keep_going),
                                    offsetof(struct xray_input_settings, deduce)};
    static const size_t inputs[] = {offsetof(struct xray_settings, first),
                                    offsetof(struct xray_settings, second)};
    if (option->offset == offsetof(struct xray_settings, no_demangle))
        settings->demangle = !settings->no_demangle;
    for (size_t i = 0; i < COUNT_OF(shared) * COUNT_OF(inputs); i++) {
        size_t offset = inputs[i / 2] + shared[i % 2];
        if (option->offset == offset)
            *own |= 1U << i;
        if (!(*own & 1U << i))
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

bool xray_parse(const struct xray_subcommand *subcommand, int count, char **words,
                struct xray_settings *settings, struct error *err)
{
    *settings = (struct xray_settings){.output = "-",
                                       .label_length = DEFAULT_LABEL_LENGTH,
                                       .demangle = true,
                                       .sort_records = true};
    bool only_operands = false;
    unsigned own = 0;
    for (int i = 0; i < count && !settings->wants_help; i++) {
        const char *word = words[i];
        if (only_operands || word[0] != '-' || !word[1]) {
            vector_push(&settings->operands, word);
            continue;
        }
        only_operands = strcmp(word, "--") == 0;
        settings->wants_help = xray_asks_help(word);
        if (only_operands || settings->wants_help)
            continue;
        const struct option *option = find_option(&subcommand->command, word, err);
        if (!option)
            return false;
        const char *equals = strchr(word, '=');
        const char *value = equals ? equals + 1 : "";
        if (!equals && option->type != OPTION_FLAG) {
            if (++i == count)
                return error_set(err, ERR_USAGE, "the --%s option needs a value", option->name);
            value = words[i];
        }
        if (!store(option, value, settings, err))
            return false;
        settle(option, settings, &own);
    }
    return settings->wants_help || check_operands(subcommand, settings->operands.count, err);
}

void xray_settings_free(struct xray_settings *settings)
{
    free((void *)settings->operands.items);
    free((void *)settings->libraries.items);
}

bool xray_output_open(struct output *out, const struct xray_settings *settings, struct error *err)
{
    struct text_list inputs = {0};
    const char *maps[] = {settings->input.map, settings->first.map, settings->second.map};
    for (size_t i = 0; i < COUNT_OF(maps); i++)
        if (maps[i])
            vector_push(&inputs, maps[i]);
    for (size_t i = 0; i < settings->operands.count; i++)
        vector_push(&inputs, settings->operands.items[i]);
    for (size_t i = 0; i < settings->libraries.count; i++)
        vector_push(&inputs, settings->libraries.items[i]);
    bool opened = output_open(out, settings->output, inputs.items, inputs.count, err);
    free((void *)inputs.items);
    return opened;
}

void xray_say(const char *format, ...)
{
    char text[4096];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    SCOPED(free_pointer) char *escaped = text_escape(text);
    fflush(stdout);
    fprintf(stderr, "llvm-xray: %s\n", escaped);
}
