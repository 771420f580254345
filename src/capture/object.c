#include "capture/object.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MOST_BIT_OFFSET ((int64_t)INT32_MAX * 8)

enum { WORD = 8, WORD_BITS = 64, FLOAT_REGISTERS = 8, MOST_LISTED = 600 };

static bool in_registers(const struct object *object)
{
    return object->registers.kind == PLACE_REGISTERS;
}

static bool move(struct object *object, int64_t bits, struct error *err)
{
    return (!__builtin_add_overflow(object->bit_offset, bits, &object->bit_offset) &&
            object->bit_offset <= MOST_BIT_OFFSET && object->bit_offset >= -MOST_BIT_OFFSET) ||
           error_set(err, ERR_USAGE, "it lies more than 2 GB from its pointer");
}

bool object_fetch_number(const struct object *object, uint64_t size, struct fetch *fetch,
                         struct error *err)
{
    uint64_t bits = object->bit_size ? object->bit_size : size * 8;
    uint64_t shift = (uint64_t)object->bit_offset % (in_registers(object) ? WORD_BITS : 8);
    if (!bits || size > WORD || shift + bits > WORD_BITS)
        return error_set(err, ERR_USAGE, "only numbers of up to 64 bits can be captured");
    *fetch = object->address;
    fetch->shift = (uint8_t)shift;
    fetch->bits = (uint8_t)bits;
    if (in_registers(object)) {
        uint64_t part = (uint64_t)object->bit_offset / WORD_BITS;
        if (part >= COUNT_OF(object->registers.parts) || !object->registers.parts[part].present)
            return error_set(err, ERR_USAGE, "that part of it is not passed in a known register");
        fetch->base = object->registers.parts[part].base;
        fetch->number = object->registers.parts[part].number;
        return true;
    }
    if (fetch->loads == FETCH_DEPTH)
        return error_set(err, ERR_USAGE, "a path may read memory at most %d times", FETCH_DEPTH);
    fetch->offsets[fetch->loads++] = (int32_t)(object->bit_offset >> 3);
    fetch->size = (uint16_t)((shift + bits + 7) / 8);
    return true;
}

bool object_fetch_string(const struct object *object, struct fetch *fetch, struct error *err)
{
    *fetch = object->address;
    fetch->size = 0;
    fetch->offsets[fetch->loads] = (int32_t)(object->bit_offset >> 3);
    return !in_registers(object) ||
           error_set(err, ERR_USAGE, "its characters are passed in a register; capture each");
}

bool object_follow(struct object *object, struct type target, struct error *err)
{
    struct fetch pointer;
    if (!object_fetch_number(object, WORD, &pointer, err))
        return false;
    *object = (struct object){.type = target, .address = pointer};
    return true;
}

static bool pass_reference(struct object *object, struct error *err)
{
    return object->type.kind != TYPE_REFERENCE ||
           object_follow(object, type_element(&object->type), err);
}

bool object_member(struct object *object, const struct member *member, struct error *err)
{
    object->type = member->type;
    object->bit_size = member->bit_size;
    return move(object, (int64_t)member->bit_offset, err) && pass_reference(object, err);
}

bool object_element(struct object *object, int64_t index, struct error *err)
{
    struct type *type = &object->type;
    if (type->kind != TYPE_POINTER && type->kind != TYPE_ARRAY)
        return error_set(err, ERR_USAGE, "%s is not a pointer or an array", type_name(type));
    struct type element = type_element(type);
    if (!element.size && index)
        return error_set(err, ERR_USAGE, "the size of %s is not known", type_name(&element));
    // An array of one element at the end of a struct is the old way to leave its length open.
    if (type->kind == TYPE_ARRAY && element.size && type->size > element.size &&
        (uint64_t)index >= type->size / element.size)
        return error_set(err, ERR_USAGE, "the array has %" PRIu64 " elements",
                         type->size / element.size);
    if (type->kind == TYPE_POINTER && !object_follow(object, element, err))
        return false;
    object->type = element;
    int64_t bits;
    return move(object, __builtin_mul_overflow(index, element.size * 8, &bits) ? INT64_MAX : bits,
                err);
}

static void list_name(char *list, const char *name)
{
    size_t used = strlen(list);
    if (name)
        snprintf(list + used, MOST_LISTED - used, "%s%s", used ? ", " : "", name);
}

