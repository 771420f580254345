#include "record/control/watches.h"

#include <stdlib.h>

#include "format/counter.h"
#include "symbols/binary.h"
#include "symbols/functions.h"
#include "symbols/names.h"

enum { MOST_REFUSALS = 20 };

static void refuse(struct watches *watches, const char *values, const char *function,
                   const char *why)
{
    size_t count = watches->refusals.count;
    if (count < MOST_REFUSALS)
        vector_push(
            &watches->refusals,
            (struct refused_value){xasprintf("%s of %s", values, function), .why = xstrdup(why)});
    else if (count == MOST_REFUSALS)
        vector_push(&watches->refusals,
                    (struct refused_value){
                        xstrdup("values of further functions"),
                        .why = xasprintf("only the first %d refusals are listed", MOST_REFUSALS)});
}

uint16_t watches_add(struct watches *watches, struct binary *binary, uint32_t id,
                     const struct capture_list *captures, uint64_t trigger_ns)
{
    const char *name = binary_function_name(binary, id);
    uint32_t number = (uint32_t)watches->plans.count;
    if (number == MOST_WATCHES) {
        SCOPED(free_pointer)
        char *why = xasprintf("at most %d functions can have values captured", MOST_WATCHES);
        refuse(watches, "the values", name, why);
        return 0;
    }
    const struct function *function = function_of(binary, id);
    SCOPED(signature_free)
    struct signature signature = signature_read(binary, function->address, function->symbol);
    struct capture_plan *plan = xcalloc(1, sizeof *plan);
    for (size_t i = 0; i < captures->count; i++) {
        for (size_t k = 0; k < captures->items[i]->expressions.count; k++) {
            const struct expression *expression = &captures->items[i]->expressions.items[k];
            struct error cause;
            if (capture_plan_add(plan, &signature, expression, &cause))
                continue;
            SCOPED(free_pointer)
            char *what = expression->root ? xasprintf("the value %s", expression->text)
                                          : xstrdup("some values");
            refuse(watches, what, name, cause.message);
        }
    }
    if (!plan->entry.list.count && !plan->exit.list.count) {
        capture_plan_free(plan);
        free(plan);
        return 0;
    }
    plan->entry.list.id = plan_side_id(number, false);
    plan->exit.list.id = plan_side_id(number, true);
    vector_push(&watches->plans, plan);
    uint64_t trigger_ticks = trigger_ns == UINT64_MAX
                                 ? UINT64_MAX
                                 : scale(trigger_ns, watches->ticks_per_second, NS_PER_SECOND);
    // No probe looks here before its function has the flags that we return.
    watches->table[number] = (struct watch){trigger_ticks, plan->entry.list, plan->exit.list};
    return (uint16_t)(FUNCTION_VALUES | FUNCTION_TRIGGER | number << FUNCTION_INDEX_SHIFT);
}

struct check {
    struct binary *binary;
    const char *pattern;
    const struct expression *expression;
    struct error first; // why it did not suit the first function
};

// For `*`, any one value will do.
static bool suits(void *context, const struct trace_function *function)
{
    struct check *check = context;
    if (!function_matches(check->pattern, function, check->binary->object.path))
        return false;
    SCOPED(signature_free)
    struct signature signature = signature_read(check->binary, function->address, function->symbol);
    SCOPED(capture_plan_free) struct capture_plan plan = {0};
    struct error cause;
    if (capture_plan_add(&plan, &signature, check->expression, &cause) || plan.entry.list.count ||
        plan.exit.list.count)
        return true;
    if (!check->first.kind)
        error_set(&check->first, ERR_USAGE, "cannot capture %.100s of %.200s: %.700s",
                  check->expression->text, function->name, cause.message);
    return false;
}

bool watches_check(struct binary *binary, const struct capture_rule *capture, struct error *err)
{
    for (size_t i = 0; i < capture->expressions.count; i++) {
        struct check check = {binary, capture->pattern,
                              .expression = &capture->expressions.items[i]};
        if (!binary_find_symbol(binary, suits, &check) && check.first.kind) {
            *err = check.first;
            return false;
        }
    }
    return true;
}

void watches_warn(struct watches *watches, void (*warn)(const char *sentence))
{
    for (; watches->warned < watches->refusals.count; watches->warned++) {
        const struct refused_value *refusal = &watches->refusals.items[watches->warned];
        SCOPED(free_pointer)
        char *sentence = xasprintf("cannot capture %s: %s", refusal->what, refusal->why);
        warn(sentence);
    }
}

void watches_report(const struct watches *watches, struct trace_writer *writer)
{
    for (size_t i = 0; i < watches->refusals.count; i++)
        trace_writer_missing(writer, watches->refusals.items[i].what, "%s",
                             watches->refusals.items[i].why);
}

void watches_free(struct watches *watches)
{
    for (size_t i = 0; i < watches->plans.count; i++) {
        capture_plan_free(watches->plans.items[i]);
        free(watches->plans.items[i]);
    }
    for (size_t i = 0; i < watches->refusals.count; i++) {
        free(watches->refusals.items[i].what);
        free(watches->refusals.items[i].why);
    }
    free(watches->plans.items);
    free(watches->refusals.items);
}
