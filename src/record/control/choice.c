#include "record/control/choice.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/pool.h"
#include "base/strings.h"
#include "base/units.h"
#include "format/counter.h"
#include "record/control/sandbox.h"
#include "symbols/functions.h"
#include "symbols/names.h"

const char *rule_option(enum rule_kind kind)
{
    return (const char *const[RULE_KINDS]){"only",  "skip",    "arg",       "trigger",
                                           "patch", "capture", "trigger-if"}[kind];
}

static size_t count_rules(const struct choice *choice, enum rule_kind kind)
{
    size_t count = 0;
    for (size_t i = 0; i < choice->rules.count; i++)
        count += choice->rules.items[i].kind == kind;
    return count;
}

static bool add_trigger(struct choice *choice, const char *text, struct error *err)
{
    const char *sign = strrchr(text, '>');
    if (!sign || sign == text)
        return error_set(err, ERR_USAGE,
                         "--trigger '%s' is not FUNCTION>DURATION; quote it, as in --trigger "
                         "'handle_request>10ms'",
                         text);
    if (count_rules(choice, RULE_TRIGGER) == ARENA_MAX_TRIGGERS)
        return error_set(err, ERR_USAGE,
                         "at most %d triggers fit; one pattern can cover many functions",
                         ARENA_MAX_TRIGGERS);
    SCOPED(free_pointer) char *duration = trimmed(sign + 1, strlen(sign + 1));
    struct error cause;
    uint64_t threshold;
    if (!parse_duration(duration, &threshold, &cause))
        return error_set(err, ERR_USAGE, "--trigger '%s': %.800s", text, cause.message);
    vector_push(&choice->rules, (struct rule){RULE_TRIGGER, trimmed(text, (size_t)(sign - text)),
                                              .threshold_ns = threshold});
    return true;
}

static bool add_capture(struct choice *choice, enum rule_kind kind, const char *text,
                        struct error *err)
{
    struct capture_rule *capture = xcalloc(1, sizeof *capture);
    bool parsed =
        (kind == RULE_CAPTURE ? capture_parse : capture_parse_condition)(capture, text, err);
    vector_push(&choice->rules,
                (struct rule){kind, xstrdup(parsed ? capture->pattern : ""), .capture = capture});
    return parsed;
}

static bool add_lines(struct choice *choice, enum rule_kind kind, FILE *file, const char *path,
                      struct error *err)
{
    SCOPED(free_pointer) char *line = NULL;
    size_t capacity = 0, before = choice->rules.count;
    for (ssize_t length; (length = getline(&line, &capacity, file)) > 0;) {
        if (strlen(line) != (size_t)length)
            return error_set(
                err, ERR_USAGE,
                "%s is not plain text; save it as UTF-8, with one pattern on each line", path);
        const char *text = skip_bom(line);
        while (*text) {
            size_t size = strcspn(text, "\r\n");
            char *pattern = trimmed(text, size);
            if (*pattern && *pattern != '#')
                vector_push(&choice->rules, (struct rule){.kind = kind, .pattern = pattern});
            else
                free(pattern);
            text += size + (text[size] != '\0');
        }
    }
    if (ferror(file))
        return error_errno(err, "cannot read the patterns in %s", path);
    return kind != RULE_ONLY || choice->rules.count > before ||
           error_set(err, ERR_USAGE,
                     "%s holds no pattern, so --only would trace nothing; put one on each line",
                     path);
}

bool choice_add(struct choice *choice, enum rule_kind kind, const char *text, struct error *err)
{
    if (kind == RULE_TRIGGER)
        return add_trigger(choice, text, err);
    if (kind == RULE_CAPTURE || kind == RULE_CONDITION)
        return add_capture(choice, kind, text, err);
    if (*text != '@') {
        vector_push(&choice->rules, (struct rule){.kind = kind, .pattern = xstrdup(text)});
        return true;
    }
    FILE *file = fopen(text + 1, "re");
    if (!file)
        return error_errno(err, "cannot read the patterns in %s", text + 1);
    bool read = add_lines(choice, kind, file, text + 1, err);
    fclose(file);
    return read;
}

bool choice_captures(const struct choice *choice)
{
    return count_rules(choice, RULE_CAPTURE) || count_rules(choice, RULE_CONDITION);
}

bool choice_check_captures(const struct choice *choice, struct binary *program, struct error *err)
{
    for (size_t i = 0; i < choice->rules.count; i++)
        if (choice->rules.items[i].capture &&
            !watches_check(program, choice->rules.items[i].capture, err))
            return false;
    return true;
}

void choice_configure(const struct choice *choice, struct arena_config *config)
{
    size_t triggers = 0;
    config->watching = choice_captures(choice);
    if (config->watching) // attaching has tried whatever the process has
        config->tried_filters = config->launched ? sandbox_own_filters_for_capture() : UINT32_MAX;
    config->selective = choice->rules.count != 0;
    for (size_t i = 0; i < choice->rules.count; i++)
        if (choice->rules.items[i].kind == RULE_TRIGGER)
            config->trigger_ticks[triggers++] =
                scale(choice->rules.items[i].threshold_ns, config->ticks_per_second, NS_PER_SECOND);
}

static bool asks_for_patches(const struct rule *rule)
{
    return rule->kind == RULE_PATCH ||
           (rule->kind != RULE_ONLY && rule->kind != RULE_SKIP && !rule->matched_sleds);
}

bool choice_wants_patches(const struct choice *choice)
{
    for (size_t i = 0; i < choice->rules.count; i++)
        if (asks_for_patches(&choice->rules.items[i]))
            return true;
    return false;
}

