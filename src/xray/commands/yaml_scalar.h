// Writes YAML scalars the way that llvm-xray does, so that the outputs are equal to the byte.
#pragma once

#include <stdio.h>

// A YAML scalar, quoted as llvm-xray quotes it. Bytes that are not UTF-8 become !!binary.
void xray_yaml_write(FILE *out, const void *bytes, size_t size);
