// The syntax of --capture and --trigger-if. Parsing needs no program, so a mistake is reported
// before anything runs.
//
//   capture    = FUNCTION "@" expression { "," expression }
//   trigger-if = FUNCTION "@" expression " " operator " " value
//   expression = ( "*" | { "*" } name { "." name | "->" name | "[" index "]" } ) [ ":" type ]
#pragma once

#include <stdint.h>

#include "base/error.h"
#include "base/memory.h"

enum override_kind {
    OVERRIDE_NONE,
    OVERRIDE_SIGNED,
    OVERRIDE_UNSIGNED,
    OVERRIDE_FLOAT,
    OVERRIDE_HEX,
    OVERRIDE_STRING,
};

// A suffix, which takes the place of the type from the debug information.
struct type_override {
    enum override_kind kind;
    uint8_t size; // in bytes; 0 for the value's own
};

// A member by name, or with no name an element by index. A leading * is a last element 0.
struct step {
    char *member;
    int64_t index;
};

struct expression {
    char *text; // as typed, without its suffix: the value's name in every output
    char *root; // a parameter's name, argN or return; NULL for *, which means all of them
    VECTOR(struct step) steps;
    struct type_override override;
    uint8_t holds_if; // for a condition, FETCH_LESS and so on; otherwise 0
    char *value;      // the condition's right side, without quotes
};

// One --capture or --trigger-if.
struct capture_rule {
    char *pattern;
    VECTOR(struct expression) expressions;
};

// Free the capture even if these fail.
bool capture_parse(struct capture_rule *capture, const char *text, struct error *err);
bool capture_parse_condition(struct capture_rule *capture, const char *text, struct error *err);
void capture_free(struct capture_rule *capture);
