// Follows an expression's path from a parameter to the object that it names, and says how a probe
// reaches that object's bytes.
#pragma once

#include "capture/expression.h"
#include "capture/signature.h"

struct object {
    struct type type;
    struct place registers; // PLACE_REGISTERS if the object lies in them
    struct fetch address;   // otherwise the base and the loads that give the address to start from
    int64_t bit_offset;     // from that address, or from the start of the registers
    unsigned bit_size;      // 0 unless it is a bit field
};

// The object of a parameter or result, past any reference.
bool object_of_parameter(struct object *object, const struct parameter *parameter,
                         struct error *err);
// The object of a whole expression, which must not be `*`.
bool object_of_expression(struct object *object, struct signature *signature,
                          const struct expression *expression, struct error *err);

// These move `object` to one of its parts.
bool object_member(struct object *object, const struct member *member, struct error *err);
bool object_element(struct object *object, int64_t index, struct error *err);
// Moves to what the object points to, which then has the type `target`.
bool object_follow(struct object *object, struct type target, struct error *err);

// Fills in where `fetch` finds the object's first `size` bytes, as a number.
bool object_fetch_number(const struct object *object, uint64_t size, struct fetch *fetch,
                         struct error *err);
// Fills in where `fetch` finds the string that starts at the object.
bool object_fetch_string(const struct object *object, struct fetch *fetch, struct error *err);
