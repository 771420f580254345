"""GCC's sleds, judged by LLVM's own tool and runtime, and the messages of `fluoro cc`."""

import re

import pytest
import sleds
from harness import PROGRAMS, ROOT
from sleds import SHAPES, SHAPES_CALLS, SHAPES_OUTPUT

ENTER, EXIT, TAIL = "function-enter", "function-exit", "tail-exit"
EVERY = set(SHAPES_CALLS)


def link_bare(project, compiler, *flags, source=SHAPES):
    """A program with sleds and no runtime."""
    project.fluoro("cc", compiler, "-O2", *flags, "-c", source, "-o", "object.o")
    project.run(compiler, "object.o", "-no-pie", "-o", "program")


def code_at(project, address, size):
    span = [f"--start-address={address}", f"--stop-address={address + size}"]
    lines = project.run("objdump", "-s", "-j", ".text", *span, "program").stdout.splitlines()
    return "".join(lines[-1].split("  ")[0].split()[1:])


def test_sleds_are_clangs_byte_for_byte(project):
    found = {}
    for compiler in ["gcc", "clang-22"]:
        link_bare(project, compiler)
        addresses = [(row["kind"], int(row["address"], 16)) for row in sleds.rows(project)]
        assert all(address % 2 == 0 for _, address in addresses)
        found[compiler] = {(kind, code_at(project, address, 11)) for kind, address in addresses}
    assert len(found["gcc"]) == 3
    assert found["gcc"] == found["clang-22"]


def test_a_cold_part_belongs_to_its_function(project):
    link_bare(project, "gcc")
    assert "split.cold" in project.run("nm", "program").stdout
    rows = sleds.rows(project)
    assert len({row["id"] for row in rows}) == len(EVERY)
    assert sleds.kinds(project)["split"] == [ENTER, EXIT, EXIT]


@pytest.mark.parametrize("flags", [[], ["-masm=intel"], ["-fcf-protection"], ["-fPIC", "-fno-plt"]])
def test_a_tail_sled_lies_directly_before_its_jump(project, flags):
    link_bare(project, "gcc", *flags)
    tails = [int(row["address"], 16) for row in sleds.rows(project) if row["kind"] == TAIL]
    assert len(tails) == 2
    for address in tails:
        assert re.match("e9|eb|67e9|ff25|41ffe3", code_at(project, address + 11, 3))


@pytest.mark.parametrize(
    "flags",
    [
        "-O0",
        "-Os",
        "-O3 -g3 -pipe",
        "-masm=intel -fPIC -fno-plt",
        "-fverbose-asm -dp -g",
        "-fcf-protection=full",
        "-mcmodel=large -fPIC",
        "-ffunction-sections",
        "-mtune=k8 -mharden-sls=all",
        "-mfunction-return=thunk",
        "-fpatchable-function-entry=4,2",
        "-fno-asynchronous-unwind-tables -finhibit-size-directive",
    ],
)
def test_stock_xray_runs_gccs_sleds(project, flags):
    project.fluoro("cc", "gcc", "-O2", *flags.split(), "-c", SHAPES)
    output, counts = sleds.count_on_stock_runtime(project, ["shapes.o"])
    assert output == SHAPES_OUTPUT
    if "-finhibit-size-directive" in flags:  # which leaves symbols without names for llvm-xray
        assert sum(entries for entries, _ in counts.values()) == sum(SHAPES_CALLS.values())
    else:
        assert counts == {name: (calls, calls) for name, calls in SHAPES_CALLS.items()}


@pytest.mark.parametrize("flags", [[], ["-masm=intel"]])
def test_the_static_chain_survives_stock_xrays_patch(project, flags):
    source = ROOT / "tests" / "cases" / "nested-function-chain.c"
    project.fluoro("cc", "gcc", "-O2", *flags, "-c", source, "-o", "nested.o")
    output, counts = sleds.count_on_stock_runtime(project, ["nested.o"])
    assert (output, counts["add"]) == ("tally 45\n", (10, 10))


