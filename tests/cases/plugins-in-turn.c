// about: two plugins take turns at one address, a thousand times, and keep their own counts
// library: libfirst.so
// library: libsecond.so
// link: -ldl
// exit: 0
// stdout: sum 3000
// path: main;visit;plugin_run = 1000
// path: main;visit;plugin_run;plugin_step = 3000
#include <dlfcn.h>
#include <stdio.h>
#define NOINLINE __attribute__((noinline))

#ifdef LIBRARY
static volatile int steps;

NOINLINE void plugin_step(void)
{
    steps++;
}

NOINLINE int plugin_run(void)
{
    for (int i = 0; i < 3; i++)
        plugin_step();
    return steps;
}
#else
NOINLINE int visit(const char *name)
{
    void *handle = dlopen(name, RTLD_LAZY);
    int result = ((int (*)(void))dlsym(handle, "plugin_run"))();
    dlclose(handle);
    return result;
}

int main(void)
{
    int sum = 0;
    for (int i = 0; i < 1000; i++)
        sum += visit(i % 2 ? "./libfirst.so" : "./libsecond.so");
    printf("sum %d\n", sum);
    return 0;
}
#endif
