// Thrift's compact protocol, as far as Parquet's metadata needs it.
//
// A field's header holds the distance from the field before it in the same struct, so fields must
// come in rising order, at most 15 apart.
#pragma once

#include <assert.h>

#include "base/bytes.h"

enum thrift_type { THRIFT_I32 = 5, THRIFT_I64, THRIFT_BINARY = 8, THRIFT_LIST, THRIFT_STRUCT = 12 };

// One struct that is being written.
struct thrift {
    struct bytes *out;
    unsigned field; // the last one written
};

static inline void thrift_field(struct thrift *in, unsigned field, enum thrift_type type)
{
    assert(field > in->field && field - in->field <= 15);
    bytes_fixed(in->out, (field - in->field) << 4 | type, 1);
    in->field = field;
}

static inline void thrift_number(struct thrift *in, unsigned field, enum thrift_type type,
                                 uint64_t value)
{
    thrift_field(in, field, type);
    bytes_varint(in->out, zigzag_encode(value));
}

// A string as an item of a list.
static inline void thrift_item(struct thrift *in, const void *data, size_t size)
{
    bytes_varint(in->out, size);
    bytes_append(in->out, data, size);
}

static inline void thrift_binary(struct thrift *in, unsigned field, const void *data, size_t size)
{
    thrift_field(in, field, THRIFT_BINARY);
    thrift_item(in, data, size);
}

// The items follow. One that is a struct starts as `(struct thrift){.out = out}`.
static inline void thrift_list(struct thrift *in, unsigned field, enum thrift_type type,
                               size_t count)
{
    thrift_field(in, field, THRIFT_LIST);
    bytes_fixed(in->out, MIN(count, (size_t)15) << 4 | type, 1);
    if (count >= 15)
        bytes_varint(in->out, count);
}

static inline struct thrift thrift_struct(struct thrift *in, unsigned field)
{
    thrift_field(in, field, THRIFT_STRUCT);
    return (struct thrift){.out = in->out};
}

static inline void thrift_end(struct thrift *in)
{
    bytes_fixed(in->out, 0, 1);
}
