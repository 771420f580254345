// A library with two traced functions, one of which runs as it unloads.
static volatile int sink;

__attribute__((noinline)) void plug(void)
{
    sink = 1;
}

__attribute__((destructor)) void unplug(void)
{
    sink = 2;
}
