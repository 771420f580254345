// GCC's assembly output, as the assembler shim rewrites it.
#include "cc/sleds.h"
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const struct policy policies[] = {{0}, {.threshold = 8, .groups = 2, .keep_hooks = true}};
    for (size_t i = 0; i < COUNT_OF(policies); i++) {
        SCOPED(free_pointer) char *text = fuzz_text(data, size);
        SCOPED(free_pointer) char *output = NULL;
        size_t output_size;
        FILE *out = open_memstream(&output, &output_size);
        sleds_rewrite(text, &policies[i], i ? "src/sample.c\nother.c" : NULL, out,
                      &(struct error){0});
        REQUIRE(fclose(out) == 0);
    }
    return 0;
}
