#include "cc/wrapper.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <xxhash.h>

#include "base/memory.h"
#include "base/output.h"
#include "base/paths.h"
#include "base/text.h"
#include "cc/listing.h"
#include "cc/rust.h"
#include "cc/sleds.h"
#include "cc/toolchain.h"

// The release that renamed -fnoxray-link-deps, and the first to compile a module in one step.
enum { CLANG_RENAMED_LINK_DEPS = 17, CLANG_ONE_STEP_MODULES = 22 };

// Our arguments go around the user's: defaults before them, and what must hold after them.
struct plan {
    struct request request;
    struct toolchain toolchain;
    struct policy policy; // only where the compiler does not apply the -fxray options itself
    struct words before, after;
};

static void plan_free(struct plan *plan)
{
    request_free(&plan->request);
    policy_free(&plan->policy);
    vector_free_each(&plan->before);
    vector_free_each(&plan->after);
}

// An installation keeps a copy of the headers in a folder of their own: naming PREFIX/include would
// expose other packages' headers, or reorder the system's.
static bool plan_headers(struct plan *plan, struct error *err)
{
    SCOPED(free_pointer) char *folder = support_path("lib/fluoro/include", IGNORE_ERROR);
    if (!folder && !(folder = support_path("include", err)))
        return false;
    WORDS_ADD(&plan->after, "-D__FLUORO__=1", "-isystem", folder);
    return true;
}

static bool plan_link(struct plan *plan, struct error *err)
{
    const struct request *request = &plan->request;
    // The runtime needs libc. The object that registers a library does not.
    if (request->names_runtime || (request->product == PRODUCT_EXECUTABLE && request->lacks_libc))
        return true;
    SCOPED(vector_free_each) struct words linker = {0};
    if (!runtime_link_arguments(&linker, plan->toolchain.machine, request, err))
        return false;
    for (size_t i = 0; i < linker.count; i++)
        WORDS_ADD(&plan->before, "-Xlinker", linker.items[i]);
    return true;
}

