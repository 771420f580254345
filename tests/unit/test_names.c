#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

#include <cmocka.h>

#include "base/memory.h"
#include "symbols/names.h"

static void symbols_are_demangled(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"main", "main"},
        {"", ""},
        {"_ZN2ns1fEi", "ns::f(int)"},
        {"_Z1fi.isra.0", "f(int) [clone .isra.0]"},
        {"parse.constprop.3.isra.0", "parse [clone .constprop.3] [clone .isra.0]"},
        {"parse.part.0.lto_priv.1", "parse [clone .part.0]"},
        {"parse.llvm.1234567", "parse"},
        {"_ZL1fv.__uniq.99.llvm.12", "f()"},
        {"nested.0", "nested"},
        {"_Z4taskv.resume", "task() [clone .resume]"},
        {"_ZN3net5serveEPNS_21_ZN3net5serveEi.FrameE.actor", "net::serve(int) [clone .actor]"},
        {"_Z2stP13_ZL2stv.Frame.destroy.cold", "st() [clone .destroy] [clone .cold]"},
        {"_ZN3geoW6shapes4areaEi", "geo::area@shapes(int)"},
        {"_ZN3app7by_autoITnDaLi5EEEvv", "void app::by_auto<5>()"},
        {"_ZN3app4tailIiEEvT_QltstS1_Li9E", "void app::tail<int>(int) requires sizeof (int) < 9"},
        {"_ZZ4mainENK3$_0clIiEEDaRT_", "auto main::$_0::operator()<int>(int&) const"},
        {"i", "i"},
        {"_GLOBAL__sub_I_main.cc", "_GLOBAL__sub_I_main.cc"},
        {".omp_outlined.", ".omp_outlined."},
        {"api@@V_1.2", "api"},
        {"_Znot", "_Znot"},
        {"_Run", "_Run"},
        {"_ZN4demo4work17h0123456789abcdefE", "demo::work"},
        {"_ZN43_$LT$demo..A$u20$as$u20$core..ops..Drop$GT$4drop17h0123456789abcdefE.llvm.7",
         "<demo::A as core::ops::Drop>::drop"},
        {"_RNvCs15kBYyAo9fc_7mycrate7example", "mycrate::example"},
        {"_RNvCs15kBYyAo9fc_7mycrate7example.llvm.9", "mycrate::example"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        SCOPED(free_pointer) char *name = name_demangle(cases[i][0]);
        assert_string_equal(name, cases[i][1]);
    }
}

static void long_symbols_are_demangled(void **state)
{
    (void)state;
    char symbol[3000] = "_Z2990";
    memset(symbol + 6, 'f', 2990);
    symbol[2996] = 'i';
    SCOPED(free_pointer) char *name = name_demangle(symbol);
    assert_string_equal(name + 2989, "f(int)");
}

// Each parameter holds the one before it twice, so the name would have 2^30 parts.
static void a_symbol_that_explodes_stays_mangled(void **state)
{
    (void)state;
    char symbol[1000] = "_Z1f1AIiiE";
    for (const char *last = "0123456789ABCDEFGHIJKLMNOPQRST"; *last; last++)
        snprintf(symbol + strlen(symbol), 16, "S_IS%c_S%c_E", *last, *last);
    SCOPED(free_pointer) char *name = name_demangle(symbol);
    assert_string_equal(name, symbol);
}

