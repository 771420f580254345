#include "base/base64.h"

#include <ctype.h>
#include <string.h>

static const char alphabet[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

void base64_write(FILE *out, const void *bytes, size_t size)
{
    const uint8_t *data = bytes;
    for (size_t at = 0; at < size; at += 3) {
        uint32_t group = 0;
        for (size_t i = 0; i < 3; i++)
            group = group << 8 | (at + i < size ? data[at + i] : 0);
        for (size_t i = 0; i < 4; i++)
            fputc_unlocked(at + i <= size ? alphabet[group >> (18 - 6 * i) & 63] : '=', out);
    }
}

bool base64_decode(const char *text, size_t size, uint8_t *bytes, size_t *count)
{
    uint32_t group = 0;
    unsigned bits = 0;
    bool padded = false;
    *count = 0;
    for (size_t i = 0; i < size; i++) {
        padded |= text[i] == '=';
        if (text[i] == '=' || isspace((unsigned char)text[i]))
            continue;
        const char *digit = memchr(alphabet, text[i], sizeof alphabet - 1);
        if (!digit || padded)
            return false;
        group = group << 6 | (uint32_t)(digit - alphabet);
        bits += 6;
        if (bits >= 8) {
            bits -= 8;
            bytes[(*count)++] = (uint8_t)(group >> bits);
        }
    }
    return bits < 6;
}
