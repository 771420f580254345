#include "cli/usage/options.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/strings.h"
#include "base/units.h"

enum { MAX_GROUP_DEPTH = 8, MAX_WORD = 40 };

struct option_list options_list(const struct command *command)
{
    struct option_list list = {0};
    struct {
        const struct option *next;
        size_t base;
    } groups[MAX_GROUP_DEPTH] = {{command->options, 0}};
    for (size_t depth = command->options ? 1 : 0; depth;) {
        struct option row = *groups[depth - 1].next++;
        row.offset += groups[depth - 1].base;
        if (row.group) {
            groups[depth].next = row.group;
            groups[depth++].base = row.offset;
        } else if (row.name) {
            vector_push(&list, row);
        } else {
            depth--;
        }
    }
    vector_push(&list, (struct option){.name = "help", .letter = 'h', .help = "show this help"});
    return list;
}

void guess_offer(struct guess *guess, const char *candidate)
{
    size_t typed = strnlen(guess->typed, MAX_WORD);
    size_t length = strnlen(candidate, MAX_WORD);
    size_t distance = edit_distance(guess->typed, typed, candidate, length, MAX_WORD);
    bool related = typed > 1 && strncmp(guess->typed, candidate, MIN(typed, length)) == 0;
    related |= typed > 3 && strstr(candidate, guess->typed);
    bool near = related || distance <= (typed + 1) / 3;
    if (near && (!guess->best || distance < guess->distance)) {
        guess->best = candidate;
        guess->distance = distance;
    }
}

char *options_choices(const struct option *option)
{
    char *text = xstrdup(option->choices[0]);
    for (const char *const *choice = option->choices + 1; *choice; choice++) {
        string_append(&text, "%s%s", choice[1] ? ", " : " or ", *choice);
    }
    return text;
}

static bool parse_choice(const struct option *option, const char *text, int *index,
                         struct error *err)
{
    for (int i = 0; option->choices[i]; i++) {
        if (strcmp(text, option->choices[i]) == 0) {
            *index = i;
            return true;
        }
    }
    SCOPED(free_pointer) char *choices = options_choices(option);
    return error_set(err, ERR_USAGE, "'%s' is not known; choose %s", text, choices);
}

static bool parse_value(const struct option *option, const char *text, void *field,
                        struct error *err)
{
    switch (option->type) {
    case OPTION_LIST:
    case OPTION_FILES:
        vector_push((struct text_list *)field, text);
        return true;
    case OPTION_CHOICE:
        return parse_choice(option, text, field, err);
    case OPTION_COUNT:
        return parse_count(text, field, err);
    case OPTION_SIZE:
        return parse_size(text, field, err);
    case OPTION_DURATION:
        return parse_duration(text, field, err);
    case OPTION_PERCENT:
        return parse_percent(text, field, err);
    default:
        *(const char **)field = text;
        return true;
    }
}

struct parser {
    struct invocation *invocation;
    struct option_list options;
    char **next, **end;
    struct error *err;
};

static bool is_help(const struct parser *parser, const struct option *option)
{
    return option == &parser->options.items[parser->options.count - 1];
}

// `value` is what was attached to the option's name, or NULL.
static bool apply(struct parser *parser, const struct option *option, const char *value)
{
    struct error *err = parser->err;
    void *field = (char *)parser->invocation->settings + option->offset;
    if (option->type == OPTION_FLAG) {
        if (value)
            return error_set(err, ERR_USAGE, "--%s takes no value", option->name);
        *(is_help(parser, option) ? &parser->invocation->wants_help : (bool *)field) = true;
        return true;
    }
    if (!value && parser->next == parser->end)
        return error_set(err, ERR_USAGE, "--%s needs a value: --%s %s", option->name, option->name,
                         option->value ? option->value : "VALUE");
    struct error cause;
    return parse_value(option, value ? value : *parser->next++, field, &cause) ||
           error_set(err, ERR_USAGE, "--%s: %s", option->name, cause.message);
}

// The long option that `word` names, after its dashes and up to any '='.
static const struct option *find_name(const struct parser *parser, const char *word)
{
    size_t length = strcspn(word, "=");
    for (size_t i = 0; i < parser->options.count; i++) {
        const struct option *option = &parser->options.items[i];
        if (strlen(option->name) == length && strncmp(option->name, word, length) == 0)
            return option;
    }
    return NULL;
}

static const struct option *find_letter(const struct parser *parser, char letter)
{
    for (size_t i = 0; i < parser->options.count; i++)
        if (parser->options.items[i].letter == letter)
            return &parser->options.items[i];
    return NULL;
}

static bool refuse(const struct parser *parser, const char *word)
{
    SCOPED(free_pointer) char *typed = xasprintf("%.*s", (int)strcspn(word, "="), word);
    struct guess guess = {.typed = typed + strspn(typed, "-")};
    for (size_t i = 0; i < parser->options.count; i++)
        guess_offer(&guess, parser->options.items[i].name);
    const char *command = parser->invocation->command->name;
    if (parser->invocation->command->parsing == PARSE_LLVM)
        return error_set(parser->err, ERR_USAGE,
                         guess.best ? "Unknown command line argument '%s'. Did you mean '--%s'?"
                                    : "Unknown command line argument '%s'. Try: fluoro %s --help",
                         word, guess.best ? guess.best : command);
    if (guess.best)
        return error_set(parser->err, ERR_USAGE, "%s has no option %s; did you mean --%s?", command,
                         typed, guess.best);
    return error_set(parser->err, ERR_USAGE, "%s has no option %s; see 'fluoro %s --help'", command,
                     typed, command);
}

