// Tries each compiler by doing the main job with it: build a small program with optimisation,
// record it, and see that every call is there.
#include <ftw.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "analysis/profile/profile.h"
#include "base/memory.h"
#include "base/paths.h"
#include "cc/system.h"
#include "cli/doctor/checkup.h"

// Distributions name releases gcc-12 and clang-19. Of these only the newest is tried.
enum { NEWEST_RELEASE = 40 };

#define CALLS 3
#define TEXT_OF(number) #number
#define C_SOURCE(calls)                                                             \
    "volatile int turns;\n"                                                         \
    "__attribute__((noinline)) void checkup_probe(void) { while (++turns % 4); }\n" \
    "int main(void) { for (int i = 0; i < " TEXT_OF(calls) "; i++) checkup_probe(); }\n"
#define RUST_SOURCE(calls)                                               \
    "#[inline(never)] fn checkup_probe() { std::hint::black_box(0); }\n" \
    "fn main() { for _ in 0.." TEXT_OF(calls) " { checkup_probe() } }\n"

static const struct language {
    const char *compiler, *suffix, *source;
    bool numbered;
} languages[] = {
    {"gcc", "c", C_SOURCE(CALLS), true},
    {"clang", "c", C_SOURCE(CALLS), true},
    {"rustc", "rs", RUST_SOURCE(CALLS), false},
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
static bool succeeds(char *const *argv, struct error *err)
{
    SCOPED(free_pointer) char *output = NULL;
    int status = run_command(argv, &output, ERRORS_WITH_OUTPUT);
    if (status < 0)
        return error_errno(err, "cannot run fluoro %s", argv[1]);
    if (status == 0)
        return true;
    const char *line = after_prefix(output, "fluoro: ");
    line = line ? line : output;
    return error_set(err, ERR_IO, "fluoro %s failed: %.*s", argv[1], (int)strcspn(line, "\n"),
                     line);
}

static bool has_all_calls(const char *path, struct error *err)
{
    SCOPED(trace_close) struct trace *trace = trace_open(path, err);
    SCOPED(profile_free)
    struct profile *profile =
        trace ? profile_build(trace, &(struct profile_options){.measured = true}, err) : NULL;
    if (!profile)
        return false;
    uint64_t calls = 0;
    for (size_t i = 0; i < profile->function_count; i++)
        if (strstr(trace->functions[profile->functions[i].function].name, "checkup_probe"))
            calls += profile->functions[i].calls;
    for (size_t i = 0; calls != CALLS && i < trace->warning_count; i++)
        if (trace->omissions[i].what)
            return error_set(err, ERR_DATA, "a test program's recording is %s", trace->warnings[i]);
    return calls == CALLS ||
           error_set(err, ERR_DATA, "a test program made %d calls, and %" PRIu64 " were recorded",
                     CALLS, calls);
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
    if (!succeeds((char *[]){self, "cc", compiler, "-O", "-g", source, "-o", program, NULL}, err))
        return "install a current release with its linker and C library (Debian: libc6-dev)";
    char *record[] = {self, "record", "--quiet", "--sample-rate", "off", "-o", data, program, NULL};
    if (!succeeds(record, err))
        return "fix any problem below, and set TMPDIR to a folder whose programs may run";
    return has_all_calls(data, err) ? NULL : "fix any problem below, or use another compiler";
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
    // After those on PATH comes the C compiler that builds would use.
    const char *chosen = getenv("CC");
    bool has_chosen = chosen && *chosen && !strchr(chosen, ' ');
    for (size_t i = 0; i < COUNT_OF(languages) + has_chosen; i++) {
        const struct language *language = &languages[i < COUNT_OF(languages) ? i : 0];
        SCOPED(free_pointer)
        char *compiler = i < COUNT_OF(languages) ? find_compiler(language) : xstrdup(chosen);
        has_chosen =
            has_chosen && !(i < COUNT_OF(languages) && compiler && strcmp(compiler, chosen) == 0);
        if (!compiler)
            continue;
        struct error err = {0};
        const char *fix = try_compiler(language, compiler, folder, &err);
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
