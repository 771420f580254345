// How LLVM writes what other libraries write differently.
#pragma once

#include <stdio.h>

// Respells a name from name_demangle as LLVM's demangler would give it. The caller frees it.
char *xray_llvm_spelling(const char *name, const char *symbol);

// A YAML scalar, quoted as llvm-xray quotes it. Bytes that are not UTF-8 become !!binary.
void xray_yaml_write(FILE *out, const void *bytes, size_t size);