static void nasty_names_come_apart(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"f(int) const && [clone .cold]", "f"},
        {"std::vector<int, A<int> > ns::make<int>(int (*)(char))", "ns::make<int>"},
        {"(anonymous namespace)::f(int)", "(anonymous namespace)::f"},
        {"void (anonymous namespace)::f<int>()", "(anonymous namespace)::f<int>"},
        {"A::name[abi:cxx11]() const", "A::name"},
        {"A::operator()(int)", "A::operator()"},
        {"A::operator[](int)", "A::operator[]"},
        {"A::operator->() const", "A::operator->"},
        {"operator<<(std::ostream&, A const&)", "operator<<"},
        {"bool operator< <int>(A<int>, A<int>)", "operator< <int>"},
        {"bool operator><int>(A<int>, A<int>)", "operator><int>"},
        {"operator new[](unsigned long)", "operator new[]"},
        {"A::operator unsigned int() const", "A::operator unsigned int"},
        {"A::operator void (*)()() const", "A::operator void (*)()"},
        {"operator\"\" _km(long double)", "operator\"\" _km"},
        {"int operators::f<int>()", "operators::f<int>"},
        {"main::{lambda(int)#1}::operator()(int) const", "main::{lambda(int)#1}::operator()"},
        {"auto A::f() const::{lambda(auto:1)#1}::operator()<int>(int) const",
         "A::f() const::{lambda(auto:1)#1}::operator()<int>"},
        {"decltype ({parm#1}+{parm#2}) add<int>(int, int)", "add<int>"},
        {"std::enable_if<(3)<(4), int>::type pick<3>()", "pick<3>"},
        {"std::enable_if<((5)>(4)), int>::type pick<5>()", "pick<5>"},
        {"void (*handler<int>(int))(char)", "handler<int>"},
        {"non-virtual thunk to A::f()", "non-virtual thunk to A::f"},
        {"TLS init function for x", "TLS init function for x"},
        {"<demo::A as core::ops::Drop>::drop", "<demo::A as core::ops::Drop>::drop"},
        {"core::ptr::drop_in_place<fn() -> i32>", "core::ptr::drop_in_place<fn() -> i32>"},
        {"parse [clone .isra.0]", "parse"},
        {"bool A::operator<<int>(int)", "A::operator<<int>"},
        {"A& A::operator<<<int>(int)", "A::operator<<<int>"},
        {"std::enable_if<2 <= 4 && 1 << 1 < 4, int>::type le<2>()", "le<2>"},
        {"void tail<int>(int) requires sizeof (int) < 9", "tail<int>"},
        {"Box<int>::m() const & requires std::integral<T> [clone .cold]", "Box<int>::m"},
        {"Box<int>::friend f(Box<int>) requires true", "Box<int>::friend f"},
        {"f() requires C<T>::'lambda'(int)::operator()(int) const",
         "f() requires C<T>::'lambda'(int)::operator()"},
        {"main::$_1::operator()(int) const", "main::$_1::operator()"},
        {"geo::Shape@shapes.flat:part::area(int)", "geo::Shape::area"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        SCOPED(free_pointer) char *bare = name_bare(cases[i][0]);
        assert_string_equal(bare, cases[i][1]);
        assert_true(name_matches(cases[i][0], cases[i][0]));
        assert_true(name_matches(cases[i][1], cases[i][0]));
    }
}

static void patterns_match_each_form_and_no_other(void **state)
{
    (void)state;
    static const char name[] =
        "std::string ns::Box<int>::get[abi:x]<char>(char*) const [clone .cold]";
    static const char *const hits[] = {
        "ns::Box::get",
        "ns::Box<int>::get<char>",
        "ns::Box::get(char*)",
        "ns::*",
        "*::get",
        "ns::Box<int>::get<char>(char*) const",
        "*(char*)",
        "std::string ns::Box::get",
        "ns::Bo[xy]::g?t",
    };
    static const char *const misses[] = {"get", "ns::Box", "std::*", "ns::Box::get(int)", ""};
    for (size_t i = 0; i < COUNT_OF(hits); i++)
        if (!name_matches(hits[i], name))
            fail_msg("%s should match", hits[i]);
    for (size_t i = 0; i < COUNT_OF(misses); i++)
        if (name_matches(misses[i], name))
            fail_msg("%s should not match", misses[i]);
    assert_true(name_matches("geo::area", "geo::area@shapes(int)"));
    assert_true(name_matches("geo::area@shapes", "geo::area@shapes(int)"));
    assert_true(name_matches("f(A<B<int> >)", "f(A<B<int>>)"));
    assert_true(name_matches("f(A<B<int>>)", "f(A<B<int> >)"));
    assert_true(name_matches("demo::sum", "demo::sum::<i32>"));
    assert_true(name_matches("id&(*H(a[&", "id&(*H(a[&"));
    assert_false(name_matches("main", "main::{lambda()#1}::operator()() const"));
    assert_false(name_matches("A::operator\\*", "A::operator+(int)"));
    assert_true(name_matches("A::operator\\*", "A::operator*(int)"));
}

