"""--capture and --trigger-if: the values are the program's, or are refused."""

import json

import pytest
from harness import Project
from random_signatures import Program, comparable

BUILDS = [(compiler, level) for compiler in ("gcc", "clang-22") for level in ("-O0", "-O2")]


@pytest.fixture(scope="module", params=BUILDS, ids="".join)
def values(request, tmp_path_factory):
    compiler, level = request.param
    project = Project(tmp_path_factory.mktemp("values"))
    return project.build("capture/values.cc", level, "-std=c++17", compiler=compiler)


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    return Project(tmp_path_factory.mktemp("one")).build("capture/values.cc", "-std=c++17")


def capturing(*captures):
    return [word for capture in captures for word in ("--capture", capture)]


def captured(project, function):
    """Each call's values, in the order of the calls."""
    calls = project.json("slowest", function)["calls"]
    return [call["values"] for call in sorted(calls, key=lambda call: call["start_ns"])]


@pytest.mark.parametrize(("compiler", "level"), [*BUILDS, ("clang-14", "-O2")])
@pytest.mark.parametrize("seed", [1, 2])
def test_random_signatures(project, compiler, level, seed):
    generated = Program(seed)
    built = project.build(project.write("random.c", generated.source), level, compiler=compiler)
    options = capturing(*(f"{f}@{','.join(paths)}" for f, paths in generated.expressions.items()))
    printed = generated.printed(project.record(*options, built).stdout)
    for function, kinds in generated.expressions.items():
        [got] = captured(project, function)
        assert {path: comparable(kinds[path], got[path]) for path in got} == printed[function]


@pytest.mark.parametrize("strip", ["--strip-debug", "--strip-all"])
def test_types_come_from_a_separate_debug_file(project, strip):
    source = project.write(
        "greet.c",
        """__attribute__((noipa)) int greet(const char *name) { return name[0] + name[1]; }
        int main(void) { return !greet("ann"); }""",
    )
    project.run("gcc", "-O2", "-g", "-rdynamic", source, "-o", "greet")
    project.run("objcopy", "--only-keep-debug", "greet", "greet.debug")
    project.run("objcopy", strip, "--add-gnu-debuglink=greet.debug", "greet")
    project.record("--capture", "greet@name", "./greet")
    assert captured(project, "greet") == [{"name": "ann"}]


def test_paths_strings_and_structs(project, values):
    request = {
        "request->key": "user:70",
        "request->serial": 41,
        "request->method": "GET",
        "request->low": -2,
        "request->high": 300,
        "request->tag": "abcd",
        "request->words[1]->size": 3,
        "request->words[0]->size": "unreadable",
        "request->grid[1][2]": 6,
        "request->grid[1]": "{4, 5, 6}",
        "request->owner": "a string too long to lie inside",
        "request->next": "0x0",
        "request->next->owner": "unreadable",
        "*request->key": ord("u"),
        "return": -2,
    }
    options = capturing(
        f"handle@{','.join(request)},request->words[1]->bytes:string",
        "strings@copy,view,arg3",
        "shift@*",
        "Table::find@this->rows,row,key,return",
    )
    project.record(*options, values)
    assert captured(project, "handle") == [request | {"request->words[1]->bytes": "SET"}]
    assert captured(project, "strings") == [{"copy": "short", "view": "a v", "arg3": "plain"}]
    assert captured(project, "shift") == [
        {
            "owner": "{held=5}",
            "point": "{x=-1, y=0.1}",
            "flag": True,
            "factor": 1.5,
            "return": f"{{x=5, y={0.1 * 1.5}}}",
        }
    ]
    assert captured(project, "Table::find") == [
        {"this->rows": 100, "row": 7, "key": "row", "return": "row107"}
    ]


def test_wild_and_hostile_strings(project, program):
    project.record("--capture", "text@bytes", program)
    got = [call["bytes"] for call in captured(project, "text")]
    assert got[:6] == ["unreadable", "NULL", "unreadable", "xxx", "x" * 128 + "...", "x" * 128]
    assert got[6].startswith('\x1b[2J"<b>')
    for command in (["slowest", "-n", 0, "text"], ["replay"]):
        shown = project.fluoro(*command).stdout
        assert r'bytes="\x1b[2J\"<b>\xff\x0a"' in shown
        assert "\x1b" not in shown
    events = json.loads(project.fluoro("export", "--format", "chrome", "-o", "-").stdout)
    assert any(event.get("args", {}).get("bytes") == "xxx" for event in events["traceEvents"])
    assert "--capture 'text@bytes'" in project.fluoro("info").stdout


@pytest.mark.parametrize("expression", ["mode", "kept", "return", "arg1", "arg2"])
def test_a_value_that_was_moved_is_right_or_refused(project, values, expression):
    done = project.record("--capture", f"local@{expression}", values, status=None)
    right = {"mode": [3, 3], "kept": [11, 21], "return": [33, 63]}
    if done.returncode:
        assert (done.returncode, done.stdout) == (125, "")
        assert "the compiler" in done.stderr
    else:
        name = {"arg1": "mode", "arg2": "kept"}.get(expression, expression)
        assert [call[expression] for call in captured(project, "local")] == right[name]


