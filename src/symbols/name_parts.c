#include "symbols/name_parts.h"

#include <ctype.h>
#include <string.h>

#include "base/strings.h"
#include "format/compiler.h"

#define ANONYMOUS "(anonymous namespace)"

static bool is_word_character(char c)
{
    return isalnum((unsigned char)c) || c == '_' || c == '$' || (unsigned char)c >= 0x80;
}

// The end of the symbol that follows the word `operator`, so that it is not taken for a bracket.
static size_t skip_operator(const char *name, size_t at)
{
    static const char *const symbols[] = {"()", "[]",  "<=>", "<<=", "<< ", "<<",  "<=", "< ",
                                          "<",  ">>=", ">>",  ">=",  ">",   "->*", "->", "\"\" "};
    // LLVM leaves no space between `operator<` and its template arguments.
    if (after_prefix(name + at, "<<") && is_word_character(name[at + 2]))
        return at + 1;
    for (size_t i = 0; i < COUNT_OF(symbols); i++)
        if (after_prefix(name + at, symbols[i]))
            return at + strlen(symbols[i]);
    return at + strspn(name + at, "+-*/%^&|~!=,");
}

// The end of the word, operator name, comparison, module or character at `at`.
static size_t skip_atom(const char *name, size_t at)
{
    if (after_prefix(name + at, ANONYMOUS))
        return at + strlen(ANONYMOUS);
    if (after_prefix(name + at, "->") || after_prefix(name + at, "::"))
        return at + 2;
    static const char *const whole[] = {" < ", " <= ", " << ", " >= ", " <=> ", "friend "};
    for (size_t i = 0; i < COUNT_OF(whole); i++)
        if (name[at] == whole[i][0] && after_prefix(name + at, whole[i]))
            return at + strlen(whole[i]);
    size_t end = at + (name[at] == '@');
    // A module's name has dots, and a colon before its partition.
    while (is_word_character(name[end]) ||
           (name[at] == '@' && (name[end] == '.' || (name[end] == ':' && name[end + 1] != ':'))))
        end++;
    if (end - at == strlen("operator") && after_prefix(name + at, "operator"))
        return skip_operator(name, end);
    return MAX(end, at + 1);
}

// After an operand, as in `(N)<(4)`, it is a comparison.
static bool opens_angle(const char *name, size_t at)
{
    bool after_operand =
        at >= 2 && (name[at - 1] == '}' || (name[at - 1] == ')' && name[at - 2] != '('));
    return name[at] == '<' && !after_operand;
}

static bool opens_group(const char *name, size_t at)
{
    if (name[at] == '(')
        return !after_prefix(name + at, ANONYMOUS);
    return name[at] == '[' || name[at] == '{' || opens_angle(name, at);
}

// The end of the atom or the bracketed group at `at`. Within other brackets, `<` and `>` may be
// comparisons, and are passed over.
static size_t skip_token(const char *name, size_t at, size_t end)
{
    size_t angles = 0, others = 0;
    do {
        if (opens_group(name, at) && name[at] != '<')
            others++;
        else if (others && strchr(")]}", name[at]))
            others--;
        else if (!others && opens_angle(name, at))
            angles++;
        else if (!others && angles && name[at] == '>')
            angles--;
        at = skip_atom(name, at);
    } while (at < end && (angles || others));
    return MIN(at, end);
}

static size_t skip_qualifiers(const char *name, size_t at)
{
    static const char *const qualifiers[] = {" const", " volatile", " restrict", " &&", " &"};
    for (size_t i = 0; i < COUNT_OF(qualifiers); i++)
        if (after_prefix(name + at, qualifiers[i]))
            at += strlen(qualifiers[i]);
    return at;
}

static bool is_declarator(const char *name, size_t at)
{
    return (name[at + 1] == '*' || name[at + 1] == '&') && at && strchr(" *&", name[at - 1]);
}

