// What a GCC or clang command line asks for.
#pragma once

#include "cc/system.h"

enum product {
    PRODUCT_NOTHING,     // no input: --version, -print-file-name= and the like
    PRODUCT_TEXT,        // -E, -M, -fsyntax-only, a precompiled header
    PRODUCT_ASSEMBLY,    // -S
    PRODUCT_OBJECT,      // -c
    PRODUCT_RELOCATABLE, // -r
    PRODUCT_LIBRARY,     // -shared
    PRODUCT_EXECUTABLE,
};

struct request {
    enum product product;
    bool hides_archives; // --exclude-libs: the link exports nothing from an archive
    bool is_static;      // the executable has no dynamic loader
    bool lacks_libc;     // -nostdlib and the like, with no -lc
    bool names_runtime;  // the link already holds our runtime or our library object
    bool wants_gprof;
    bool has_module_interface, has_precompiled_module; // among the inputs
    bool dry_run;                                      // -###
    char *output;                                      // or NULL
    struct words inputs;                               // files
    struct words target;                               // the options that choose the machine
    struct words xray;                                 // the -fxray options
    // The command line without `xray`. Response files stay, unless one holds such an option.
    struct words others;
};

void request_parse(struct request *request, char *const *arguments, size_t count);
void request_free(struct request *request);

// Appends the words of `text`, which is quoted like a response file.
void split_quoted(struct words *words, const char *text);