def test_attributes(project):
    source = PROGRAMS / "cc" / "attributes.c"
    link_bare(project, "gcc", "-fxray-instruction-threshold=500", source=source)
    assert sleds.kinds(project) == {"always": [ENTER, EXIT], "logged": ["log-args-enter", EXIT]}
    assert {row["always"] for row in sleds.rows(project)} == {"true"}
    link_bare(project, "gcc", source=source)
    assert sleds.kinds(project).keys() == {"always", "logged", "ordinary", "main"}
    project.run("./program")


@pytest.mark.parametrize(
    ("flags", "listed", "expected"),
    [
        ("-fxray-instrument", "", EVERY),
        ("-fxray-instruction-threshold=500", "", {"looping", "main"}),
        ("-fxray-attr-list=list", "[never]\nfun:l*\n", EVERY - {"leaf", "looping"}),
        ("-fxray-attr-list=list", "# all but\n[never]\nfun:*\n[always]\nfun:tail\n", {"tail"}),
        ("-fxray-never-instrument=list", "fun:main\n", EVERY - {"main"}),
        (
            "-fxray-instruction-threshold=500 -fxray-ignore-loops -fxray-attr-list=list",
            "[always]\nsrc:*/cc/shapes.c\n",
            EVERY,
        ),
        (
            "-fxray-instruction-threshold=500 -fxray-ignore-loops -fxray-always-instrument=list",
            "fun:rare\n",
            {"rare"},
        ),
    ],
)
def test_xray_options_choose_functions(project, compiler, flags, listed, expected):
    project.write("list", listed)
    link_bare(project, compiler, "-fno-unroll-loops", *flags.split())
    assert sleds.kinds(project).keys() == expected


@pytest.mark.parametrize(
    "flags",
    [
        "-fxray-instrumentation-bundle=function-entry",
        "-fxray-instrumentation-bundle=function-exit",
        "-fxray-function-groups=3 -fxray-selected-function-group=2",
        "-fxray-attr-list=list",
    ],
)
def test_xray_options_mean_the_same_to_both_compilers(project, flags):
    project.write("list", "[always]\nfun:leaf=arg1\nfun:tail\n")
    found = []
    for compiler in ["gcc", "clang-22"]:
        link_bare(project, compiler, "-O0", *flags.split())
        found.append({(row["name"], row["kind"], row["always"]) for row in sleds.rows(project)})
    assert found[0]
    assert found[0] == found[1]


@pytest.mark.parametrize("flag", ["-fno-xray-instrument", "-fxray-instrumentation-bundle=none"])
def test_sleds_can_be_turned_off(project, compiler, flag):
    link_bare(project, compiler, flag)
    assert "xray_instr_map" not in project.run("readelf", "-SW", "program").stdout
    assert project.run("./program").stdout == SHAPES_OUTPUT


@pytest.mark.parametrize(
    ("command", "status", "words"),
    [
        ("", 2, "name the compiler"),
        ("-O2 a.c", 2, "name the compiler"),
        ("no-such-cc a.c", 1, "cannot run no-such-cc"),
        ("true a.c", 2, "use gcc 9 or later, clang 14 or later"),
        ("gcc -m32 a.c", 2, "x86-64 with gcc or clang"),
        ("gcc --target=aarch64-linux-gnu a.c", 2, "clang also for --target=aarch64-linux-gnu"),
        ("clang-22 --target=riscv64-linux-gnu a.c", 2, "AArch64 with clang"),
        ("clang-22 -target x86_64-w64-mingw32 -c a.c", 2, "64-bit Linux"),
        ("aarch64-linux-gnu-gcc -c a.c", 2, "use clang --target=aarch64-linux-gnu"),
        ("gcc -fxray-instruction-threshold=many a.c", 2, "expected a whole number"),
        ("gcc -fxray-instrumentation-bundle=some a.c", 2, "function-entry"),
        ("gcc -fxray-everything a.c", 2, "-fxray-everything"),
        ("gcc -fxray-attr-list=absent a.c", 1, "absent"),
        ("gcc -fxray-attr-list=a.c a.c", 1, "a.c:1: expected"),
    ],
)
def test_what_cannot_be_done_is_explained(project, command, status, words):
    project.write("a.c", "int main(void) { return 0; }\n")
    assert words in project.fluoro("cc", *command.split(), status=status).stderr
    assert [path.name for path in project.folder.iterdir()] == ["a.c"]
