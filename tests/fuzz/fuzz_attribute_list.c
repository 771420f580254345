// The file of -fxray-attr-list, and the other XRay options that GCC builds take.
#include "cc/policy.h"
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct error err;
    SCOPED(policy_free) struct policy policy = {0};
    SCOPED(close_fd) int fd = fuzz_file(data, size);
    SCOPED(free_pointer) char *list = xasprintf("-fxray-attr-list=/proc/self/fd/%d", fd);
    policy_add_option(&policy, list, &err);

    // As an option, the input names no path outside the folder that the fuzzer runs in.
    SCOPED(free_pointer) char *option = fuzz_text(data, size);
    if (!strchr(option, '/'))
        policy_add_option(&policy, option, &err);
    struct verdict verdict =
        policy_judge(&policy, &(struct candidate){.name = "parse.isra.0", .source = "src/a.c"});
    REQUIRE(verdict.always || !verdict.logs_argument);
    return 0;
}
