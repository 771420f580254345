// What the readers of XRay's YAML logs and YAML maps share: libyaml's events, and their scalars.
#pragma once

#include <yaml.h>

#include "base/error.h"
#include "base/memory.h"

#include <stdint.h>

// Whether text begins as a YAML log does, after any comments.
bool xray_yaml_detect(const uint8_t *head, size_t size);

// Every function below that returns false has filled the error, with the file and the line.
struct yaml_input {
    yaml_parser_t parser;
    yaml_event_t event; // the current one
    const char *path;
    struct error *err;
    bool broken; // the error is in the syntax, and not in a value

    ssize_t (*read)(void *file, void *buffer, size_t size, uint64_t offset, struct error *err);
    void *file;
    uint64_t offset;
    bool wide; // UTF-16
};

// Fill in `path`, `err`, `read` and `file` first. Moves to the top node of the first document.
bool yaml_input_start(struct yaml_input *in);
void yaml_input_free(struct yaml_input *in);

bool yaml_next(struct yaml_input *in);
__attribute__((format(printf, 2, 3))) bool yaml_fail(struct yaml_input *in, const char *format,
                                                     ...);

// The current event as a value of `key`.
bool yaml_text(struct yaml_input *in, const char *key, const char **text, size_t *size);
bool yaml_number(struct yaml_input *in, const char *key, uint64_t most, uint64_t *value);
bool yaml_id(struct yaml_input *in, const char *key, int32_t *id);
bool yaml_flag(struct yaml_input *in, const char *key, bool *flag);
// `names` ends with NULL.
bool yaml_choice(struct yaml_input *in, const char *key, const char *const *names, unsigned *index);

// Reads the mapping that starts at the current event. `field` is called at each value with its
// key's index in `keys`, which ends with NULL, and consumes that value. Bit N of `*seen` tells
// whether key N was there.
typedef bool yaml_field(void *context, unsigned key);
bool yaml_mapping(struct yaml_input *in, const char *what, const char *const *keys,
                  yaml_field *field, void *context, unsigned *seen);
// Fails if `seen` lacks a bit of `required`.
bool yaml_require(struct yaml_input *in, const char *what, const char *const *keys, unsigned seen,
                  unsigned required);
// Reads the list that starts at the current event, or nothing from an empty value. `item` is
// called at each item's first event, and consumes it.
bool yaml_list(struct yaml_input *in, const char *what, bool (*item)(void *context), void *context);
