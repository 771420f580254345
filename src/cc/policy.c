#include "cc/policy.h"

#include <ctype.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

// CRC-32, by which clang assigns a function to its group. The shim cannot link zlib.
static uint32_t checksum(uint32_t sum, const char *text)
{
    sum = ~sum;
    for (; *text; text++) {
        sum ^= (unsigned char)*text;
        for (int bit = 0; bit < 8; bit++)
            sum = (sum >> 1) ^ (sum & 1 ? 0xedb88320 : 0);
    }
    return ~sum;
}

// `fun:GLOB`, `fun:GLOB=arg1` or `src:GLOB`.
static bool add_rule(struct policy *policy, char *line, enum demand demand)
{
    const char *kind = strsep(&line, ":");
    if (!line)
        return false;
    const char *glob = strsep(&line, "=");
    if (line && strcmp(line, "arg1") == 0 && demand == DEMAND_ALWAYS)
        demand = DEMAND_ARGUMENT;
    if (demand != DEMAND_NONE && listed(kind, "fun src"))
        vector_push(&policy->rules, (struct rule){xstrdup(glob), kind[0] == 's', demand});
    return true;
}

// `demand` is what the lines before any section ask for.
static bool add_list(struct policy *policy, const char *path, enum demand demand, struct error *err)
{
    SCOPED(free_pointer) char *text = slurp_file(path, NULL);
    if (!text)
        return error_errno(err, "cannot read the attribute list %s", path);
    policy->digest = checksum(policy->digest, text);
    char *rest = (char *)skip_bom(text);
    for (unsigned number = 1; rest; number++) {
        const char *whole = strsep(&rest, "\n");
        SCOPED(free_pointer) char *line = trimmed(whole, strlen(whole));
        if (strcmp(line, "[always]") == 0)
            demand = DEMAND_ALWAYS;
        else if (strcmp(line, "[never]") == 0)
            demand = DEMAND_NEVER;
        else if (line[0] == '[')
            demand = DEMAND_NONE;
        else if (line[0] && line[0] != '#' && !add_rule(policy, line, demand))
            return error_set(err, ERR_DATA,
                             "%s:%u: expected [always], [never], fun:GLOB or src:GLOB", path,
                             number);
    }
    return true;
}

static bool add_bundle(struct policy *policy, const char *list, struct error *err)
{
    SCOPED(free_pointer) char *copy = xstrdup(list);
    policy->has_bundle = true;
    for (char *rest = copy; rest;) {
        const char *kind = strsep(&rest, ",");
        if (!listed(kind, "all none function function-entry function-exit custom typed"))
            return error_set(err, ERR_USAGE,
                             "'%s' is not an instrumentation bundle; use all, none, function, "
                             "function-entry, function-exit, custom or typed",
                             kind);
        if (strcmp(kind, "none") == 0)
            policy->bundle_entries = policy->bundle_exits = false;
        policy->bundle_entries |= listed(kind, "all function function-entry");
        policy->bundle_exits |= listed(kind, "all function function-exit");
    }
    return true;
}

static bool set_number(unsigned long *number, const char *option, struct error *err)
{
    const char *text = strchr(option, '=') + 1;
    char *end;
    *number = strtoul(text, &end, 10);
    if (!isdigit((unsigned char)*text) || *end)
        return error_set(err, ERR_USAGE, "%s: expected a whole number", option);
    return true;
}

// These steer clang's link step, its index and its event builtins.
static bool has_no_effect(const char *option)
{
    const char *name = strstr(option, "xray-");
    return name && (after_prefix(name, "xray-modes=") ||
                    listed(name, "xray-link-deps xray-shared xray-function-index "
                                 "xray-always-emit-customevents xray-always-emit-typedevents"));
}

const char *policy_list_path(const char *option)
{
    const char *path = after_prefix(option, "-fxray-attr-list=");
    path = path ?: after_prefix(option, "-fxray-always-instrument=");
    return path ?: after_prefix(option, "-fxray-never-instrument=");
}

bool policy_add_option(struct policy *policy, const char *option, struct error *err)
{
    const char *value;
    if (after_prefix(option, "-fxray-instruction-threshold="))
        return set_number(&policy->threshold, option, err);
    if (after_prefix(option, "-fxray-function-groups="))
        return set_number(&policy->groups, option, err);
    if (after_prefix(option, "-fxray-selected-function-group="))
        return set_number(&policy->selected_group, option, err);
    if ((value = policy_list_path(option)))
        return add_list(policy, value,
                        after_prefix(option, "-fxray-never-") ? DEMAND_NEVER : DEMAND_ALWAYS, err);
    if ((value = after_prefix(option, "-fxray-instrumentation-bundle=")))
        return add_bundle(policy, value, err);

    if (listed(option, "-fxray-instrument -fno-xray-instrument"))
        policy->disabled = option[2] == 'n';
    else if (listed(option, "-fxray-ignore-loops -fno-xray-ignore-loops"))
        policy->ignore_loops = option[2] == 'x';
    else if (strcmp(option, "-pg") == 0)
        policy->keep_hooks = true;
    else if (!has_no_effect(option) && !after_prefix(option, "digest="))
        return error_set(err, ERR_USAGE, "%s is not an XRay option that GCC builds can take",
                         option);
    return true;
}

// The strongest demand among the rules of one kind that match.
static enum demand match_rules(const struct policy *policy, const char *text, bool by_source)
{
    enum demand demand = DEMAND_NONE;
    for (size_t i = 0; i < policy->rules.count; i++) {
        const struct rule *rule = &policy->rules.items[i];
        if (rule->by_source == by_source && fnmatch(rule->glob, text, 0) == 0)
            demand = MAX(demand, rule->demand);
    }
    return demand;
}

struct verdict policy_judge(const struct policy *policy, const struct candidate *function)
{
    // A clone such as parse.constprop.0 goes by the name of its source function.
    SCOPED(free_pointer) char *name = xstrdup(function->name);
    name[strcspn(name, ".")] = '\0';
    enum demand demand = function->demand;
    if (demand == DEMAND_NONE)
        demand = match_rules(policy, function->source, true);
    if (demand == DEMAND_NONE)
        demand = match_rules(policy, name, false);

    bool large = function->instructions >= policy->threshold || policy->threshold == 1 ||
                 (function->has_loop && !policy->ignore_loops);
    bool selected =
        policy->groups < 2 || checksum(0, name) % policy->groups == policy->selected_group;
    bool always = demand >= DEMAND_ALWAYS;
    bool wanted = !policy->disabled && (always || (demand == DEMAND_NONE && large && selected));
    return (struct verdict){
        .entries = wanted && (!policy->has_bundle || policy->bundle_entries),
        .exits = wanted && (!policy->has_bundle || policy->bundle_exits),
        .always = always,
        .logs_argument = demand == DEMAND_ARGUMENT,
    };
}

void policy_free(struct policy *policy)
{
    for (size_t i = 0; i < policy->rules.count; i++)
        free(policy->rules.items[i].glob);
    free(policy->rules.items);
}
