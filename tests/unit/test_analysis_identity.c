#include "recording.h"

#include "analysis/compare/identity.h"

#define LOCAL(text, path, source, at)                                                       \
    {                                                                                       \
        .name = (text), .symbol = (text), .file = (path), .unit = (source), .address = (at) \
    }
#define GLOBAL(text, path) LOCAL(text, path, NULL, 0)
#define CATALOG(build, ...)                                          \
    (&(struct function_list){(struct trace_function[]){__VA_ARGS__}, \
                             &(struct trace_object){build, build},   \
                             COUNT_OF(((struct trace_function[]){__VA_ARGS__})), 1})

// `expected` has a digit for each function of `to`, or '-' for no match.
static void check(const struct function_list *from, const struct function_list *to,
                  const char *expected)
{
    SCOPED(free_pointer) uint32_t *matches = identity_match(from, to);
    char found[8] = "";
    for (size_t i = 0; i < to->function_count; i++)
        found[i] = (char)(matches[i] == TRACE_NONE ? '-' : '0' + matches[i]);
    assert_string_equal(found, expected);
}

static void namesakes_match_across_build_folders(void **state)
{
    (void)state;
    check(CATALOG("old", LOCAL("step", "/1/net/util.c", "util.c", 1),
                  LOCAL("step", "/1/disk/util.c", "util.c", 2), LOCAL("step", "/1/a.c", "a.c", 3)),
          CATALOG("new", LOCAL("step", "/2/x/a.c", "a.c", 1),
                  LOCAL("step", "/2/x/disk/util.c", "util.c", 3),
                  LOCAL("step", "/2/x/net/util.c", "util.c", 9)),
          "210");
    check(CATALOG("old", LOCAL("step", NULL, "u.c", 1), LOCAL("step", NULL, "u.c#2", 2)),
          CATALOG("new", LOCAL("step", NULL, "u.c#2", 3), LOCAL("step", NULL, "u.c", 4)), "10");
    check(CATALOG("old", LOCAL("min", "/1/h.h", "a.c", 1), LOCAL("min", "/1/h.h", "b.c", 2)),
          CATALOG("new", LOCAL("min", "/2/h.h", "b.c", 1), LOCAL("min", "/2/h.h", "a.c", 2)), "10");
    check(CATALOG("old", LOCAL("step", NULL, "a.c", 1), LOCAL("step", NULL, "b.c", 2)),
          CATALOG("new", LOCAL("step", NULL, "b.c", 1)), "1");
}

static void a_lone_name_survives_renaming_and_cloning(void **state)
{
    (void)state;
    check(CATALOG("old", GLOBAL("main", "v1.c"), LOCAL("step", "v1.c", "v1.c", 1),
                  GLOBAL("gone", "v1.c")),
          CATALOG("new", LOCAL("step [clone .isra.0]", "v2.c", "v2.c", 2), GLOBAL("main", "v2.c"),
                  GLOBAL("added", "v2.c")),
          "10-");
    check(CATALOG("old", GLOBAL("f", "a.c")),
          CATALOG("new", LOCAL("f [clone .part.0]", "a.c", "a.c", 1), GLOBAL("f", "a.c")), "-0");
}

static void namesakes_that_ran_in_different_recordings_stay_apart(void **state)
{
    (void)state;
    check(CATALOG("same", LOCAL("step", NULL, "u.c", 1)),
          CATALOG("same", LOCAL("step", NULL, "u.c", 2)), "-");
    check(CATALOG("old", LOCAL("step", "/1/a.c", "a.c", 1)),
          CATALOG("new", GLOBAL("other", "/2/a.c"), LOCAL("step", "/2/b.c", "b.c", 1)), "--");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(namesakes_match_across_build_folders),
        cmocka_unit_test(a_lone_name_survives_renaming_and_cloning),
        cmocka_unit_test(namesakes_that_ran_in_different_recordings_stay_apart),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