@pytest.mark.parametrize(
    ("option", "text", "cause"),
    [
        ("--capture", "step", "FUNCTION@VALUE"),
        ("--capture", "step@", "names no value"),
        ("--capture", "step@number:int", "':int' is not a type"),
        ("--capture", "step@name[", "from '[' on"),
        ("--capture", "step@nubmer", "it has number, name, weight, return"),
        ("--capture", "step@arg4", "has no arg4"),
        ("--capture", "step@number->x", "int has no members"),
        ("--capture", "handle@request->kye", "Request has no member kye; it has key, method"),
        ("--capture", "handle@request->tag[4]", "has 4 elements"),
        ("--capture", "handle@request" + "->next" * 7, "at most 6 times"),
        ("--capture", "text@return", "returns nothing"),
        ("--trigger-if", "step@number<0", "between spaces"),
        ("--trigger-if", "step@number < zero", "'zero' is not a whole number"),
        ("--trigger-if", "step@name < a", "== and != only"),
        ("--trigger-if", "strings@return < 0", "unsigned"),
    ],
)
def test_mistakes_are_named_before_the_program_runs(project, program, option, text, cause):
    done = project.record(option, text, program, status=125)
    assert cause in done.stderr
    assert done.stdout == ""


def test_values_past_the_limit_are_named(project, program):
    project.record("--capture", "handle@*request,*request->next,*request->next->next", program)
    [missing] = project.json("report")["incomplete"]
    assert missing["what"] == "the value *request->next->next of handle(Request*)"
    assert "at most 32" in missing["why"]
    assert list(captured(project, "handle")[0]) == ["*request", "*request->next"]


def test_without_debug_information(project):
    built = project.build("capture/values.cc", "-g0", "-std=c++17")
    assert "-g" in project.record("--capture", "step@name", built, status=125).stderr
    project.record("--capture", "step@arg1:i32,arg2:string,return:f64", built)
    assert captured(project, "step")[1] == {"arg1": -1, "arg2": "odd", "return": 0.25}


@pytest.mark.parametrize(
    ("condition", "numbers"),
    [
        ("number < 0", [-2, -1]),
        ("number >= 96", [96, 97]),
        ('name == "odd one"', [48]),
        ("name != odd", [48]),
        ("return > 24.4", [96, 97]),
        ("weight <= -0.0", [-2]),
    ],
)
def test_trigger_if(project, program, condition, numbers):
    done = project.record("--trigger-if", f"step@{condition}", "--capture", "step@number", program)
    assert "fluoro slowest --triggered" in done.stderr
    only = project.json("slowest", "--triggered", "step")["calls"]
    assert sorted(call["values"]["number"] for call in only) == numbers
    calls = project.json("slowest", "step", "--limit", "1000")["calls"]
    assert sorted(call["values"]["number"] for call in calls if call["triggered"]) == numbers


def test_values_outlive_their_entry_in_the_ring(project):
    source = project.write(
        "long.c",
        """
        __attribute__((noipa)) void leaf(void) { __asm__ volatile(""); }
        __attribute__((noipa)) int serve(const char *url) {
            for (int i = 0; i < 200000; i++) leaf();
            return *url;
        }
        int main(void) { return serve("/slow") != '/'; }
        """,
    )
    options = ["-m", "flight", "--budget", "off", "--memory", "64K", "--capture", "serve@*"]
    project.record(*options, project.build(source))
    assert captured(project, "serve") == [{"url": "/slow", "return": ord("/")}]


def test_short_calls_take_their_values_with_them(project, program):
    project.record("--min-time", "10s", "--capture", "step@*", program)
    assert "number" not in project.fluoro("replay", status=None).stdout
    assert project.json("report")["filtered_calls"] > 100


@pytest.mark.parametrize("mode", ["trace", "flight"])
def test_values_stay_with_their_calls_across_buffers(project, mode):
    source = project.write(
        "many.c",
        """
        __attribute__((noipa)) long twice(long n, const char *pad) { return 2 * n + !pad; }
        int main(void) {
            for (long i = 0; i < 9000; i++) twice(i, "0123456789abcdefghijklmnopq" + i % 27);
        }
        """,
    )
    project.record("-m", mode, "--memory", "4M", "--capture", "twice@*", project.build(source))
    assert project.paths() == {"main": 1, "main;twice": 9000}
    calls = project.json("slowest", "twice")["calls"]
    got = sorted((call["values"]["n"], call["values"]["return"]) for call in calls)
    assert got == [(i, 2 * i) for i in range(9000)]


@pytest.mark.parametrize("position", range(6))
def test_one_register_through_recursion_and_jumps(project, position):
    """After its first call, such a value is captured by the trampolines alone."""
    names = ", ".join(f"short p{i}" for i in range(6))
    source = project.write(
        "six.c",
        f"""
        #include <setjmp.h>
        static jmp_buf out;
        static volatile int sink;
        __attribute__((noipa)) void six({names}, int depth) {{
            if (depth == 1 && p0 % 7 == 0) longjmp(out, 1);
            if (depth) six(p0, p1, p2, p3, p4, p5, depth - 1);
            sink = p0 + p1 + p2 + p3 + p4 + p5;
        }}
        int main(void) {{
            for (volatile short i = -2000; i < 2000; i++)
                if (!setjmp(out)) six(i, i + 1, i + 2, i + 3, i + 4, i + 5, i == 1 ? 300 : 2);
        }}
        """,
    )
    project.record("--memory", "4M", "--capture", f"six@p{position}", project.build(source))
    assert captured(project, "six") == [{f"p{position}": i + position} for i in range(-2000, 2000)]
    assert project.paths()["main;six;six"] == 4000
