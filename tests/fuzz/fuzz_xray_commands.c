// The subcommands of `fluoro xray`, with the input as a trace and as a map.
#include "cli/usage/command.h"
#include "fuzz.h"

enum { MOST_WORDS = 12 };

// @ stands for the input.
static const char *const lines[][MOST_WORDS] = {
    {"account", "@", "-k", "-d", "-f=csv", "-s=func"},
    {"account", "@", "--recursive-calls-only"},
    {"convert", "@", "-f=raw"},
    {"convert", "@", "-f=yaml", "-y"},
    {"convert", "@", "-f=trace_event"},
    {"extract", "@", "-s"},
    {"fdr-dump", "@"},
    {"fdr-dump", "@", "--verify"},
    {"graph-diff", "@", "@", "-k", "--d1", "-e=sum", "-v=min", "-c=med", "-b=max"},
    {"graph", "@", "-k", "-e=90p", "-v=count", "-c=sum", "-b=min"},
    {"stack", "@", "@", "-k", "--aggregate-threads"},
    {"stack", "@", "-k", "--all", "--stack-format=flame"},
};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    setenv("FLUORO_XRAY_FREQUENCY", "2500000000", 0); // spares measuring it each time
    SCOPED(close_fd) int fd = fuzz_file(data, size);
    SCOPED(free_pointer) char *path = xasprintf("/proc/self/fd/%d", fd);
    FILE *streams[] = {stdout, stderr};
    FILE *sink = fopen("/dev/null", "w");
    REQUIRE(sink);
    for (size_t i = 0; i < COUNT_OF(lines); i++) {
        char *words[MOST_WORDS] = {0};
        int count = 0;
        for (; lines[i][count]; count++)
            words[count] = lines[i][count][0] == '@' ? path : (char *)lines[i][count];
        struct error err = {0};
        stdout = stderr = sink;
        int status = xray_command.run(NULL, count, words, &err);
        stdout = streams[0];
        stderr = streams[1];
        REQUIRE(status == STATUS_OK || status == STATUS_FAILED);
    }
    fclose(sink);
    return 0;
}
