#include "capture/values.h"

#include <assert.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/units.h"

enum { WORD = 8, NUMBER_SIZE = 40, MOST_TEXT = 4096 };

// One fetch's result, as text.
struct shown {
    enum value_kind kind;
    const char *text;
    size_t size;
    char digits[NUMBER_SIZE];
};

static void set_text(struct shown *shown, enum value_kind kind, const char *text)
{
    shown->kind = kind;
    shown->text = text;
    shown->size = strlen(text);
}

// Uses the fewest digits that read back as the same number.
static void show_float(struct shown *shown, uint64_t word, bool single)
{
    enum { FLOAT_DIGITS = 6, DOUBLE_DIGITS = 15, MOST_DIGITS = 17 };
    float narrow;
    double value;
    memcpy(&narrow, &word, sizeof narrow);
    memcpy(&value, &word, sizeof value);
    value = single ? narrow : value;
    for (int digits = single ? FLOAT_DIGITS : DOUBLE_DIGITS; digits <= MOST_DIGITS; digits++) {
        snprintf(shown->digits, NUMBER_SIZE, "%.*g", digits, value);
        if (single ? strtof(shown->digits, NULL) == narrow : strtod(shown->digits, NULL) == value)
            break;
    }
    set_text(shown, isfinite(value) ? VALUE_NUMBER : VALUE_WORD, shown->digits);
}

static void show_number(struct shown *shown, const struct fetch *fetch, const struct field *field,
                        uint64_t word)
{
    for (size_t i = 0; i < field->enumerators.count; i++) {
        if (!((field->enumerators.items[i].value ^ word) << (64 - fetch->bits))) {
            set_text(shown, VALUE_WORD, field->enumerators.items[i].name);
            return;
        }
    }
    if (fetch->kind == FETCH_FLOAT) {
        show_float(shown, word, fetch->bits == 32);
    } else if (field->shown == SHOWN_BOOL) {
        set_text(shown, VALUE_BOOL, word ? "true" : "false");
    } else if (field->shown == SHOWN_HEX) {
        snprintf(shown->digits, NUMBER_SIZE, "0x%" PRIx64, word);
        set_text(shown, VALUE_WORD, shown->digits);
    } else {
        bool negative = fetch->kind == FETCH_SIGNED && (int64_t)word < 0;
        shown->kind = VALUE_NUMBER;
        shown->text = shown->digits;
        shown->digits[0] = '-';
        shown->size = (size_t)(put_decimal(shown->digits + negative, negative ? -word : word) -
                               shown->digits);
    }
}

static bool show_all(struct shown *shown, const struct plan_side *side, const uint64_t *words,
                     size_t count)
{
    size_t at = 1;
    for (size_t i = 0; i < side->list.count; i++) {
        const struct fetch *fetch = &side->list.fetches[i];
        if (at >= count)
            return false;
        uint64_t word = words[at++], size = word & (FETCH_CUT - 1);
        if (words[0] >> (32 + i) & 1) {
            set_text(&shown[i], VALUE_UNREADABLE, "unreadable");
        } else if (!fetch_is_string(fetch)) {
            show_number(&shown[i], fetch, &side->fields[i], fetch_narrow(fetch, word));
        } else if (word & FETCH_NULL) {
            set_text(&shown[i], VALUE_WORD, "NULL");
        } else if (size <= FETCH_STRING_SIZE) {
            shown[i] = (struct shown){word & FETCH_CUT ? VALUE_CUT_STRING : VALUE_STRING,
                                      (const char *)&words[at], .size = size};
            at += (size + WORD - 1) / WORD;
        } else {
            return false;
        }
    }
    return at == count;
}

static size_t append(char *text, size_t size, const char *more, size_t more_size)
{
    more_size = MIN(more_size, MOST_TEXT - size);
    memcpy(text + size, more, more_size);
    return size + more_size;
}

static size_t join(char *text, const struct field *fields, const struct shown *shown, size_t count)
{
    size_t size = 0;
    for (size_t i = 0; i < count; i++) {
        if (fields[i].shown == SHOWN_HIDDEN)
            continue;
        bool cut = shown[i].kind == VALUE_CUT_STRING, quoted = cut || shown[i].kind == VALUE_STRING;
        size = append(text, size, fields[i].before, strlen(fields[i].before));
        size = append(text, size, "\"", quoted);
        size = append(text, size, shown[i].text, shown[i].size);
        size = append(text, size, "\"...", cut ? 4 : quoted);
        size = append(text, size, fields[i].after, strlen(fields[i].after));
    }
    return size;
}

bool values_decode(const struct plan_side *side, const uint64_t *words, size_t count,
                   value_visitor *visit, void *context)
{
    struct shown shown[FETCH_MOST];
    char text[MOST_TEXT];
    for (size_t i = 0; count == 1 && i < side->values.count; i++)
        visit(context, side->values.items[i].name, VALUE_UNREADABLE, "unknown", strlen("unknown"));
    if (count == 1 || !show_all(shown, side, words, count))
        return count == 1;
    for (size_t i = 0; i < side->values.count; i++) {
        const struct plan_value *value = &side->values.items[i];
        assert(value->count && value->first + value->count <= side->list.count);
        const struct shown *first = &shown[value->first], *last = first + value->count - 1;
        if (value->compound)
            visit(context, value->name, VALUE_WORD, text,
                  join(text, &side->fields[value->first], first, value->count));
        else
            visit(context, value->name, last->kind, last->text, last->size);
    }
    return true;
}
