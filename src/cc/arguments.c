#include "cc/arguments.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"

// The compiler reports a response file that includes itself; we only have to stop.
enum { MAX_RESPONSE_FILES = 2000 };

static const char options_with_a_value[] =
    "-A -B -D -F -I -J -L -MF -MJ -MQ -MT -T -Tbss -Tdata -Ttext -U -Xanalyzer -Xassembler -Xclang "
    "-Xlinker -Xopenmp-target -Xpreprocessor -arch -aux-info -cxx-isystem -dumpbase -dumpbase-ext "
    "-dumpdir -e -fdebug-compilation-dir -fxray-instruction-threshold -idirafter -imacros "
    "-imultiarch -imultilib -include -include-pch -iprefix -iquote -isysroot -isystem "
    "-isystem-after -ivfsoverlay -iwithprefix -iwithprefixbefore -iwithsysroot -l -mllvm -o "
    "-resource-dir -rpath -serialize-diagnostics -specs -target -u -working-directory -wrapper -x "
    "-z --config --define-macro --for-linker --include --include-directory --language --output "
    "--param --serialize-diagnostics --specs --sysroot --undefine-macro";

void split_quoted(struct words *words, const char *text)
{
    SCOPED(free_pointer) char *word = xmalloc(strlen(text) + 1);
    for (;;) {
        while (isspace((unsigned char)*text))
            text++;
        if (!*text)
            return;
        size_t length = 0;
        for (char quote = 0; *text && (quote || !isspace((unsigned char)*text)); text++) {
            if (*text == '\\' && text[1])
                word[length++] = *++text;
            else if (*text == quote)
                quote = 0;
            else if (!quote && (*text == '"' || *text == '\''))
                quote = *text;
            else
                word[length++] = *text;
        }
        word[length] = '\0';
        words_add(words, word);
    }
}

// NOLINTNEXTLINE(misc-no-recursion): at most MAX_RESPONSE_FILES deep
static void expand(struct words *words, char *const *arguments, size_t count, unsigned *files)
{
    for (size_t i = 0; i < count; i++) {
        bool opens = arguments[i][0] == '@' && *files < MAX_RESPONSE_FILES;
        char *text = opens ? slurp_regular_file(arguments[i] + 1) : NULL;
        if (!text) {
            words_add(words, arguments[i]);
            continue;
        }
        SCOPED(vector_free_each) struct words inner = {0};
        split_quoted(&inner, skip_bom(text));
        free(text);
        ++*files;
        expand(words, inner.items, inner.count, files);
    }
}

static bool is_xray_option(const char *word)
{
    return after_prefix(word, "-fxray-") || after_prefix(word, "-fno-xray-") ||
           after_prefix(word, "-fnoxray-");
}

// What has been seen so far, beyond what the request keeps.
struct scan {
    struct request *request;
    const char *language; // of -x; NULL to go by suffix
    bool links_something;
    bool names_libc;
};

static void stop_at(struct scan *scan, enum product product)
{
    scan->request->product = MIN(scan->request->product, product);
}

static void scan_linker_input(struct scan *scan, const char *word)
{
    scan->links_something = true;
    if (strstr(word, "libfluoro.a") || (strstr(word, "/fluoro/") && strstr(word, "/object.o")))
        scan->request->names_runtime = true;
    const char *name = strrchr(word, '/');
    if (listed(name ? name + 1 : word, "libc.a libc.so libc.so.6"))
        scan->names_libc = true;
}

static void scan_linker_option(struct scan *scan, const char *option)
{
    scan_linker_input(scan, option);
    if (listed(option, "-r -i -Ur --relocatable"))
        stop_at(scan, PRODUCT_RELOCATABLE);
    else if (listed(option, "-shared --shared -Bshareable"))
        stop_at(scan, PRODUCT_LIBRARY);
    else if (strstr(option, "-exclude-libs"))
        scan->request->hides_archives = true;
    else if (strcmp(option, "-lc") == 0)
        scan->names_libc = true;
}

static void scan_input(struct scan *scan, const char *path)
{
    words_add(&scan->request->inputs, path);
    const char *suffix = strrchr(path, '.');
    bool header = scan->language
                      ? has_suffix(scan->language, "-header")
                      : suffix && listed(suffix, ".h .hh .H .hp .hxx .hpp .HPP .h++ .tcc");
    scan->request->has_module_interface |=
        scan->language ? strcmp(scan->language, "c++-module") == 0
                       : suffix && listed(suffix, ".cppm .ccm .cxxm .c++m .iim");
    scan->request->has_precompiled_module |=
        scan->language ? strcmp(scan->language, "pcm") == 0 : has_suffix(path, ".pcm");
    if (!header)
        scan_linker_input(scan, path);
}

