// Which functions get sleds under GCC: clang's -fxray options, applied by the assembler shim.
#pragma once

#include <stdint.h>

#include "base/memory.h"
#include "cc/system.h"

// The wrapper hands the shim each -fxray option behind this prefix, as an assembler option.
#define SHIM_OPTION "--fluoro="
// The source paths of the command, one a line: GCC tells the assembler their base names only.
#define SHIM_SOURCES "FLUORO_CC_SOURCES"

enum demand { DEMAND_NONE, DEMAND_NEVER, DEMAND_ALWAYS, DEMAND_ARGUMENT };

struct rule {
    char *glob;
    bool by_source;
    enum demand demand;
};

// Zero is the default: every function, with entries and exits.
struct policy {
    bool disabled;
    bool ignore_loops;
    bool has_bundle, bundle_entries, bundle_exits;
    bool keep_hooks; // -pg: gprof needs the calls that sleds otherwise replace
    unsigned long threshold;
    unsigned long groups, selected_group;
    uint32_t digest; // of the attribute lists' text
    VECTOR(struct rule) rules;
};

struct candidate {
    const char *name;   // the symbol
    const char *source; // the file that was compiled
    enum demand demand; // by its own attribute
    size_t instructions;
    bool has_loop;
};

struct verdict {
    bool entries, exits;
    bool always, logs_argument;
};

// The file that an option names as a list of functions, or NULL for any other option.
const char *policy_list_path(const char *option);
bool policy_add_option(struct policy *policy, const char *option, struct error *err);
struct verdict policy_judge(const struct policy *policy, const struct candidate *function);
void policy_free(struct policy *policy);