static void exact_patterns_are_known(void **state)
{
    (void)state;
    assert_true(pattern_is_exact("A::operator[]") && pattern_is_exact("f(char const*, int**)"));
    assert_true(pattern_is_exact("A::operator\\*"));
    assert_false(pattern_is_exact("f*") || pattern_is_exact("f(*)") || pattern_is_exact("f[12]"));
}

static void files_and_libraries_match_by_their_ends(void **state)
{
    (void)state;
    const struct trace_function f = {"file::open()", "_ZN4file4openEv", .file = "/src/net/io.c"};
    static const char *const hits[] = {"file:io.c", "file:net/*", "file:/src/net/io.c",
                                       "lib:libz*", "file::open", "_ZN4file4openEv"};
    static const char *const misses[] = {"file:o.c", "file:net", "lib:io.c", "io.c"};
    for (size_t i = 0; i < COUNT_OF(hits); i++)
        assert_true(function_matches(hits[i], &f, "/lib/libz.so"));
    for (size_t i = 0; i < COUNT_OF(misses); i++)
        assert_false(function_matches(misses[i], &f, "/lib/libz.so"));
}

static void names_shorten_by_steps(void **state)
{
    (void)state;
    static const char name[] = "void ns::Map<Key<long long>, int>::put<bool>(Pair<Key<int>, int>&)";
    static const struct {
        size_t width;
        const char *shown;
    } cases[] = {
        {80, name},
        {62, "ns::Map<Key<long long>, int>::put<bool>(Pair<Key<int>, int>&)"},
        {48, "ns::Map<Key<...>, int>::put<bool>(Pair<...>&)"},
        {40, "ns::Map<Key<...>, int>::put<bool>(...)"},
        {30, "ns::Map<...>::put<...>(...)"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        SCOPED(free_pointer) char *shown = name_shorten(name, cases[i].width);
        assert_string_equal(shown, cases[i].shown);
    }
    static const char method[] = "outer::inner::deeper::Parser<int>::read_whole_token(int) const";
    for (size_t width = strlen("read_whole_token"); width < sizeof method; width++) {
        SCOPED(free_pointer) char *shown = name_shorten(method, width);
        assert_true(strlen(shown) <= width);
        assert_non_null(strstr(shown, "read_whole_token"));
    }
    SCOPED(free_pointer) char *tiny = name_shorten(method, 12);
    assert_int_equal(strlen(tiny), 12);
    SCOPED(free_pointer) char *escaped = name_shorten("a\033b", 12);
    assert_string_equal(escaped, "a\\x1bb");
}

static void rust_files_keep_their_folder(void **state)
{
    (void)state;
    assert_string_equal(source_short_path("/app/net/io.c"), "io.c");
    assert_string_equal(source_short_path("/app/src/parser/mod.rs"), "parser/mod.rs");
    assert_string_equal(source_short_path("/crates/serde/src/lib.rs"), "serde/src/lib.rs");
    assert_string_equal(source_short_path("src/main.rs"), "src/main.rs");
    assert_string_equal(source_short_path("a.rs"), "a.rs");
}

static void near_names_are_offered(void **state)
{
    (void)state;
    static const char *const names[] = {
        "main", "parse_line", "ns::parse(int)", "ns::parse(char)", "handle_request", "sparse"};
    static const char *const cases[][2] = {
        {"prase", "; did you mean ns::parse or sparse?"},
        {"handel_request", "; did you mean handle_request?"},
        {"request", "; did you mean handle_request?"},
        {"zzzzzz", ""},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct near_names near = {.pattern = cases[i][0]};
        for (size_t j = 0; j < COUNT_OF(names); j++)
            near_names_offer(&near, names[j]);
        SCOPED(free_pointer) char *hint = near_names_hint(&near);
        assert_string_equal(hint, cases[i][1]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(symbols_are_demangled),
        cmocka_unit_test(long_symbols_are_demangled),
        cmocka_unit_test(a_symbol_that_explodes_stays_mangled),
        cmocka_unit_test(rust_files_keep_their_folder),
        cmocka_unit_test(nasty_names_come_apart),
        cmocka_unit_test(patterns_match_each_form_and_no_other),
        cmocka_unit_test(exact_patterns_are_known),
        cmocka_unit_test(files_and_libraries_match_by_their_ends),
        cmocka_unit_test(names_shorten_by_steps),
        cmocka_unit_test(near_names_are_offered),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
