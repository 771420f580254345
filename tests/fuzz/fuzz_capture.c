// The text of --capture and --trigger-if, compiled as for a function with no debug information.
#include <elf.h>

#include "capture/plan.h"
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    SCOPED(free_pointer) char *text = fuzz_text(data, size);
    for (int condition = 0; condition < 2; condition++) {
        struct error err = {0};
        SCOPED(capture_free) struct capture_rule capture = {0};
        bool parsed = (condition ? capture_parse_condition : capture_parse)(&capture, text, &err);
        REQUIRE(parsed ? capture.expressions.count > 0 : err.message[0] != 0);
        SCOPED(signature_free)
        struct signature signature = {EM_X86_64, .result.name = "return"};
        SCOPED(capture_plan_free) struct capture_plan plan = {0};
        for (size_t i = 0; parsed && i < capture.expressions.count; i++)
            REQUIRE(capture_plan_add(&plan, &signature, &capture.expressions.items[i], &err) ||
                    err.message[0]);
        REQUIRE(plan.entry.list.most_words <= FETCH_MOST_WORDS);
    }
    return 0;
}