// The end of the `requires` clause at `at`, if there is one. It runs to `end`, unless a lambda that
// is local to the constrained function follows.
static size_t skip_constraint(const char *name, size_t at, size_t end)
{
    if (!after_prefix(name + at, " requires "))
        return at;
    while (at < end && !after_prefix(name + at, "::'") && !after_prefix(name + at, "::$_") &&
           !after_prefix(name + at, "::operator()"))
        at = skip_token(name, at, end);
    return at;
}

struct name_parts name_split(const char *name)
{
    const char *clone = strstr(name, " [clone ");
    size_t end = clone ? (size_t)(clone - name) : strlen(name);
    struct name_parts parts = {.clone = end};
    bool in_operator = false; // whose name may have spaces: `operator unsigned int`
    for (size_t at = 0, next; at < end; at = next) {
        next = skip_token(name, at, end);
        if (name[at] == '(' && !in_operator && is_declarator(name, at)) {
            // A function that returns a pointer to a function sits inside its return type.
            next = at + 1 + strspn(name + at + 1, "*&");
            parts.base = parts.last = next;
        } else if (name[at] == '(' && opens_group(name, at) && at > parts.base) {
            size_t constraint = skip_qualifiers(name, next);
            size_t after = skip_constraint(name, constraint, end);
            if (after >= end || name[after] == ')') {
                parts.parameters = at;
                parts.qualifiers = next;
                parts.constraint = after > constraint ? constraint : end;
                return parts;
            }
            in_operator &= !after_prefix(name + after, "::");
            next = after;
        } else if (after_prefix(name + at, "operator") && !is_word_character(name[at + 8])) {
            in_operator = true;
        } else if (after_prefix(name + at, "thunk to ")) {
            parts.base = 0; // a thunk is not the function that it leads to
            next = at + strlen("thunk to ");
        } else if (after_prefix(name + at, " requires ")) {
            next = skip_constraint(name, at, end); // that of a lambda
        } else if (name[at] == ' ' && !in_operator) {
            parts.base = parts.last = next;
        } else if (after_prefix(name + at, "::") && !in_operator && name[next] != '<') {
            parts.last = next;
        }
    }
    // With no parameter list there is no return type.
    parts.base = 0;
    parts.parameters = parts.qualifiers = parts.constraint = end;
    return parts;
}

static char *put_elided(char *out, const char *group, size_t size)
{
    static const char dots[] = "...";
    if (size <= strlen(dots) + 2)
        return mempcpy(out, group, size);
    *out++ = group[0];
    out = mempcpy(out, dots, strlen(dots));
    *out++ = group[size - 1];
    return out;
}

char *name_copy(char *out, const char *name, size_t from, size_t to, unsigned omissions)
{
    const char *start = out;
    size_t outer_end = 0; // of the outermost template arguments that are being copied
    for (size_t at = from, next; at < to; at = next) {
        // A leading `<` opens Rust's `<Type as Trait>`, which is the name itself.
        bool arguments = at && opens_angle(name, at);
        bool inner = arguments && at < outer_end;
        bool omit =
            (arguments && omissions & OMIT_TEMPLATE_ARGUMENTS) ||
            (omissions & OMIT_TAGS && (after_prefix(name + at, "[abi:") || name[at] == '@'));
        bool elide = (arguments && omissions & ELIDE_TEMPLATE_ARGUMENTS) ||
                     (inner && omissions & ELIDE_INNER_TEMPLATE_ARGUMENTS) ||
                     (name[at] == '(' && omissions & ELIDE_PARAMETERS && opens_group(name, at));
        if (!omit && !elide && arguments && !inner)
            outer_end = skip_token(name, at, to);
        next = omit || elide ? skip_token(name, at, to) : MIN(skip_atom(name, at), to);
        if (omit && arguments && out >= start + 2 && memcmp(out - 2, "::", 2) == 0)
            out -= 2; // Rust's `f::<T>`
        else if (!omit)
            out =
                elide ? put_elided(out, name + at, next - at) : mempcpy(out, name + at, next - at);
    }
    *out = '\0';
    return out;
}
