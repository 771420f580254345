#include <stdio.h>
#include <string.h>

#include "cli/command.h"

int main(int argc, char **argv)
{
#define ROW(name) &name##_command,
    const struct command *commands[] = {COMMANDS(ROW)};
    for (size_t i = 0; argc > 1 && i < COUNT_OF(commands); i++) {
        if (commands[i] && strcmp(commands[i]->name, argv[1]) == 0) {
            struct error err = {0};
            int status = commands[i]->run(NULL, argc - 2, argv + 2, &err);
            if (err.kind)
                fprintf(stderr, "fluoro: %s\n", err.message);
            return err.kind ? 1 : status;
        }
    }
    return 2;
}
