// Loads library.so, and prints what its function returns.
#include <dlfcn.h>
#include <stdio.h>

int main(void)
{
    void *library = dlopen("./library.so", RTLD_NOW);
    if (!library)
        return puts(dlerror());
    printf("%d\n", ((int (*)(void))dlsym(library, "library_work"))());
    return 0;
}
