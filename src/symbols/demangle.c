// Turns a symbol into the name that its author would know.
#include <ctype.h>
#include <setjmp.h>
#include <stddef.h>

// Keeps out libiberty.h, whose xrealloc and its kin are not ours. The demanglers call none of them.
#define LIBIBERTY_H
#include <libiberty/demangle.h>

#include "base/bytes.h"
#include "symbols/names.h"

enum {
    // The demangler's stack grows with its input, and its output can grow exponentially.
    LONGEST_SYMBOL = 16 << 10,
    LONGEST_NAME = 256 << 10,
};

// Suffixes that only keep a symbol unique. They change from build to build, so names drop them.
static const char *const renamings[] = {"llvm", "lto_priv", "__uniq", "localalias"};
// Suffixes of a compiler's copy or part of a function. After a mangled name, any suffix is one.
static const char *const clonings[] = {
    "isra",    "constprop", "part",    "cold",       "clone",        "specialized",
    "argprom", "argelim",   "_omp_fn", "_omp_cpyfn", "omp_outlined", "simdclone",
    "_loopfn", "resolver",  "default", "cfi",
};

static bool is_among(const char *word, size_t size, const char *const *words, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (strncmp(words[i], word, size) == 0 && !words[i][size])
            return true;
    return false;
}

// Each takes a suffix that begins with its dot.
static bool is_renaming(const char *suffix)
{
    return isdigit((unsigned char)suffix[1]) ||
           is_among(suffix + 1, strcspn(suffix + 1, ".@"), renamings, COUNT_OF(renamings));
}

static bool is_cloning(const char *suffix)
{
    return is_among(suffix + 1, strcspn(suffix + 1, ".@"), clonings, COUNT_OF(clonings));
}

// A suffix is a word and the numbers that follow it.
static size_t suffix_size(const char *suffix)
{
    size_t size = 1 + strcspn(suffix + 1, ".@");
    while (suffix[size] == '.' && isdigit((unsigned char)suffix[size + 1]))
        size += 1 + strcspn(suffix + size + 1, ".@");
    return size;
}

// Where a symbol in Rust's older mangling ends, or NULL. It may have dots of its own.
static const char *legacy_rust_end(const char *symbol)
{
    static const char hash_start[] = "17h";
    enum { HASH_DIGITS = 16 };
    if (strncmp(symbol, "_ZN", 3) != 0)
        return NULL;
    for (const char *at = symbol; (at = strstr(at, hash_start));) {
        at += strlen(hash_start);
        if (strspn(at, "0123456789abcdef") == HASH_DIGITS && at[HASH_DIGITS] == 'E' &&
            strchr(".@", at[HASH_DIGITS + 1]))
            return at + HASH_DIGITS + 1;
    }
    return NULL;
}

static bool is_mangled(const char *symbol)
{
    return symbol[0] == '_' && (symbol[1] == 'Z' || symbol[1] == 'R');
}

bool symbol_is_rust(const char *symbol)
{
    if (symbol[0] == '_' && symbol[1] == 'R')
        return symbol[2] && strchr("NICMXY", symbol[2]) && strpbrk(symbol, "0123456789");
    return legacy_rust_end(symbol) != NULL;
}

// The length of a symbol without its suffixes and its version.
static size_t stem_size(const char *symbol)
{
    const char *rust_end = legacy_rust_end(symbol);
    if (rust_end)
        return (size_t)(rust_end - symbol);
    size_t size = strcspn(symbol, ".@");
    while (symbol[size] == '.' && !is_mangled(symbol) &&
           !(size && (is_renaming(symbol + size) || is_cloning(symbol + size))))
        size += 1 + strcspn(symbol + size + 1, ".@");
    return size ? size : strlen(symbol);
}

size_t symbol_stable_size(const char *symbol)
{
    size_t size = stem_size(symbol), stable = size;
    for (; symbol[size] == '.'; size += suffix_size(symbol + size))
        if (!is_renaming(symbol + size))
            stable = size + suffix_size(symbol + size);
    return stable;
}

struct demangling {
    struct bytes *name;
    jmp_buf too_long;
};

static void take_text(const char *text, size_t size, void *context)
{
    struct demangling *demangling = context;
    if (demangling->name->size + size > LONGEST_NAME)
        longjmp(demangling->too_long, 1);
    bytes_append(demangling->name, text, size);
}

static bool demangle(const char *stem, struct bytes *name)
{
    struct demangling demangling = {.name = name};
    if (setjmp(demangling.too_long))
        return false;
    if (symbol_is_rust(stem) && rust_demangle_callback(stem, 0, take_text, &demangling))
        return true;
    name->size = 0;
    return cplus_demangle_v3_callback(stem, DMGL_PARAMS | DMGL_ANSI | DMGL_NO_RECURSE_LIMIT,
                                      take_text, &demangling);
}

char *name_demangle(const char *symbol)
{
    static const char clone[] = " [clone ";
    struct bytes name = {0};
    size_t size = stem_size(symbol);
    if (is_mangled(symbol)) {
        SCOPED(free_pointer) char *stem = xstrdup(symbol);
        stem[size] = '\0';
        if (size > LONGEST_SYMBOL || !demangle(stem, &name))
            name.size = 0;
    }
    if (!name.size)
        bytes_append(&name, symbol, size);
    for (const char *suffix = symbol + size; *suffix == '.'; suffix += suffix_size(suffix)) {
        if (is_renaming(suffix))
            continue;
        bytes_append(&name, clone, strlen(clone));
        bytes_append(&name, suffix, suffix_size(suffix));
        bytes_append(&name, "]", 1);
    }
    bytes_append(&name, "", 1);
    return (char *)name.data;
}
