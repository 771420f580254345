// A library that uses fluoro.h, in whatever host.
#include <fluoro.h>

#include <stdexcept>

static volatile int sink;

__attribute__((noinline)) void thrower()
{
    FLUORO_SCOPE("throwing", 1);
    throw std::runtime_error("out");
}

__attribute__((noinline)) void after()
{
    sink = 1;
}

extern "C" int library_work()
{
    FLUORO_SCOPE("library span", 2);
    try {
        thrower();
    } catch (const std::exception &) {
        after();
    }
    return fluoro_snapshot("library.data");
}

__attribute__((destructor)) static void library_ends()
{
    sink = 2;
}
