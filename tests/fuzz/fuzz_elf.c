// Programs and object files: the map of sleds, the symbols and the debug link. Source lines are
// left out, since libdw parses those.
#include "fuzz.h"
#include "symbols/symbols.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct error err;
    SCOPED(binary_close)
    struct binary *binary = binary_open_fd(fuzz_file(data, size), "program", &err);
    if (!binary)
        return 0;
    size_t count;
    const struct binary_sled *sleds = binary_sleds(binary, &count);
    for (size_t i = 0; i < count; i++)
        REQUIRE(sleds[i].id >= 1 && sleds[i].id <= binary_function_count(binary));
    for (uint32_t id = 1; id <= binary_function_count(binary); id++) {
        REQUIRE(binary_function_name(binary, id));
        binary_function_matches(binary, id, "f*");
    }
    uint64_t address;
    REQUIRE(binary_section(binary, "xray_instr_map", &address) || !count);
    return 0;
}
