// Turns a symbol into the name that its author would know. It is cut into a stem, which is
// demangled, and the suffixes that compilers add to copies and parts of a function.
//
// LLVM demangles C++, since only it reads all that clang writes. libiberty demangles Rust, and the
// few C++ symbols that LLVM rejects, such as some of GCC's with an enable_if.
#include <ctype.h>
#include <setjmp.h>
#include <stddef.h>

// Keeps out libiberty.h, whose xrealloc and its kin are not ours. Its demanglers call none of them.
#define LIBIBERTY_H
#include <libiberty/demangle.h>

#include "base/bytes.h"
#include "symbols/itanium.h"
#include "symbols/names.h"

enum {
    // libiberty's stack grows with its input, and its output can grow exponentially.
    LONGEST_SYMBOL = 16 << 10,
    LONGEST_NAME = 256 << 10,
};

// Suffixes that only keep a symbol unique. They change from build to build, so names drop them.
static const char *const renamings[] = {"llvm", "lto_priv", "__uniq", "localalias"};
// Suffixes of a compiler's copy or part of a function. After a mangled name, any suffix is one.
static const char *const clonings[] = {
    "isra",    "constprop", "part",       "cold",         "clone",     "specialized", "argprom",
    "argelim", "_omp_fn",   "_omp_cpyfn", "omp_outlined", "simdclone", "_loopfn",     "resolver",
    "default", "cfi",       "actor",      "resume",       "destroy",   "cleanup",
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

// GCC passes a coroutine's body a pointer to a type named `SYMBOL.Frame`, where SYMBOL is that of
// the coroutine itself. Returns where that name ends in `symbol`, or NULL.
static const char *frame_type_end(const char *symbol)
{
    static const char suffix[] = ".Frame";
    const char *end = NULL;
    for (const char *at = symbol; is_mangled(symbol) && (at = strstr(at, suffix));)
        end = at += strlen(suffix);
    return end;
}

// The length of a symbol without its suffixes and its version.
static size_t stem_size(const char *symbol)
{
    const char *rust_end = legacy_rust_end(symbol);
    if (rust_end)
        return (size_t)(rust_end - symbol);
    const char *last_part = frame_type_end(symbol) ?: symbol;
    size_t size = (size_t)(last_part - symbol) + strcspn(last_part, ".@");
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

static bool libiberty_demangle(const char *stem, struct bytes *name)
{
    struct demangling demangling = {.name = name};
    if (!is_mangled(stem) || strlen(stem) > LONGEST_SYMBOL)
        return false;
    if (setjmp(demangling.too_long))
        return false;
    if (symbol_is_rust(stem) && rust_demangle_callback(stem, 0, take_text, &demangling))
        return true;
    name->size = 0;
    return cplus_demangle_v3_callback(stem, DMGL_PARAMS | DMGL_ANSI | DMGL_NO_RECURSE_LIMIT,
                                      take_text, &demangling);
}

// Narrows the stem of a coroutine's body to the coroutine's own symbol, which is what the source
// names. In a mangled name, the frame's type follows its length in decimal.
static char *coroutine_in(char *stem)
{
    char *end = (char *)frame_type_end(stem);
    for (char *digits = stem, *start; end && digits < end; digits++) {
        if (isdigit((unsigned char)*digits) &&
            strtoul(digits, &start, 10) == (size_t)(end - start)) {
            end[-(ptrdiff_t)strlen(".Frame")] = '\0';
            return start;
        }
    }
    return stem;
}

// Appends the name for the first `size` bytes of a symbol.
static void demangle_stem(const char *symbol, size_t size, struct bytes *name)
{
    SCOPED(free_pointer) char *copy = xasprintf("%.*s", (int)size, symbol);
    bool is_body =
        strncmp(symbol + size, ".actor", 6) == 0 || strncmp(symbol + size, ".destroy", 8) == 0;
    const char *stem = is_body ? coroutine_in(copy) : copy;
    SCOPED(free_pointer) char *text = symbol_is_rust(stem) ? NULL : itanium_demangle(stem);
    if (!text && libiberty_demangle(stem, name))
        return;
    name->size = 0;
    bytes_append(name, text ? text : stem, strlen(text ? text : stem));
}

char *name_demangle(const char *symbol)
{
    static const char clone[] = " [clone ";
    struct bytes name = {0};
    size_t size = stem_size(symbol);
    demangle_stem(symbol, size, &name);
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
