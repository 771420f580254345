// The code that each process has mapped, kept in step with the kernel's records. Since those come
// in time order, a sample meets the libraries that were loaded when it was taken.
#pragma once

#include "base/index.h"
#include "collect/catalog.h"
#include "record/kernel/rings.h"
#include "symbols/unwind.h"

// A file with code, or all memory that has no file.
struct code_file {
    char *path; // as the process knows it; empty for memory with no file
    uint64_t inode;
    struct catalog_file *entry; // NULL if it cannot be read
    bool sought, is_program;
    struct pointer_map points; // by offset
};

// One address in a file, with all that unwinding needs to know of it. Memory for these grows with
// the code that has been seen running, and no further.
struct code_point {
    struct code_file *file;
    uint32_t number;            // from 0, among all points
    uint64_t address, function; // at link time; `function` is where its function begins
    struct unwind_rule *rule;   // NULL if there is none
    bool is_probe, is_plt;
    bool has_sleds; // its function has
    // The rest is of a call from here.
    const struct code_point *callee; // where it was last seen to lead
    bool has_target;                 // the next two have been looked up
    uint64_t target, slot;           // binary_call_target() and binary_call_slot()
    struct code_point *named;        // the start of the function that they name, once it is known
};

// Changes an address in a stub to the instruction that it stands for, and `*sp` to the stack
// pointer there. Returns whether it lay in a sled. Any other address stays as it is.
struct stub_lookup {
    bool (*original)(const void *context, pid_t pid, uint64_t *address, uint64_t *sp);
    const void *context;
};

// Set `catalog` and `stubs`, and zero the rest.
struct spaces {
    struct catalog *catalog;
    struct stub_lookup stubs;
    struct pointer_map by_pid; // to struct space
    VECTOR(struct code_file *) files;
    VECTOR(struct code_point *) points;
};

struct space;

// A consumer of the rings, whose context is a struct spaces.
void spaces_take(void *context, const struct kernel_record *record);
// A process's mappings, which are read from /proc if no record has told of them.
struct space *spaces_find(struct spaces *spaces, uint32_t pid);
// NULL if the process has no code at `address`.
struct code_point *space_point(struct spaces *spaces, struct space *space, uint64_t address);
void spaces_free(struct spaces *spaces);
