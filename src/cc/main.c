// The assembler shim. GCC finds it as `as` through -B; it turns profiling hooks into sleds and then
// becomes the real assembler. It needs libc alone, so it also builds without the fluoro command.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/memory.h"
#include "cc/arguments.h"
#include "cc/listing.h"
#include "cc/sleds.h"

// The assembler under a -B prefix or a folder of COMPILER_PATH, unless it is a shim like this one.
static char *assembler_in(const char *folder)
{
    char *path = xasprintf("%s%sas", folder, has_suffix(folder, "/") ? "" : "/");
    if (*folder && !has_suffix(path, "/fluoro/gcc/as") && access(path, X_OK) == 0)
        return path;
    free(path);
    return NULL;
}

// The assembler that GCC would have run without our -B.
static char *real_assembler(void)
{
    const char *options = getenv("COLLECT_GCC_OPTIONS"), *folders = getenv("COMPILER_PATH");
    SCOPED(vector_free_each) struct words words = {0};
    split_quoted(&words, options ? options : "");
    char *found = NULL;
    for (size_t i = 0; i + 1 < words.count && !found; i++) {
        if (strcmp(words.items[i], "-B") == 0)
            found = assembler_in(words.items[i + 1]);
    }
    SCOPED(free_pointer) char *copy = xstrdup(folders ? folders : "");
    for (char *rest = copy; rest && !found;)
        found = assembler_in(strsep(&rest, ":"));
    if (found)
        return found;

    unsetenv("COMPILER_PATH");
    char *query[] = {getenv("COLLECT_GCC"), "-print-prog-name=as", NULL};
    if (query[0] && run_command(query, &found, ERRORS_DROPPED) == 0) {
        found[strcspn(found, "\n")] = '\0';
        return found;
    }
    free(found);
    return xstrdup("as");
}

// Makes the text, with sleds in place of any hooks, our standard input.
static bool feed(char *text, size_t size, bool has_hooks, const struct policy *policy,
                 struct error *err)
{
    SCOPED(close_fd) int fd = memfd_create("assembly", 0);
    FILE *out = fd < 0 ? NULL : fdopen(dup(fd), "w");
    if (!out)
        return error_errno(err, "cannot make a file in memory");
    bool placed = !has_hooks || sleds_rewrite(text, policy, getenv(SHIM_SOURCES), out, err);
    if (!has_hooks)
        fwrite(text, 1, size, out);
    bool failed = ferror(out);
    if (fclose(out) != 0 || failed || lseek(fd, 0, SEEK_SET) != 0 || dup2(fd, STDIN_FILENO) < 0)
        return error_errno(err, "cannot pass the assembly on");
    return placed;
}

// GCC ends the line with `-o OBJECT`, and then the input unless that comes through a pipe.
static bool rewrite_input(struct words *command, const struct policy *policy, struct error *err)
{
    char **end = command->items + command->count;
    bool piped = command->count > 2 && strcmp(end[-2], "-o") == 0;
    if (!piped && (command->count <= 3 || strcmp(end[-3], "-o") != 0))
        return true;
    bool from_file = !piped && strcmp(end[-1], "-") != 0;
    size_t size;
    SCOPED(free_pointer)
    char *text = from_file ? slurp_file(end[-1], &size) : slurp_fd(STDIN_FILENO, &size);
    if (!text)
        return error_errno(err, "cannot read %s", from_file ? end[-1] : "the assembly");
    bool has_hooks = strlen(text) == size && listing_mentions_hooks(text);
    if (from_file && !has_hooks)
        return true;
    if (from_file) {
        free(end[-1]);
        end[-1] = NULL;
        command->count--;
    }
    return feed(text, size, has_hooks, policy, err);
}

static bool assemble(int argc, char **argv, struct error *err)
{
    SCOPED(policy_free) struct policy policy = {0};
    SCOPED(vector_free_each) struct words command = {0};
    SCOPED(free_pointer) char *assembler = real_assembler();
    words_add(&command, assembler);
    for (int i = 1; i < argc; i++) {
        const char *option = after_prefix(argv[i], SHIM_OPTION);
        if (!option)
            words_add(&command, argv[i]);
        else if (!policy_add_option(&policy, option, err))
            return false;
    }
    if (!rewrite_input(&command, &policy, err))
        return false;
    execvp(assembler, command.items);
    return error_errno(err, "cannot run the assembler %s (from binutils)", assembler);
}

int main(int argc, char **argv)
{
    struct error err = {0};
    assemble(argc, argv, &err);
    fprintf(stderr, "fluoro: %s\n", err.message);
    return 1;
}
