// Links with clang's own XRay runtime, and prints `ID ENTRIES EXITS` for each function on stderr.
#include <stdint.h>
#include <stdio.h>

enum { MAX_FUNCTIONS = 1 << 14 };

int __xray_set_handler(void (*handler)(int32_t, int));
int __xray_patch(void);

static unsigned long counts[MAX_FUNCTIONS][2];

static void count(int32_t id, int kind)
{
    counts[id][kind == 1 || kind == 2]++;
}

__attribute__((constructor)) static void start(void)
{
    __xray_set_handler(count);
    __xray_patch();
}

__attribute__((destructor)) static void finish(void)
{
    for (int id = 0; id < MAX_FUNCTIONS; id++) {
        if (counts[id][0] || counts[id][1])
            fprintf(stderr, "%d %lu %lu\n", id, counts[id][0], counts[id][1]);
    }
}
