// Command lines and the values of options. The input is a word a line, the command's name first.
#include "base/units.h"
#include "cli/usage/options.h"
#include "fuzz.h"

static void parse_values(const char *word)
{
    struct error err;
    uint64_t number;
    double percent;
    if (parse_count(word, &number, &err))
        format_count(number);
    if (parse_size(word, &number, &err))
        format_size(number);
    if (parse_duration(word, &number, &err))
        format_duration(number);
    REQUIRE(!parse_percent(word, &percent, &err) || percent >= 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
#define ADDRESS(name) &name##_command,
    const struct command *const commands[] = {COMMANDS(ADDRESS)};
    SCOPED(free_pointer) char *text = fuzz_text(data, size);
    VECTOR(char *) words = {0};
    for (char *rest = text; rest;) {
        vector_push(&words, strsep(&rest, "\n"));
        parse_values(words.items[words.count - 1]);
    }
    vector_push(&words, NULL);
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        if (!commands[i] || strcmp(commands[i]->name, text) != 0)
            continue;
        struct error err = {0};
        SCOPED(invocation_free) struct invocation invocation = {0};
        REQUIRE(
            options_parse(&invocation, commands[i], (int)words.count - 2, words.items + 1, &err) ||
            err.message[0]);
    }
    free(words.items);
    return 0;
}
