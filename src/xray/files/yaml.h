// What the readers of XRay's YAML logs and YAML maps share: libyaml's events, read into structs
// by tables of keys.
#pragma once

#include <yaml.h>

#include "base/bytes.h"
#include "trace/source.h"

// Whether text begins as a YAML log does, after any comments.
bool xray_yaml_detect(const uint8_t *head, size_t size);

// Every function below that returns false has filled the error, with the file and the line.
struct yaml_input {
    yaml_parser_t parser;
    yaml_event_t event; // the current one
    const struct trace *file;
    struct error *err;
    bool broken;   // the error is in the syntax, and not in a value
    unsigned seen; // bit N is set if the last mapping had key N
    uint64_t offset;
    bool wide; // UTF-16
};

// Fill in `file` and `err` first. Moves to the top node of the first document.
bool yaml_input_start(struct yaml_input *in);
void yaml_input_free(struct yaml_input *in);

bool yaml_next(struct yaml_input *in);
__attribute__((format(printf, 2, 3))) bool yaml_fail(struct yaml_input *in, const char *format,
                                                     ...);

// One key of a mapping, and the member of a struct that takes its value.
struct yaml_key {
    const char *name;
    // Consumes the value that starts at the current event.
    bool (*read)(struct yaml_input *in, const struct yaml_key *key, void *member);
    size_t offset, size;
    uint64_t most;              // for yaml_number, if that is less than the member can hold
    const char *const *choices; // for yaml_choice; ends with NULL
};

#define YAML_KEY(name_, read_, type, member)                            \
    .name = (name_), .read = (read_), .offset = offsetof(type, member), \
    .size = sizeof(((type *)0)->member)

// Readers for a key. The first four fill an integer member, and the last a struct bytes.
bool yaml_number(struct yaml_input *in, const struct yaml_key *key, void *member);
bool yaml_id(struct yaml_input *in, const struct yaml_key *key, void *member);
bool yaml_flag(struct yaml_input *in, const struct yaml_key *key, void *member);
bool yaml_choice(struct yaml_input *in, const struct yaml_key *key, void *member);
// Leaves a NUL after the bytes.
bool yaml_bytes(struct yaml_input *in, const struct yaml_key *key, void *member);

// Reads the mapping that starts at the current event into `target`. `keys` ends with an empty row,
// and bit N of `required` is set if key N must be there.
bool yaml_mapping(struct yaml_input *in, const char *what, const struct yaml_key *keys,
                  unsigned required, void *target);
// Reads the list that starts at the current event, or nothing from an empty value. `item` is
// called at each item's first event, and consumes it.
bool yaml_list(struct yaml_input *in, const char *what,
               bool (*item)(struct yaml_input *in, void *context), void *context);