// `value` was the next word, or was joined to a one-letter option.
static void scan_pair(struct scan *scan, const char *option, const char *value)
{
    struct request *request = scan->request;
    if (listed(option, "-o --output")) {
        free(request->output);
        request->output = xstrdup(value);
    } else if (listed(option, "-x --language")) {
        scan->language = strcmp(value, "none") == 0 ? NULL : value;
    } else if (listed(option, "-Xlinker --for-linker")) {
        scan_linker_option(scan, value);
    } else if (strcmp(option, "-l") == 0) {
        scan->links_something = true;
        scan->names_libc |= strcmp(value, "c") == 0;
    } else if (strcmp(option, "-target") == 0) {
        WORDS_ADD(&request->target, option, value);
    }
}

static void scan_flag(struct scan *scan, const char *flag)
{
    struct request *request = scan->request;
    const char *rest;
    if (listed(flag, "-E -M -MM -fsyntax-only --preprocess --precompile --analyze -emit-ast")) {
        stop_at(scan, PRODUCT_TEXT);
    } else if (listed(flag, "-S --assemble")) {
        stop_at(scan, PRODUCT_ASSEMBLY);
    } else if (listed(flag, "-c --compile --emit-static-lib")) {
        stop_at(scan, PRODUCT_OBJECT);
    } else if (strcmp(flag, "-r") == 0) {
        stop_at(scan, PRODUCT_RELOCATABLE);
    } else if (listed(flag, "-shared --shared")) {
        stop_at(scan, PRODUCT_LIBRARY);
    } else if (listed(flag, "-static --static -static-pie --static-pie")) {
        request->is_static = true;
    } else if (listed(flag, "-nostdlib -nodefaultlibs -nolibc")) {
        request->lacks_libc = true;
    } else if (listed(flag, "-p -pg")) {
        request->wants_gprof = true;
    } else if (strcmp(flag, "-###") == 0) {
        request->dry_run = true;
    } else if (listed(flag, "-m16 -m32 -mx32 -m64") || after_prefix(flag, "--target=") ||
               after_prefix(flag, "-mabi=") || after_prefix(flag, "--config=")) {
        words_add(&request->target, flag);
    } else if ((rest = after_prefix(flag, "-Wl,"))) {
        SCOPED(free_pointer) char *copy = xstrdup(rest);
        for (char *next = copy; next;)
            scan_linker_option(scan, strsep(&next, ","));
    } else if ((rest = after_prefix(flag, "--output="))) {
        scan_pair(scan, "-o", rest);
    } else if (strchr("olx", flag[1])) {
        scan_pair(scan, (char[]){'-', flag[1], '\0'}, flag + 2);
    }
}

static void scan_words(struct request *request, const struct words *words)
{
    struct scan scan = {.request = request};
    request->product = PRODUCT_EXECUTABLE;
    bool only_inputs = false;
    for (size_t i = 0; i < words->count; i++) {
        const char *word = words->items[i];
        size_t first = i;
        if (only_inputs || word[0] != '-' || !word[1])
            scan_input(&scan, word);
        else if (strcmp(word, "--") == 0)
            only_inputs = true;
        else if (listed(word, options_with_a_value) && i + 1 < words->count)
            scan_pair(&scan, word, words->items[++i]);
        else
            scan_flag(&scan, word);

        if (only_inputs || !is_xray_option(word)) {
            words_add_all(&request->others, words->items + first, i - first + 1);
        } else {
            SCOPED(free_pointer)
            char *joined = i > first ? xasprintf("%s=%s", word, words->items[i]) : xstrdup(word);
            words_add(&request->xray, joined);
        }
    }
    request->lacks_libc &= !scan.names_libc;
    if (!scan.links_something)
        stop_at(&scan, request->inputs.count ? PRODUCT_TEXT : PRODUCT_NOTHING);
}

void request_parse(struct request *request, char *const *arguments, size_t count)
{
    SCOPED(vector_free_each) struct words words = {0};
    unsigned files = 0;
    expand(&words, arguments, count, &files);
    scan_words(request, &words);

    // A response file exists to keep a long line short, so it is opened only when it must be.
    size_t direct = 0;
    for (size_t i = 0; i < count; i++)
        direct += is_xray_option(arguments[i]);
    if (files == 0 || direct != request->xray.count)
        return;
    vector_free_each(&request->others);
    for (size_t i = 0; i < count; i++) {
        if (!is_xray_option(arguments[i]))
            words_add(&request->others, arguments[i]);
        else if (listed(arguments[i], options_with_a_value))
            i++;
    }
}

void request_free(struct request *request)
{
    free(request->output);
    vector_free_each(&request->inputs);
    vector_free_each(&request->target);
    vector_free_each(&request->xray);
    vector_free_each(&request->others);
}
