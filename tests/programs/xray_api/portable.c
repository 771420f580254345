// Uses our three headers as C or as C++, and prints what its handlers see.
#include <stdio.h>
#include <xray/xray_interface.h>
#include <xray/xray_log_interface.h>
#include <xray/xray_records.h>

#ifdef __cplusplus
using namespace __xray;
#endif

static volatile long sink;

FLUORO_XRAY_NEVER static void on_call(int32_t id, enum XRayEntryType type)
{
    printf("%d:%d ", (int)id, (int)type);
}

FLUORO_XRAY_NEVER static void on_argument(int32_t id, XRayEntryType type, uint64_t value)
{
    printf("%d:%d(%d) ", (int)id, (int)type, (int)value);
}

FLUORO_XRAY_NEVER static void on_custom(void *data, size_t size)
{
    printf("%.*s ", (int)size, (const char *)data);
}

FLUORO_XRAY_LOG_ARGS __attribute__((noinline)) void logged(long value)
{
    __xray_customevent("event", 5);
    sink = value + putchar('.');
}

FLUORO_XRAY_NEVER int main(void)
{
    XRayLogImpl none = {0, 0, 0, 0};
    printf("%d %d %d %d ", (int)sizeof(XRayFileHeader), (int)sizeof(XRayRecord),
           (int)offsetof(XRayArgPayload, Arg), (int)__xray_log_register_mode("none", none));
    __xray_set_handler(on_call);
    __xray_set_handler_arg1(on_argument);
    __xray_set_customevent_handler(on_custom);
    logged(1);
    __xray_patch();
    logged(2);
    return 0;
}
