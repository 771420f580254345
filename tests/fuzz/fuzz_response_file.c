// A compiler's command line, given as a response file.
#include "cc/arguments.h"
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    // The input names no path outside the folder that the fuzzer runs in.
    SCOPED(free_pointer) char *text = fuzz_text(data, size);
    for (size_t i = 0; i < size; i++)
        text[i] = text[i] == '/' ? '_' : text[i];
    SCOPED(close_fd) int fd = fuzz_file((const uint8_t *)text, size);
    SCOPED(free_pointer) char *argument = xasprintf("@/proc/self/fd/%d", fd);
    SCOPED(request_free) struct request request = {0};
    request_parse(&request, &argument, 1);
    REQUIRE(request.product <= PRODUCT_EXECUTABLE);
    return 0;
}