bool choice_may_patch(const struct choice *choice, struct binary *binary)
{
    for (size_t i = 0; i < choice->rules.count; i++)
        if (asks_for_patches(&choice->rules.items[i]) &&
            binary_may_match(binary, choice->rules.items[i].pattern))
            return true;
    return false;
}

static bool is_to_be_patched(const struct choice *choice, struct binary *binary, uint32_t id)
{
    for (size_t i = 0; i < choice->rules.count; i++)
        if (asks_for_patches(&choice->rules.items[i]) &&
            binary_function_matches(binary, id, choice->rules.items[i].pattern))
            return true;
    return false;
}

// --skip wins over --only, and the options that ask for more over both. Of two triggers the lower
// counts.
static uint16_t decide(struct choice *choice, struct binary *binary, uint32_t id, bool by_default)
{
    bool only = by_default, skip = false;
    uint16_t flags = 0, trigger = 0, triggers = 0;
    uint64_t lowest = UINT64_MAX;
    struct capture_list captures = {0};
    for (struct rule *rule = choice->rules.items; rule < choice->rules.items + choice->rules.count;
         rule++) {
        triggers += rule->kind == RULE_TRIGGER;
        if (!binary_function_matches(binary, id, rule->pattern))
            continue;
        rule->matched = true;
        rule->matched_sleds |= binary_function_has_sleds(binary, id);
        if (rule->kind == RULE_ONLY || rule->kind == RULE_PATCH) {
            only |= rule->kind == RULE_ONLY;
            bool names_one = pattern_is_exact(rule->pattern) &&
                             name_matches(rule->pattern, binary_function_name(binary, id));
            flags |= names_one ? CHOICE_PROTECTED : 0;
        } else if (rule->kind == RULE_SKIP) {
            skip = true;
        } else if (rule->kind == RULE_ARGUMENT) {
            flags |= FUNCTION_RECORDED | FUNCTION_ARGUMENT | CHOICE_PROTECTED;
        } else if (rule->capture) {
            vector_push(&captures, rule->capture);
        } else if (rule->threshold_ns < lowest) {
            flags |= FUNCTION_RECORDED | FUNCTION_TRIGGER | CHOICE_PROTECTED;
            lowest = rule->threshold_ns;
            trigger = triggers - 1;
        }
    }
    uint16_t watch =
        captures.count ? watches_add(&choice->watches, binary, id, &captures, lowest) : 0;
    free((void *)captures.items);
    flags |= captures.count ? FUNCTION_RECORDED | CHOICE_PROTECTED : 0;
    return flags | (only && !skip ? FUNCTION_RECORDED : 0) |
           (watch ?: trigger << FUNCTION_INDEX_SHIFT);
}

const uint16_t *choice_flags(struct choice *choice, struct catalog_file *file)
{
    if (!file->choices)
        file->choices = xcalloc(file->id_count + 1, sizeof *file->choices);
    bool by_default = !count_rules(choice, RULE_ONLY);
    uint32_t count = file->binary ? binary_function_count(file->binary) : file->id_count;
    while (file->chosen_count < MIN(count, file->id_count)) {
        uint32_t id = ++file->chosen_count;
        if (file->binary && !binary_function_has_sleds(file->binary, id) &&
            !is_to_be_patched(choice, file->binary, id))
            continue;
        if (file->binary && choice->rules.count)
            file->choices[id] = decide(choice, file->binary, id, by_default);
        else
            file->choices[id] = by_default ? FUNCTION_RECORDED : 0;
        choice->skipped_functions += !(file->choices[id] & FUNCTION_RECORDED);
    }
    return file->choices;
}

struct suggestions {
    struct near_names near;
    struct pool kept;
};

static bool suggest(void *context, const struct trace_function *function)
{
    struct suggestions *suggestions = context;
    near_names_offer(&suggestions->near, pool_string(&suggestions->kept, function->name));
    return false;
}

void choice_report_unmatched(const struct choice *choice, const struct catalog *catalog,
                             void (*say)(void *context, const char *sentence), void *context)
{
    for (size_t i = 0; i < choice->rules.count; i++) {
        const struct rule *rule = &choice->rules.items[i];
        if (rule->matched)
            continue;
        struct suggestions found = {.near.pattern = rule->pattern};
        for (size_t k = 0; k < catalog->files.count; k++) {
            struct binary *binary = catalog->files.items[k]->binary;
            for (uint32_t id = 1; binary && id <= binary_function_count(binary); id++)
                near_names_offer(&found.near, binary_function_name(binary, id));
            if (binary && asks_for_patches(rule))
                binary_find_symbol(binary, suggest, &found);
        }
        SCOPED(free_pointer) char *hint = near_names_hint(&found.near);
        pool_free(&found.kept);
        SCOPED(free_pointer)
        char *sentence =
            xasprintf("--%s '%s' matches no function%s", rule_option(rule->kind), rule->pattern,
                      *hint ? hint : "; `fluoro list PROGRAM` shows what can be traced");
        say(context, sentence);
    }
}

void choice_free(struct choice *choice)
{
    for (size_t i = 0; i < choice->rules.count; i++) {
        if (choice->rules.items[i].capture)
            capture_free(choice->rules.items[i].capture);
        free(choice->rules.items[i].capture);
        free(choice->rules.items[i].pattern);
    }
    watches_free(&choice->watches);
    free(choice->rules.items);
    *choice = (struct choice){0};
}
