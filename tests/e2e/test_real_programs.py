"""Real programs print what they print untraced, and their calls are all there."""

import pytest
import sleds
from harness import FLUORO, PROGRAMS
from programs import DUKTAPE, JSON, SQLITE

pytestmark = pytest.mark.unsanitized
# Optimising these takes minutes; the benchmarks do that.
QUICK = ["-O0"]
# What builds without sleds print.
SQLITE_OUTPUT = "digest 87e9418dfd90ebaf\n"
JSON_OUTPUT = """\
digest 99438cfb15de2c8f, 10 rejected
digest baefed0c35575c96, 10 rejected
digest a8a01798ed817879, 10 rejected
"""


def recorded_counts(project, compiler, program, *link):
    """Checks a recording against clang's own runtime on the very same objects."""
    command = [FLUORO, "cc", compiler]
    binary = program.build(command, project.folder / "program", QUICK, link)
    objects = [*program.objects(command, QUICK), *link, "-lm"]
    output, counts = sleds.count_on_stock_runtime(project, objects, *program.arguments(1))
    assert project.run(binary, *program.arguments(1)).stdout == output
    calls = sleds.recorded_calls(project, binary, *program.arguments(1), output=output)
    return output, calls, {name: entries for name, (entries, _) in counts.items()}


def assert_times_add_up(project):
    # Samples of the loader, before `main`, are roots of their own.
    functions = project.json("report", "--function", "main")["functions"]
    main = next(row for row in functions if row["name"] == "main")
    assert sum(row["self_ns"] for row in functions) == pytest.approx(main["total_ns"], rel=0.001)
    assert max(row["total_ns"] for row in functions) == main["total_ns"]


def test_sqlite(project, compiler):
    output, calls, stock = recorded_counts(project, compiler, SQLITE)
    assert output == SQLITE_OUTPUT
    assert len(calls) > 800
    assert (calls["sqlite3_open"], calls["run"]) == (1, 3008)
    assert calls == stock
    assert_times_add_up(project)


def test_duktape(project, compiler):
    project.run(compiler, "-c", PROGRAMS / "cc" / "repeatable.c")
    link = [project.folder / "repeatable.o", "-Wl,--wrap=malloc,--wrap=free,--wrap=gettimeofday"]
    _, calls, stock = recorded_counts(project, compiler, DUKTAPE, *link)
    assert calls["duk_err_longjmp"] > 0
    assert calls == stock
    assert_times_add_up(project)


def test_threaded_json(project, compiler):
    binary = JSON.build([FLUORO, "cc", compiler], project.folder / "json", ["-O1"])
    output = project.run(binary, "1", "3").stdout
    assert output == JSON_OUTPUT
    calls = sleds.recorded_calls(project, binary, "1", "3", output=output)
    assert calls["handle_order(int, Tally&)"] == calls["make_order[abi:cxx11](int)"] == 300
    # Exceptions leave no frame behind for the next order to nest under.
    paths = project.paths()
    assert max(path.count("handle_order") for path in paths) == 1


def test_two_hundred_thousand_functions(project):
    """Written as GCC would write it, since compiling as many takes minutes."""
    count = 200_000

    def function(name, body=""):
        return (
            f"\t.globl {name}\n\t.type {name}, @function\n{name}:\n1:\tcall __fentry__\n{body}"
            f"\txorl %eax, %eax\n\tcall __return__\n\tret\n\t.size {name}, .-{name}\n"
        )

    calls = "".join(f"\tcall f{number}\n" for number in range(count))
    functions = "".join(function(f"f{number}") for number in range(count))
    main = function("main", f"\tpushq %rax\n{calls}\tpopq %rax\n")
    project.write("many.s", f'{functions}{main}\t.section .note.GNU-stack,"",@progbits\n')
    project.fluoro("cc", "gcc", "many.s", "-o", "program")
    recorded = sleds.recorded_calls(project, "./program")
    assert recorded == {"main": 1, **{f"f{number}": 1 for number in range(count)}}
