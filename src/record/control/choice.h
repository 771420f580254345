// Which functions to trace, and how: --only, --skip, --arg, --trigger, --patch, --capture and
// --trigger-if.
#pragma once

#include "collect/catalog.h"
#include "record/control/watches.h"

enum rule_kind {
    RULE_ONLY,
    RULE_SKIP,
    RULE_ARGUMENT,
    RULE_TRIGGER,
    RULE_PATCH,
    RULE_CAPTURE,
    RULE_CONDITION,
    RULE_KINDS
};

struct rule {
    enum rule_kind kind;
    char *pattern;
    uint64_t threshold_ns;        // of a trigger
    struct capture_rule *capture; // of --capture and --trigger-if; otherwise NULL
    bool matched;
    bool matched_sleds; // a function that has sleds
};

struct choice {
    VECTOR(struct rule) rules;
    struct watches watches;
    uint64_t skipped_functions;
};

// Besides enum function_flags, and never sent to the program: the budget must leave it alone.
enum { CHOICE_PROTECTED = 128 };

// As it is typed, without the dashes.
const char *rule_option(enum rule_kind kind);
// `text` is the option's value. For --only and --skip, @FILE reads one pattern from each line.
bool choice_add(struct choice *choice, enum rule_kind kind, const char *text, struct error *err);
// Fills in the thresholds of the triggers, and whether the runtime has to ask at all.
void choice_configure(const struct choice *choice, struct arena_config *config);
// Whether any rule captures a value.
bool choice_captures(const struct choice *choice);
// Fails if a value cannot be captured from any of the program's functions that it is asked of.
bool choice_check_captures(const struct choice *choice, struct binary *program, struct error *err);
// The flags of the file's functions, by XRay id.
const uint16_t *choice_flags(struct choice *choice, struct catalog_file *file);
// Whether any function with no sleds may be wanted: by --patch, or by an option that names a
// function, unless its pattern has matched one with sleds.
bool choice_wants_patches(const struct choice *choice);
// The same for one file, from its symbols alone.
bool choice_may_patch(const struct choice *choice, struct binary *binary);
// Gives `say` a sentence for each pattern that has matched nothing.
void choice_report_unmatched(const struct choice *choice, const struct catalog *catalog,
                             void (*say)(void *context, const char *sentence), void *context);
void choice_free(struct choice *choice);
