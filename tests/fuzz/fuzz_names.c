// Symbols, names and patterns. The input is a symbol or a name, a newline, and a pattern.
#include "base/text.h"
#include "fuzz.h"
#include "symbols/names.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    SCOPED(free_pointer) char *text = fuzz_text(data, size);
    char *rest = text;
    const char *symbol = strsep(&rest, "\n"), *pattern = rest ? rest : "";
    REQUIRE(symbol_stable_size(symbol) <= strlen(symbol));
    SCOPED(free_pointer) char *name = name_demangle(symbol);
    SCOPED(free_pointer) char *bare = name_bare(name);
    REQUIRE(strlen(bare) <= strlen(name));
    REQUIRE(name_matches(name, name));

    size_t width = 5 + size % 60;
    SCOPED(free_pointer) char *shown = name_shorten(name, width);
    REQUIRE(text_width(shown) <= width);

    pattern_is_exact(pattern);
    function_matches(pattern, &(struct trace_function){name, symbol, .file = symbol}, symbol);
    struct near_names near = {.pattern = pattern};
    near_names_offer(&near, name);
    near_names_offer(&near, symbol);
    free(near_names_hint(&near));
    return 0;
}
