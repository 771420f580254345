// Tries each compiler by doing the main job with it: build a small program, record it, and look for
// its function in the report.
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "base/paths.h"
#include "cc/system.h"
#include "cli/doctor/checkup.h"

// Distributions name releases gcc-12 and clang-19. Of these only the newest is tried.
enum { NEWEST_RELEASE = 40 };

static const struct language {
    const char *compiler, *suffix, *source;
    bool numbered;
} languages[] = {
    {"gcc", "c", "void checkup_probe(void) {}\nint main(void) { checkup_probe(); }\n", true},
    {"clang", "c", "void checkup_probe(void) {}\nint main(void) { checkup_probe(); }\n", true},
    {"rustc", "rs", "fn checkup_probe() {}\nfn main() { checkup_probe() }\n", false},
};

// The compiler's name on PATH, or NULL.
static char *find_compiler(const struct language *language)
{
    char *name = xstrdup(language->compiler);
    for (int release = language->numbered ? NEWEST_RELEASE : 0;; release--) {
        SCOPED(free_pointer) char *path = command_path(name);
        if (path)
            return name;
        free(name);
        if (release == 0)
            return NULL;
        name = xasprintf("%s-%d", language->compiler, release);
    }
}

// Runs one of our own commands. On failure, `err` holds the first line that it printed.
static bool succeeds(char *const *argv, const char *expected, struct error *err)
{
    SCOPED(free_pointer) char *output = NULL;
    int status = run_command(argv, &output, ERRORS_WITH_OUTPUT);
    if (status < 0)
        return error_errno(err, "cannot run fluoro %s", argv[1]);
    if (status == 0 && strstr(output, expected))
        return true;
    if (status == 0)
        return error_set(err, ERR_DATA, "the recording of a test program lacks its calls");
    const char *line = after_prefix(output, "fluoro: ");
    line = line ? line : output;
    return error_set(err, ERR_IO, "fluoro %s failed: %.*s", argv[1], (int)strcspn(line, "\n"),
                     line);
}

// Returns the fix for what went wrong, or NULL.
static const char *try_compiler(const struct language *language, char *compiler, const char *folder,
                                struct error *err)
{
    SCOPED(free_pointer) char *source = xasprintf("%s/probe.%s", folder, language->suffix);
    SCOPED(free_pointer) char *program = xasprintf("%s/probe", folder);
    SCOPED(free_pointer) char *data = xasprintf("%s/probe.data", folder);
    FILE *file = fopen(source, "we");
    if (file)
        fputs(language->source, file);
    if (!file || fclose(file) != 0) {
        error_errno(err, "cannot write %s", source);
        return "set TMPDIR to a folder with free space";
    }
    char *self = "/proc/self/exe";
    if (!succeeds((char *[]){self, "cc", compiler, source, "-o", program, NULL}, "", err))
        return "install a current release with its linker and C library (Debian: libc6-dev)";
    if (!succeeds((char *[]){self, "record", "--quiet", "-o", data, program, NULL}, "", err) ||
        !succeeds((char *[]){self, "report", "--format", "json", data, NULL}, "checkup_probe", err))
        return "fix any problem below, and set TMPDIR to a folder whose programs may run";
    return NULL;
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *place)
{
    (void)status, (void)type, (void)place;
    return remove(path);
}

void check_compilers(struct checkup *checkup)
{
    const char *parent = getenv("TMPDIR");
    SCOPED(free_pointer)
    char *folder = xasprintf("%s/fluoro-doctor-XXXXXX", parent && *parent ? parent : "/tmp");
    if (!mkdtemp(folder)) {
        checkup_report(checkup, FINDING_PROBLEM, "compilers", "set TMPDIR to a writable folder",
                       "cannot make a temporary folder to try them in: %m");
        return;
    }
    unsigned found = 0, working = 0;
    for (size_t i = 0; i < COUNT_OF(languages); i++) {
        SCOPED(free_pointer) char *compiler = find_compiler(&languages[i]);
        if (!compiler)
            continue;
        struct error err = {0};
        const char *fix = try_compiler(&languages[i], compiler, folder, &err);
        checkup_report(checkup, fix ? FINDING_LIMIT : FINDING_OK, compiler, fix, "%s",
                       fix ? err.message : "a test program builds and records");
        found++;
        working += !fix;
    }
    nftw(folder, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
    if (!found)
        checkup_report(checkup, FINDING_LIMIT, "compilers", "install gcc or clang",
                       "none is on PATH, so only programs built elsewhere can be recorded");
    else if (!working)
        checkup_report(checkup, FINDING_PROBLEM, "compilers", "apply one of the fixes above",
                       "none makes a program that can be recorded");
}
