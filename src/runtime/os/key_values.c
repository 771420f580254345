#include "runtime/os/key_values.h"

struct slice slice_of(const char *text, size_t size)
{
    struct slice slice = {text, 0};
    while (slice.size < size && text[slice.size])
        slice.size++;
    return slice;
}

bool slice_is(struct slice slice, const char *word)
{
    for (size_t i = 0; i < slice.size; i++)
        if (slice.start[i] != word[i])
            return false;
    return !word[slice.size];
}

bool slice_copy(char *to, size_t size, struct slice slice)
{
    if (slice.size >= size)
        return false;
    for (size_t i = 0; i < slice.size; i++)
        to[i] = slice.start[i];
    to[slice.size] = '\0';
    return true;
}

static bool separates(char c, char separator)
{
    return c == ' ' || c == '\t' || c == '\n' || c == '\r' || c == ',' || c == separator;
}

static void skip(struct slice *rest, size_t size)
{
    rest->start += size;
    rest->size -= size;
}

// Takes everything before `stop` or a separator.
static struct slice take_word(struct slice *rest, char stop, char separator)
{
    struct slice word = {rest->start, 0};
    while (word.size < rest->size && word.start[word.size] != stop &&
           !separates(word.start[word.size], separator))
        word.size++;
    skip(rest, word.size);
    return word;
}

// Fails on an open quote, and then takes one word, so that the items after it still count.
static bool take_value(struct slice *rest, char separator, struct slice *value)
{
    bool quoted = rest->size && (*rest->start == '"' || *rest->start == '\'');
    for (size_t end = 1; quoted && end < rest->size; end++) {
        if (rest->start[end] == *rest->start) {
            *value = (struct slice){rest->start + 1, end - 1};
            skip(rest, end + 1);
            return true;
        }
    }
    *value = take_word(rest, '\0', separator);
    return !quoted;
}

bool key_value_next(struct slice *rest, char separator, struct key_value *pair)
{
    while (rest->size && separates(*rest->start, separator))
        skip(rest, 1);
    if (!rest->size)
        return false;
    *pair = (struct key_value){.key = take_word(rest, '=', separator)};
    bool assigns = rest->size && *rest->start == '=';
    skip(rest, assigns);
    pair->well_formed = assigns && take_value(rest, separator, &pair->value) && pair->key.size;
    pair->item = (struct slice){pair->key.start, (size_t)(rest->start - pair->key.start)};
    return true;
}