// The path of a file in the user's cache that holds `text`, and is named by it.
static char *cached_copy(const char *text, struct error *err)
{
    const char *cache = getenv("XDG_CACHE_HOME") ?: "", *home = getenv("HOME") ?: "";
    char *path = xasprintf("%s%s/fluoro/lists/%016" PRIx64, *cache ? cache : home,
                           *cache ? "" : "/.cache", (uint64_t)XXH3_64bits(text, strlen(text)));
    if (access(path, R_OK) == 0)
        return path;
    for (char *slash = path; (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        mkdir(path, 0700);
    }
    SCOPED(output_discard) struct output out = {0};
    if (output_open(&out, path, NULL, 0, err) && (fputs(text, out.file), output_commit(&out, err)))
        return path;
    free(path);
    return NULL;
}

// Clang reads a byte-order mark as part of a list's first rule, so it is given a copy without one.
// The copy is named by its text, and is kept, since clang lists it among an object's dependencies.
static bool plan_clang_option(struct plan *plan, const char *option, struct error *err)
{
    const char *path = policy_list_path(option);
    SCOPED(free_pointer) char *text = path ? slurp_regular_file(path) : NULL;
    if (!text || skip_bom(text) == text) {
        words_add(&plan->before, option);
        return true;
    }
    SCOPED(free_pointer) char *copy = cached_copy(skip_bom(text), err);
    if (!copy)
        return false;
    SCOPED(free_pointer) char *renamed = xasprintf("%.*s%s", (int)(path - option), option, copy);
    SCOPED(free_pointer) char *dependency = xasprintf("-fdepfile-entry=%s", path);
    WORDS_ADD(&plan->before, renamed, "-Xclang", dependency);
    return true;
}

static void add_function_attribute(struct plan *plan, const char *attribute)
{
    WORDS_ADD(&plan->before, "-Xclang", "-default-function-attr", "-Xclang", attribute);
}

// Clang forgets every -fxray option when it generates code from a precompiled module, which before
// release 22 it does for any module interface. So we set the attributes that they stand for.
static bool plan_clang_module(struct plan *plan, struct error *err)
{
    const struct policy *policy = &plan->policy;
    for (size_t i = 0; i < plan->request.xray.count; i++)
        if (!policy_add_option(&plan->policy, plan->request.xray.items[i], err))
            return false;
    if (policy->disabled ||
        (policy->has_bundle && !policy->bundle_entries && !policy->bundle_exits))
        return true;
    if (policy->rules.count || policy->groups > 1)
        return error_set(err, ERR_USAGE,
                         "cannot place sleds by a list or a group in a precompiled module, where "
                         "clang ignores them; leave the option out for this file, and choose with "
                         "`fluoro record --only`");
    SCOPED(free_pointer)
    char *threshold = xasprintf("xray-instruction-threshold=%lu", MAX(policy->threshold, 1UL));
    add_function_attribute(plan, threshold);
    if (policy->ignore_loops)
        add_function_attribute(plan, "xray-ignore-loops");
    if (policy->has_bundle && policy->bundle_entries != policy->bundle_exits)
        add_function_attribute(plan, policy->bundle_exits ? "xray-skip-entry" : "xray-skip-exit");
    return true;
}

static bool plan_clang(struct plan *plan, struct error *err)
{
    const struct request *request = &plan->request;
    // Not every step uses every option, and -Werror would make that fatal.
    WORDS_ADD(&plan->before, "--start-no-unused-arguments", "-fxray-instrument",
              "-fxray-instruction-threshold=1");
    for (size_t i = 0; i < request->xray.count; i++)
        if (!plan_clang_option(plan, request->xray.items[i], err))
            return false;
    bool precompiles =
        request->has_module_interface && plan->toolchain.major < CLANG_ONE_STEP_MODULES;
    if (request->product > PRODUCT_TEXT && (request->has_precompiled_module || precompiles) &&
        !plan_clang_module(plan, err))
        return false;
    WORDS_ADD(&plan->before,
              plan->toolchain.major < CLANG_RENAMED_LINK_DEPS ? "-fnoxray-link-deps"
                                                              : "-fno-xray-link-deps",
              "--end-no-unused-arguments");
    words_add(&plan->after, "--start-no-unused-arguments");
    if (!plan_headers(plan, err))
        return false;
    words_add(&plan->after, "--end-no-unused-arguments");
    return true;
}

static bool tell_shim(struct plan *plan, const char *option, struct error *err)
{
    SCOPED(free_pointer) char *wrapped = xasprintf(SHIM_OPTION "%s", option);
    WORDS_ADD(&plan->after, "-Xassembler", wrapped);
    return policy_add_option(&plan->policy, option, err);
}

static void export_sources(const struct words *inputs)
{
    SCOPED(free_pointer) char *list = xstrdup("");
    for (size_t i = 0; i < inputs->count; i++) {
        const char *suffix = strrchr(inputs->items[i], '.');
        if (!suffix || !listed(suffix, ".o .a .so .lo"))
            string_append(&list, "%s\n", inputs->items[i]);
    }
    setenv(SHIM_SOURCES, list, true);
}

// A GCC that was configured --with-as runs that assembler, whatever -B says.
static bool check_shim_is_used(const char *compiler, const char *folder, struct error *err)
{
    SCOPED(free_pointer) char *assembler = NULL;
    char *query[] = {(char *)compiler, "-B", (char *)folder, "-print-prog-name=as", NULL};
    if (run_command(query, &assembler, ERRORS_DROPPED) != 0 || strstr(assembler, "/fluoro/gcc/as"))
        return true;
    return error_set(err, ERR_USAGE,
                     "cannot place sleds with %s: it runs the assembler %.*s in place of the one "
                     "that -B names; use a GCC that was configured without --with-as, or clang",
                     compiler, (int)strcspn(assembler, "\n"), assembler);
}

static bool plan_gcc(struct plan *plan, const char *compiler, struct error *err)
{
    const struct request *request = &plan->request;
    SCOPED(free_pointer) char *shim = support_path("lib/fluoro/gcc/as", err);
    if (!shim)
        return false;
    shim[strlen(shim) - strlen("as")] = '\0';
    if (request->product >= PRODUCT_OBJECT && !check_shim_is_used(compiler, shim, err))
        return false;
    WORDS_ADD(&plan->before, "-B", shim);
    // -fprofile is -pg without gprof's start files. A link needs these too, in case of LTO.
    WORDS_ADD(&plan->after, "-fprofile", "-mfentry", "-minstrument-return=call");
    // A hook that is a no-op has no name by which to ask for its function's argument.
    if (!request->wants_gprof)
        words_add(&plan->after, "-mno-nop-mcount");

    for (size_t i = 0; i < request->xray.count; i++) {
        if (!tell_shim(plan, request->xray.items[i], err))
            return false;
    }
    if (request->wants_gprof && !tell_shim(plan, "-pg", err))
        return false;
    if (plan->policy.rules.count) {
        // A compiler cache must see a different command when a list's text changes.
        SCOPED(free_pointer) char *digest = xasprintf("digest=%08x", plan->policy.digest);
        export_sources(&request->inputs);
        if (!tell_shim(plan, digest, err))
            return false;
    }
    return plan_headers(plan, err);
}

static bool rewrite_file(const char *path, const struct policy *policy, struct error *err)
{
    SCOPED(free_pointer) char *text = slurp_regular_file(path);
    if (!text || !listing_mentions_hooks(text))
        return true;
    FILE *out = fopen(path, "we");
    if (!out)
        return error_errno(err, "cannot write %s", path);
    bool placed = sleds_rewrite(text, policy, getenv(SHIM_SOURCES), out, err);
    bool failed = ferror(out);
    bool written = (fclose(out) == 0 && !failed) || error_errno(err, "cannot write %s", path);
    if (!placed)
        unlink(path); // make would take the half that was written for a result
    return placed && written;
}

// With -S no assembler runs, so the shim's work is done here. Any assembler then takes the result.
static int compile_to_assembly(const struct plan *plan, char **command, struct error *err)
{
    const struct request *request = &plan->request;
    bool to_stdout =
        request->output && listed(request->output, "- /dev/stdout /dev/fd/1 /proc/self/fd/1");
    SCOPED(free_pointer) char *text = NULL;
    int status = run_command(command, to_stdout ? &text : NULL, ERRORS_SHOWN);
    if (status < 0)
        return error_errno(err, "cannot run %s", command[0]);
    if (to_stdout) {
        if (sleds_rewrite(text, &plan->policy, getenv(SHIM_SOURCES), stdout, err) &&
            fflush(stdout) != 0)
            error_errno(err, "cannot write the assembly");
    } else if (status == 0 && request->output) {
        rewrite_file(request->output, &plan->policy, err);
    } else if (status == 0) {
        for (size_t i = 0; i < request->inputs.count && !err->kind; i++) {
            const char *name = path_base(request->inputs.items[i]), *dot = strrchr(name, '.');
            SCOPED(free_pointer)
            char *path =
                xasprintf("%.*s.s", (int)(dot ? (size_t)(dot - name) : strlen(name)), name);
            if (strcmp(path, name) != 0)
                rewrite_file(path, &plan->policy, err);
        }
    }
    return status;
}

static int become(char **command, struct error *err)
{
    execvp(command[0], command);
    return error_errno(err, "cannot run %s", command[0]);
}

// `head` counts the launchers and the compiler.
static int run_rustc(char **command, size_t head, size_t count, struct error *err)
{
    SCOPED(vector_free_each) struct words line = {0};
    words_add_all(&line, command, count);
    if (!rust_plan(&line, command[head - 1], command + head, count - head, err))
        return 0;
    return become(line.items, err);
}

static bool make_plan(struct plan *plan, const char *compiler, struct error *err)
{
    if (plan->request.product == PRODUCT_NOTHING)
        return true;
    if (!toolchain_identify(&plan->toolchain, compiler, &plan->request.target, err))
        return false;
    bool gcc = plan->toolchain.family == FAMILY_GCC;
    return (gcc ? plan_gcc(plan, compiler, err) : plan_clang(plan, err)) && plan_link(plan, err);
}

static int run_c_compiler(char **command, size_t head, size_t count, struct error *err)
{
    SCOPED(plan_free) struct plan plan = {0};
    request_parse(&plan.request, command + head, count - head);
    if (!make_plan(&plan, command[head - 1], err))
        return 0;

    const struct words *others = &plan.request.others;
    size_t options = 0; // after `--` all is input
    while (options < others->count && strcmp(others->items[options], "--") != 0)
        options++;
    SCOPED(vector_free_each) struct words line = {0};
    words_add_all(&line, command, head);
    words_add_all(&line, plan.before.items, plan.before.count);
    words_add_all(&line, others->items, options);
    words_add_all(&line, plan.after.items, plan.after.count);
    if (options < others->count)
        words_add_all(&line, others->items + options, others->count - options);
    if (plan.request.product == PRODUCT_ASSEMBLY && plan.toolchain.family == FAMILY_GCC &&
        !plan.request.dry_run)
        return compile_to_assembly(&plan, line.items, err);
    return become(line.items, err);
}

static bool is_launcher(const char *program)
{
    return listed(path_base(program), "ccache sccache buildcache clippy-driver");
}

int wrapper_run(char **command, size_t count, struct error *err)
{
    // A build may apply us twice: as the compiler, and as its launcher.
    if (strcmp(path_base(command[0]), "fluoro-cc") == 0 ||
        strcmp(path_base(command[0]), "fluoro") == 0)
        return become(command, err);
    size_t head = 1;
    while (head < count && command[head][0] != '-' && is_launcher(command[head - 1]))
        head++;
    if (rust_is_compiler(path_base(command[head - 1])))
        return run_rustc(command, head, count, err);
    return run_c_compiler(command, head, count, err);
}
