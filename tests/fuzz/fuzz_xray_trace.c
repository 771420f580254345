// XRay's logs and profiles, as every command but `fluoro xray` opens them.
#include "exercise.h"
#include "trace/source.h"
#include "xray/convert/convert.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (!xray_is_file(data, MIN(size, (size_t)SOURCE_HEAD_SIZE)))
        return -1;
    setenv("FLUORO_XRAY_FREQUENCY", "2500000000", 0); // spares measuring it each time
    struct error err = {0};
    SCOPED(trace_close)
    struct trace *trace = xray_convert(fuzz_file(data, size), "input", NULL, 0, true, &err);
    REQUIRE(!trace == (err.kind != ERR_NONE));
    if (trace)
        exercise_trace(trace);
    return 0;
}
