#include "runtime/os/text.h"

typedef uint64_t __attribute__((may_alias, aligned(1))) loose_word;

void *memcpy(void *restrict to, const void *restrict from, size_t size)
{
    size_t at = 0;
    for (; at + 8 <= size; at += 8)
        *(loose_word *)((char *)to + at) = *(const loose_word *)((const char *)from + at);
    for (; at < size; at++)
        ((char *)to)[at] = ((const char *)from)[at];
    return to;
}

void *memset(void *to, int byte, size_t size)
{
    size_t at = 0;
    for (; at + 8 <= size; at += 8)
        *(loose_word *)((char *)to + at) = (uint8_t)byte * UINT64_C(0x0101010101010101);
    for (; at < size; at++)
        ((char *)to)[at] = (char)byte;
    return to;
}

size_t text_length(const char *text)
{
    size_t length = 0;
    while (text[length])
        length++;
    return length;
}

const char *text_after(const char *text, const char *prefix)
{
    for (; *prefix; prefix++, text++)
        if (*text != *prefix)
            return NULL;
    return text;
}

bool text_equal(const char *a, const char *b)
{
    const char *rest = text_after(a, b);
    return rest && !*rest;
}

void text_append(char *to, size_t size, const char *text)
{
    size_t at = text_length(to);
    while (*text && at + 1 < size)
        to[at++] = *text++;
    to[at] = '\0';
}

void text_append_number(char *to, size_t size, uint64_t number)
{
    char digits[21] = {0};
    size_t at = sizeof digits - 1;
    do
        digits[--at] = (char)('0' + number % 10);
    while (number /= 10);
    text_append(to, size, digits + at);
}

uint64_t text_number(const char **text)
{
    uint64_t number = 0;
    for (; **text >= '0' && **text <= '9'; ++*text)
        number = number * 10 + (uint64_t)(**text - '0');
    return number;
}
