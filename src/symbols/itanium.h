// LLVM's demangler for C++ symbols.
#pragma once

#ifdef __cplusplus
extern "C" {
#endif

// The name exactly as LLVM's tools print it, which the caller frees. NULL if `symbol` is not a
// mangled C++ name, or is too long to be a real one.
char *itanium_demangle(const char *symbol);

#ifdef __cplusplus
}
#endif
