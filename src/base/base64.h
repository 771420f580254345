// Base64 with the standard alphabet and padding.
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

void base64_write(FILE *out, const void *bytes, size_t size);
// Passes over white space. `bytes` needs room for `size` of them.
bool base64_decode(const char *text, size_t size, uint8_t *bytes, size_t *count);
