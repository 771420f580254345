#include "cc/rust.h"

#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "cc/toolchain.h"

// 1.69 brought -Z instrument-xray.
enum { OLDEST_MINOR = 69 };

struct crate {
    enum product product;
    const char *target; // NULL for the host
    bool untouched;
    bool is_static;
    bool chooses_sleds;
};

bool rust_is_compiler(const char *name)
{
    return strcmp(name, "rustc") == 0 || after_prefix(name, "rustc-");
}

// An argument file holds one argument a line.
static void expand(struct words *words, char *const *arguments, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        SCOPED(free_pointer)
        char *text = arguments[i][0] == '@' ? slurp_regular_file(arguments[i] + 1) : NULL;
        if (!text)
            words_add(words, arguments[i]);
        for (char *rest = text; rest && *rest;)
            words_add(words, strsep(&rest, "\n"));
    }
}

// The value of `--name VALUE` or `--name=VALUE` at `word`, or NULL.
static const char *value_of(char *const *word, const char *name)
{
    const char *rest = after_prefix(word[0], name);
    if (rest && !*rest)
        return word[1];
    return rest && *rest == '=' ? rest + 1 : NULL;
}

static struct crate read_crate(const struct words *words)
{
    struct crate crate = {.untouched = words->count == 0};
    bool typed = false, executable = false, library = false;
    for (char **word = words->items; word && *word; word++) {
        const char *value;
        if ((value = value_of(word, "--crate-type"))) {
            typed = true;
            executable |= strstr(value, "bin") != NULL;
            library |= strstr(value, "dylib") != NULL;
            crate.untouched |= strstr(value, "proc-macro") != NULL;
        } else if ((value = value_of(word, "--crate-name"))) {
            crate.untouched |= after_prefix(value, "build_script_") != NULL;
        } else if ((value = value_of(word, "--print"))) {
            crate.untouched |= !listed(value, "link-args native-static-libs");
        } else if ((value = value_of(word, "--target"))) {
            crate.target = value;
        }
        executable |= strcmp(*word, "--test") == 0;
        crate.untouched |= listed(*word, "-V -vV --version -h --help --explain");
        crate.is_static |= strstr(*word, "+crt-static") != NULL;
        crate.chooses_sleds |= strstr(*word, "instrument-xray") != NULL;
    }
    crate.product = library                ? PRODUCT_LIBRARY
                    : executable || !typed ? PRODUCT_EXECUTABLE
                                           : PRODUCT_OBJECT;
    return crate;
}

// The value of a line `key: value` in the output of rustc -vV; empty if there is none.
static char *field(const char *version, const char *key)
{
    const char *found = strstr(version, key);
    char *value = xstrdup(found ? found + strlen(key) : "");
    value[strcspn(value, "\n")] = '\0';
    return value;
}

bool rust_plan(struct words *line, const char *compiler, char *const *arguments, size_t count,
               struct error *err)
{
    SCOPED(vector_free_each) struct words words = {0};
    expand(&words, arguments, count);
    struct crate crate = read_crate(&words);
    if (crate.untouched)
        return true;

    SCOPED(free_pointer) char *version = NULL;
    if (run_command((char *[]){(char *)compiler, "-vV", NULL}, &version, ERRORS_DROPPED) < 0)
        return error_errno(err, "cannot run %s", compiler);
    SCOPED(free_pointer) char *release = field(version, "\nrelease: 1.");
    SCOPED(free_pointer) char *host = field(version, "\nhost: ");
    if (strtol(release, NULL, 10) < OLDEST_MINOR)
        return error_set(err, ERR_USAGE, "cannot instrument with %s; use rustc 1.%d or later",
                         compiler, OLDEST_MINOR);
    const char *target = crate.target ? crate.target : host;
    if (!listed(target, "x86_64-unknown-linux-gnu aarch64-unknown-linux-gnu"))
        return error_set(err, ERR_USAGE,
                         "cannot instrument for %s; use the target x86_64-unknown-linux-gnu or "
                         "aarch64-unknown-linux-gnu",
                         target);

    // A stable compiler must go on refusing unstable language features: crates probe for them.
    if (!strstr(release, "nightly") && !strstr(release, "dev") && !getenv("RUSTC_BOOTSTRAP"))
        words_add(line, "-Zallow-features=");
    setenv("RUSTC_BOOTSTRAP", "1", true);
    if (!crate.chooses_sleds)
        words_add(line, "-Zinstrument-xray=instruction-threshold=1");

    struct request link = {.product = crate.product, .is_static = crate.is_static};
    SCOPED(vector_free_each) struct words linker = {0};
    if (!runtime_link_arguments(&linker, target[0] == 'x' ? "x86_64" : "aarch64", &link, err))
        return false;
    for (size_t i = 0; i < linker.count; i++) {
        SCOPED(free_pointer) char *option = xasprintf("-Zpre-link-arg=%s", linker.items[i]);
        WORDS_ADD(line, "-Zpre-link-arg=-Xlinker", option);
    }
    return true;
}