static bool parse_long(struct parser *parser, const char *word)
{
    const struct option *option = find_name(parser, word + 2);
    const char *equals = strchr(word, '=');
    return option ? apply(parser, option, equals ? equals + 1 : NULL) : refuse(parser, word);
}

bool options_asks_llvm_help(const char *word)
{
    static const char *const names[] = {"h", "help", "help-list", "help-hidden",
                                        "help-list-hidden"};
    for (size_t i = 0; word[0] == '-' && i < COUNT_OF(names); i++)
        if (strcmp(word + 1 + (word[1] == '-'), names[i]) == 0)
            return true;
    return false;
}

// Flags and counts are the types that llvm-xray reads in its own way.
static bool parse_llvm_value(const struct option *option, const char *text, void *field,
                             struct error *err)
{
    if (option->type == OPTION_FLAG) {
        bool set = *(bool *)field = !*text || !strcasecmp(text, "true") || !strcmp(text, "1");
        return set || !strcasecmp(text, "false") || !strcmp(text, "0") ||
               error_set(err, ERR_USAGE, "'%s' is not true or false", text);
    }
    if (option->type != OPTION_COUNT)
        return parse_value(option, text, field, err);
    char *end;
    long long number = strtoll(text, &end, 0);
    *(uint64_t *)field = number < 0 ? UINT64_MAX : (uint64_t)number;
    return (*text && !*end) || error_set(err, ERR_USAGE, "'%s' is not a whole number", text);
}

static bool parse_llvm(struct parser *parser, const char *word)
{
    struct invocation *invocation = parser->invocation;
    invocation->wants_help = options_asks_llvm_help(word);
    if (invocation->wants_help)
        return true;
    const char *name = word + 1 + (word[1] == '-'), *equals = strchr(word, '=');
    const struct option *option =
        strcspn(name, "=") == 1 ? find_letter(parser, *name) : find_name(parser, name);
    if (!option || is_help(parser, option))
        return refuse(parser, word);
    const char *value = equals ? equals + 1 : "";
    if (!equals && option->type != OPTION_FLAG) {
        if (parser->next == parser->end)
            return error_set(parser->err, ERR_USAGE, "the --%s option needs a value", option->name);
        value = *parser->next++;
    }
    struct error cause;
    if (!parse_llvm_value(option, value, (char *)invocation->settings + option->offset, &cause))
        return error_set(parser->err, ERR_USAGE, "for the --%s option: %s", option->name,
                         cause.message);
    if (invocation->command->after_option)
        invocation->command->after_option(option, invocation->settings);
    return true;
}

static bool parse_letters(struct parser *parser, const char *word)
{
    if (word[2] && find_name(parser, word + 1)) // -only is a slip, and not -o nly
        return refuse(parser, word);
    for (const char *letter = word + 1; *letter; letter++) {
        const struct option *option = find_letter(parser, *letter);
        if (!option)
            return refuse(parser, word);
        if (option->type != OPTION_FLAG)
            return apply(parser, option, letter[1] ? letter + 1 + (letter[1] == '=') : NULL);
        apply(parser, option, NULL);
    }
    return true;
}

static bool parse_words(struct parser *parser)
{
    struct invocation *invocation = parser->invocation;
    enum command_parsing parsing = invocation->command->parsing;
    bool only_operands = parsing == PARSE_NOTHING;
    if (only_operands && parser->next < parser->end)
        invocation->wants_help = !strcmp(*parser->next, "--help") || !strcmp(*parser->next, "-h");
    while (parser->next < parser->end && !invocation->wants_help) {
        char *word = *parser->next++;
        if (only_operands || word[0] != '-' || !word[1]) {
            vector_push(&invocation->operands, word);
            only_operands |= parsing == PARSE_UNTIL_OPERAND;
        } else if (strcmp(word, "--") == 0) {
            only_operands = true;
        } else if (!(parsing == PARSE_LLVM ? parse_llvm
                     : word[1] == '-'      ? parse_long
                                           : parse_letters)(parser, word)) {
            return false;
        }
    }
    return true;
}

bool options_parse(struct invocation *invocation, const struct command *command, int count,
                   char **words, struct error *err)
{
    *invocation = (struct invocation){command, .settings = xcalloc(1, command->settings_size)};
    if (command->defaults)
        memcpy(invocation->settings, command->defaults, command->settings_size);
    vector_reserve(&invocation->operands, (size_t)count + 1);
    struct parser parser = {invocation, options_list(command), words, words + count, err};
    bool ok = parse_words(&parser);
    free(parser.options.items);
    return ok;
}

void invocation_free(struct invocation *invocation)
{
    if (!invocation->command)
        return;
    SCOPED(vector_free) struct option_list options = options_list(invocation->command);
    for (size_t i = 0; i < options.count; i++) {
        if (option_repeats(&options.items[i])) {
            struct text_list *list =
                (void *)((char *)invocation->settings + options.items[i].offset);
            free((void *)list->items);
            list->items = NULL; // two rows may share a list
        }
    }
    free(invocation->settings);
    free((void *)invocation->operands.items);
}
