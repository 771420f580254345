// Demangling, and the one rule by which every command matches a pattern with a function.
#pragma once

#include "symbols/function.h"

// A C++ or Rust symbol demangled, with a clone's suffix as ` [clone .isra.0]`; a copy of any other.
// Suffixes that only keep a symbol unique, such as `.lto_priv.0` and `.llvm.123`, are dropped, and
// so is Rust's hash. The caller frees it.
char *name_demangle(const char *symbol);
// The length of a symbol without such suffixes at its end.
size_t symbol_stable_size(const char *symbol);
bool symbol_is_rust(const char *symbol);

// A name escaped as by text_escape, in at most `width` columns. It gives up the return type,
// template arguments and parameters, and then the middle of the scope, before any of the method.
// The caller frees it.
char *name_shorten(const char *name, size_t width);
// A name without its return type, parameter list, ABI tags and clone suffix. The caller frees it.
char *name_bare(const char *name);
// The end of a source file's path that tables show: the base name, and for Rust, where every crate
// has a lib.rs and many a module a mod.rs, the folder too.
const char *source_short_path(const char *path);

// Whether a glob matches a demangled name: whole, or without its parameter list, return type, ABI
// tags, module, template arguments, constraint and clone suffix. A pattern that equals one of those
// forms matches, whatever characters it holds, so `operator[]` works.
bool name_matches(const char *pattern, const char *name);
// Whether a pattern has no wildcard. The `*` of `f(char*)` is none.
bool pattern_is_exact(const char *pattern);
// As name_matches, and `file:GLOB` matches the source file and `lib:GLOB` the object, each by its
// whole path or any trailing part. `function->file` is needed only for the first.
bool function_matches(const char *pattern, const struct trace_function *function,
                      const char *object_path);
// Whether a pattern is of the `file:` kind.
bool pattern_needs_file(const char *pattern);

// Collects the names nearest to a pattern that matched nothing.
struct near_names {
    const char *pattern;
    const char *names[3]; // best first
    unsigned distances[3];
    size_t count;
};
// `name` must outlive `near`. One too far from the pattern is passed over.
void near_names_offer(struct near_names *near, const char *name);
// "; did you mean a, b or c?", or an empty string. The caller frees it.
char *near_names_hint(const struct near_names *near);