// Like a debugger, this takes `.` and `->` for each other.
static bool take_member(struct object *object, const char *name, struct error *err)
{
    if (object->type.kind == TYPE_POINTER && !object_element(object, 0, err))
        return false;
    struct type *type = &object->type;
    struct member member;
    if (type->kind == TYPE_UNKNOWN)
        return error_set(err, ERR_USAGE, "the debug information has no single definition of %s",
                         type_name(type));
    if (type->kind != TYPE_STRUCT)
        return error_set(err, ERR_USAGE, "%s has no members", type_name(type));
    if (type_find_member(type, name, &member))
        return object_member(object, &member, err);
    char list[MOST_LISTED] = "";
    struct members members = type_members(type);
    for (size_t i = 0; i < members.count; i++)
        list_name(list, members.items[i].name);
    free(members.items);
    return error_set(err, ERR_USAGE, "%s has no member %s; it has %s", type_name(type), name,
                     *list ? list : "none of its own");
}

bool object_of_parameter(struct object *object, const struct parameter *parameter,
                         struct error *err)
{
    const struct place *place = &parameter->place;
    if (place->kind == PLACE_NONE)
        return error_set(err, ERR_USAGE, "%s", place->why_not);
    *object = (struct object){parameter->type, *place, .address.base = FETCH_STACK,
                              .bit_offset = (int64_t)place->offset * 8};
    if (place->kind == PLACE_REGISTERS)
        object->bit_offset = 0;
    return (!place->indirect || object_follow(object, parameter->type, err)) &&
           pass_reference(object, err);
}

// N for argN, or 0.
static unsigned position_of(const char *root)
{
    bool numbered = strlen(root) == 4 && strncmp(root, "arg", 3) == 0;
    return numbered && root[3] >= '1' && root[3] <= '9' ? (unsigned)(root[3] - '0') : 0;
}

// With no types to go by, argN is the Nth integer or pointer, or with :f32 or :f64 the Nth float.
static bool untyped_parameter(struct parameter *parameter, const struct signature *signature,
                              const struct expression *expression, struct error *err)
{
    unsigned position = position_of(expression->root);
    bool is_float = expression->override.kind == OVERRIDE_FLOAT;
    if ((!position && strcmp(expression->root, "return") != 0) || expression->steps.count)
        return error_set(err, ERR_USAGE,
                         "the function has no types in debug information; build it with -g, or "
                         "give arg1 to arg9 or return with a type, as in arg1:string");
    if (signature->clone)
        return error_set(err, ERR_USAGE, "the compiler chose how this clone's values are passed");
    if (!expression->override.kind && expression->holds_if)
        return error_set(err, ERR_USAGE,
                         "the function has no types in debug information, so a comparison needs "
                         "one, as in %s:i32",
                         expression->root);
    unsigned registers =
        is_float ? FLOAT_REGISTERS : convention_integer_registers(signature->machine);
    uint8_t base = is_float ? FETCH_FLOAT_REGISTER : FETCH_INTEGER_REGISTER;
    *parameter = (struct parameter){.type = {TYPE_POINTER, .size = WORD}};
    if (position <= registers)
        parameter->place = (struct place){
            PLACE_REGISTERS, .parts = {{true, base, (uint8_t)(position - !!position)}}};
    else
        parameter->place =
            (struct place){PLACE_STACK, .offset = (int32_t)((position - 1 - registers) * WORD)};
    return true;
}

static bool find_parameter(struct parameter *found, const struct signature *signature,
                           const char *root, struct error *err)
{
    char list[MOST_LISTED] = "";
    size_t count = signature->parameters.count, position = position_of(root);
    for (size_t i = 0; i <= count; i++) {
        *found = i < count ? signature->parameters.items[i] : signature->result;
        if (found->name && strcmp(found->name, root) == 0)
            return true;
        if (i < count || found->type.kind != TYPE_VOID)
            list_name(list, found->name);
    }
    if (!position || position > count)
        return error_set(err, ERR_USAGE, "the function has no %s; it has %s", root,
                         *list ? list : "no parameter and no result");
    *found = signature->parameters.items[position - 1];
    return true;
}

bool object_of_expression(struct object *object, struct signature *signature,
                          const struct expression *expression, struct error *err)
{
    struct parameter parameter = {0};
    if (!(signature->typed ? find_parameter(&parameter, signature, expression->root, err)
                           : untyped_parameter(&parameter, signature, expression, err)) ||
        !object_of_parameter(object, &parameter, err))
        return false;
    for (size_t i = 0; i < expression->steps.count; i++) {
        const struct step *step = &expression->steps.items[i];
        if (!(step->member ? take_member(object, step->member, err)
                           : object_element(object, step->index, err)))
            return false;
    }
    return true;
}
