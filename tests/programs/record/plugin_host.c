// plugin_host LIBRARY HOW: loads a library, calls its run(100), and unloads it, twice. HOW is
// usual, deep for RTLD_DEEPBIND, or apart for a namespace of its own.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

int main(int count, char **words)
{
    for (int i = 0; i < 2 && count == 3; i++) {
        void *library = dlmopen(strcmp(words[2], "apart") ? LM_ID_BASE : LM_ID_NEWLM, words[1],
                                RTLD_NOW | (strcmp(words[2], "deep") ? 0 : RTLD_DEEPBIND));
        if (!library)
            return puts(dlerror()), 1;
        printf("%d\n", ((int (*)(int))dlsym(library, "run"))(100));
        dlclose(library);
    }
    return 0;
}
