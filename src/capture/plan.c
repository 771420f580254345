#include "capture/plan.h"

#include <dwarf.h>
#include <stdlib.h>
#include <string.h>

#include "capture/condition.h"
#include "capture/object.h"

enum { WORD = 8, MOST_PARTS = 16 }; // of one struct or array that is shown whole

// A part of a value that has yet to be added.
struct part {
    struct object object;
    char *before; // its label, with the opening brackets that lead to it
    char *after;  // the brackets that close with it
};

typedef VECTOR(struct part) part_stack;

static struct field *add_fetch(struct plan_side *side, const struct fetch *fetch,
                               enum shown_as shown, struct error *err)
{
    struct fetch_list *list = &side->list;
    unsigned strings = fetch_is_string(fetch);
    for (size_t i = 0; i < list->count; i++)
        strings += fetch_is_string(&list->fetches[i]);
    if (list->count == FETCH_MOST || strings > FETCH_MOST_STRINGS) {
        error_set(err, ERR_USAGE,
                  "at most %d numbers and strings, %d of them strings, fit one call", FETCH_MOST,
                  FETCH_MOST_STRINGS);
        return NULL;
    }
    list->fetches[list->count] = *fetch;
    list->most_words = (uint16_t)(2 + list->count + strings * FETCH_STRING_SIZE / WORD);
    side->fields[list->count] = (struct field){.shown = shown};
    return &side->fields[list->count++];
}

static struct field *add_number(struct plan_side *side, const struct object *object, uint64_t size,
                                enum fetch_kind kind, enum shown_as shown, struct error *err)
{
    struct fetch fetch;
    if (!object_fetch_number(object, size, &fetch, err))
        return NULL;
    fetch.kind = kind;
    if (kind == FETCH_FLOAT && size < sizeof(float))
        return error_set(err, ERR_USAGE, "only floats of 32 or 64 bits can be captured"), NULL;
    return add_fetch(side, &fetch, shown, err);
}

// The characters of an array, or those that anything else points to.
static struct field *add_string(struct plan_side *side, struct object object, enum fetch_kind kind,
                                struct error *err)
{
    struct fetch fetch;
    bool array = object.type.kind == TYPE_ARRAY;
    if (!array && object.type.size != WORD)
        return error_set(err, ERR_USAGE, "%s is not a pointer or an array",
                         type_name(&object.type)),
               NULL;
    uint64_t limit = array && object.type.size > 1 ? object.type.size : 0;
    if ((!array && !object_follow(&object, object.type, err)) ||
        !object_fetch_string(&object, &fetch, err))
        return NULL;
    fetch.kind = kind;
    fetch.size = limit > UINT16_MAX ? 0 : (uint16_t)limit;
    return add_fetch(side, &fetch, SHOWN_STRING, err);
}

// Finds the two halves of a string that is a pointer and a length.
static bool is_counted_string(struct type *type, struct member *pointer, struct member *length)
{
    static const struct {
        const char *type_prefix, *pointer, *length;
    } known[] = {
        {"basic_string_view<char,", "_M_str", "_M_len"},
        {"basic_string_view<char,", "__data_", "__size_"},
        {"&str", "data_ptr", "length"},
        {"&mut str", "data_ptr", "length"},
    };
    *pointer = (struct member){.type = {TYPE_POINTER, .size = WORD}};
    *length = (struct member){.type = {TYPE_UNSIGNED, .size = WORD}, .bit_offset = 64};
    for (size_t i = 0; type->kind == TYPE_STRUCT && i < COUNT_OF(known); i++)
        if (strncmp(type_name(type), known[i].type_prefix, strlen(known[i].type_prefix)) == 0 &&
            type_find_member(type, known[i].pointer, pointer) &&
            type_find_member(type, known[i].length, length))
            return true;
    return type->kind == TYPE_STD_STRING;
}

static struct field *add_enum(struct plan_side *side, struct object *object, struct error *err)
{
    bool is_signed = type_of(&object->type.die).kind == TYPE_SIGNED;
    struct field *field = add_number(side, object, object->type.size,
                                     is_signed ? FETCH_SIGNED : FETCH_UNSIGNED, SHOWN_ENUM, err);
    EACH_CHILD (die, &object->type.die) {
        if (field && dwarf_tag(&die) == DW_TAG_enumerator && dwarf_diename(&die))
            vector_push(&field->enumerators,
                        (struct enumerator){die_number(&die, DW_AT_const_value),
                                            xstrdup(dwarf_diename(&die))});
    }
    return field;
}

static bool is_text(struct type *type)
{
    if ((type->kind != TYPE_POINTER && type->kind != TYPE_ARRAY) || !type->die.addr)
        return false;
    struct type element = type_element(type);
    return type_is_char(&element);
}

static bool is_compound(struct type *type)
{
    struct member pointer, length;
    return (type->kind == TYPE_STRUCT || type->kind == TYPE_ARRAY) && !is_text(type) &&
           !is_counted_string(type, &pointer, &length);
}

// Adds one number or string, as its type says.
static struct field *add_simple(struct plan_side *side, struct object *object, struct error *err)
{
    struct type *type = &object->type;
    struct member pointer, length;
    if (is_counted_string(type, &pointer, &length)) {
        struct object characters = *object, count = *object;
        bool found = object_member(&characters, &pointer, err) &&
                     object_member(&count, &length, err) &&
                     add_number(side, &count, WORD, FETCH_UNSIGNED, SHOWN_HIDDEN, err);
        return found ? add_string(side, characters, FETCH_BYTES, err) : NULL;
    }
    if (is_text(type))
        return add_string(side, *object, FETCH_C_STRING, err);
    switch (type->kind) {
    case TYPE_SIGNED:
        return add_number(side, object, type->size, FETCH_SIGNED, SHOWN_NUMBER, err);
    case TYPE_UNSIGNED:
        return add_number(side, object, type->size, FETCH_UNSIGNED, SHOWN_NUMBER, err);
    case TYPE_BOOL:
        // Only the lowest bit of one in a register is promised to be right.
        object->bit_size = 1;
        return add_number(side, object, type->size, FETCH_UNSIGNED, SHOWN_BOOL, err);
    case TYPE_FLOAT:
        return add_number(side, object, type->size, FETCH_FLOAT, SHOWN_NUMBER, err);
    case TYPE_POINTER:
        return add_number(side, object, type->size, FETCH_UNSIGNED, SHOWN_HEX, err);
    case TYPE_ENUM:
        return add_enum(side, object, err);
    default:
        error_set(err, ERR_USAGE, "%s cannot be shown; give it a type, such as :hex or :i32",
                  type_name(type));
        return NULL;
    }
}

static struct field *add_overridden(struct plan_side *side, struct object *object,
                                    struct type_override override, struct error *err)
{
    static const enum fetch_kind kinds[OVERRIDE_STRING] = {
        [OVERRIDE_SIGNED] = FETCH_SIGNED, [OVERRIDE_FLOAT] = FETCH_FLOAT};
    struct member pointer, length;
    if (override.kind == OVERRIDE_STRING)
        return is_counted_string(&object->type, &pointer, &length)
                   ? add_simple(side, object, err)
                   : add_string(side, *object, FETCH_C_STRING, err);
    // The bytes beside a narrower value hold something else.
    uint64_t own = object->type.size ? MIN(object->type.size, (uint64_t)WORD) : WORD;
    return add_number(side, object, override.size ? MIN(own, (uint64_t) override.size) : own,
                      kinds[override.kind],
                      override.kind == OVERRIDE_HEX ? SHOWN_HEX : SHOWN_NUMBER, err);
}

// Replaces a struct or an array with its parts, the first on top. Pointers in it stay pointers.
static bool push_parts(part_stack *stack, struct part *whole, struct error *err)
{
    struct type *type = &whole->object.type;
    struct members members = {0};
    if (type->kind == TYPE_STRUCT) {
        members = type_members(type);
    } else {
        struct type element = type_element(type);
        for (uint64_t at = 0; element.size && at < type->size && members.count <= MOST_PARTS;
             at += element.size)
            vector_push(&members, (struct member){.type = element, .bit_offset = at * 8});
    }
    bool good = (members.count && !members.incomplete) ||
                error_set(err, ERR_USAGE, "%s has no fixed parts to show", type_name(type));
    for (size_t i = members.count; good && i--;) {
        struct member *member = &members.items[i];
        struct part part = {.object = whole->object};
        if (member->type.kind == TYPE_REFERENCE)
            member->type = (struct type){TYPE_POINTER, .size = WORD};
        good = object_member(&part.object, member, err);
        part.before = xasprintf("%s%s%s%s", i ? "" : whole->before, i ? ", " : "{",
                                member->name ? member->name : "", member->name ? "=" : "");
        part.after = i + 1 < members.count ? xstrdup("") : xasprintf("}%s", whole->after);
        vector_push(stack, part);
    }
    free(members.items);
    return good;
}

static bool add_compound(struct plan_side *side, struct object *object, struct error *err)
{
    part_stack stack = {0};
    vector_push(&stack, (struct part){*object, xstrdup(""), xstrdup("")});
    bool good = true;
    for (size_t visits = 0, shown = 0; stack.count; visits++) {
        struct part part = stack.items[--stack.count];
        if (good && (shown == MOST_PARTS || visits > (size_t)MOST_PARTS * MOST_PARTS))
            good = error_set(err, ERR_USAGE, "%s has more than %d parts; name those to capture",
                             type_name(&object->type), MOST_PARTS);
        if (good && is_compound(&part.object.type)) {
            good = push_parts(&stack, &part, err);
        } else if (good) {
            struct field *field = add_simple(side, &part.object, err);
            shown++;
            if ((good = field)) {
                field->before = part.before;
                field->after = part.after;
                continue;
            }
        }
        free(part.before);
        free(part.after);
    }
    free(stack.items);
    return good;
}

static void drop_fields(struct plan_side *side, size_t first)
{
    while (side->list.count > first) {
        struct field *field = &side->fields[--side->list.count];
        for (size_t i = 0; i < field->enumerators.count; i++)
            free(field->enumerators.items[i].name);
        free(field->enumerators.items);
        free(field->before);
        free(field->after);
    }
}

// `expression` gives the suffix and the condition. A value that is asked for twice is read once.
static bool add_value(struct plan_side *side, struct object *object, const char *name,
                      const struct expression *expression, struct error *err)
{
    for (size_t i = 0; i < side->values.count; i++)
        if (strcmp(side->values.items[i].name, name) == 0)
            return !expression->holds_if ||
                   condition_add(side, &side->values.items[i], expression, err);
    struct plan_value value = {.first = side->list.count};
    value.compound = !expression->override.kind && is_compound(&object->type);
    bool good = expression->override.kind
                    ? !!add_overridden(side, object, expression->override, err)
                : value.compound ? add_compound(side, object, err)
                                 : !!add_simple(side, object, err);
    value.count = (uint8_t)(side->list.count - value.first);
    if (!good || (expression->holds_if && !condition_add(side, &value, expression, err))) {
        drop_fields(side, value.first);
        return false;
    }
    value.name = xstrdup(name);
    vector_push(&side->values, value);
    return true;
}

static bool add_all(struct capture_plan *plan, struct signature *signature,
                    const struct expression *expression, struct error *err)
{
    if (!signature->typed)
        return error_set(err, ERR_USAGE,
                         "the function has no types in debug information; build it with -g, or "
                         "give arg1 to arg9 or return with a type, as in arg1:string");
    size_t count = signature->parameters.count;
    bool good = true;
    for (size_t i = 0; i < count + (signature->result.type.kind != TYPE_VOID); i++) {
        const struct parameter *parameter =
            i < count ? &signature->parameters.items[i] : &signature->result;
        SCOPED(free_pointer)
        char *name = parameter->name ? xstrdup(parameter->name) : xasprintf("arg%zu", i + 1);
        struct object object;
        struct error cause;
        if (!object_of_parameter(&object, parameter, &cause) ||
            !add_value(i < count ? &plan->entry : &plan->exit, &object, name, expression, &cause)) {
            struct error earlier = good ? (struct error){0} : *err;
            good = error_set(err, ERR_USAGE, "%.600s%s%.80s: %.300s", earlier.message,
                             good ? "" : "; ", name, cause.message);
        }
    }
    return good;
}

bool capture_plan_add(struct capture_plan *plan, struct signature *signature,
                      const struct expression *expression, struct error *err)
{
    if (!expression->root)
        return add_all(plan, signature, expression, err);
    struct object object;
    struct plan_side *side = strcmp(expression->root, "return") == 0 ? &plan->exit : &plan->entry;
    return object_of_expression(&object, signature, expression, err) &&
           add_value(side, &object, expression->text, expression, err);
}

static void side_free(struct plan_side *side)
{
    drop_fields(side, 0);
    for (size_t i = 0; i < side->values.count; i++)
        free(side->values.items[i].name);
    free(side->values.items);
}

void capture_plan_free(struct capture_plan *plan)
{
    side_free(&plan->entry);
    side_free(&plan->exit);
}
