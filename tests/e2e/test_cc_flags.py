"""Linkers, code generation options and hosts: the rows of the table in docs/building.md."""

import re
import sys
import sysconfig

import pytest
import sleds
from harness import FLUORO, PROGRAMS
from sleds import SHAPES, SHAPES_CALLS, SHAPES_OUTPUT, assert_shapes_are_traced, recorded_calls

pytestmark = pytest.mark.unsanitized
TWINS = """
volatile int sink;
__attribute__((noinline)) void first(int x) { sink = x; }
__attribute__((noinline)) void second(int x) { sink = x; }
void unused(int x) { sink = x + 1; }
int main(void) { first(1); second(2); second(3); return sink - 3; }
"""


@pytest.mark.parametrize("linker", ["bfd", "gold", "lld", "mold"])
def test_linkers(project, compiler, linker):
    """A C++ library and its program share a template; unused sections are collected."""
    source = PROGRAMS / "cc" / "inline.cc"
    flags = ["-std=c++17", f"-fuse-ld={linker}", "-ffunction-sections", "-Wl,--gc-sections"]
    flags.append("-Wl,--fatal-warnings,-z,text")
    project.build(source, *flags, "-shared", "-fPIC", compiler=compiler, output="libother.so")
    project.build(source, *flags, "-DMAIN", "./libother.so", compiler=compiler)
    calls = recorded_calls(project, "./program", output="7\n")
    assert calls == {"main": 1, "other(int)": 1, "int twice<int>(int)": 2}


@pytest.mark.parametrize(
    "flags",
    [
        "-static",
        "-static-pie",
        "-fno-pie -no-pie",
        "-pipe",
        "-masm=intel",
        "-fPIC -fno-plt",
        "-fcf-protection=full",
        "-fsanitize=address",
        "-fsanitize=undefined",
        "-gsplit-dwarf",
        "--coverage",
    ],
)
def test_flags(project, compiler, flags):
    project.build(SHAPES, *flags.split(), compiler=compiler)
    assert_shapes_are_traced(project)


def test_control_flow_protection_stays_marked(project, compiler):
    """The start files are left out, since Debian's have no marks themselves."""
    project.build(SHAPES, "-fcf-protection", "-nostartfiles", "-shared", "-fPIC", compiler=compiler)
    for file in ["program", FLUORO.parent / "lib" / "libfluoro.a"]:
        assert "IBT, SHSTK" in project.run("readelf", "-n", file).stdout


def test_trampolines_are_valid_targets_of_indirect_jumps(project):
    """Any function whose address the runtime takes may be reached through a pointer."""
    runtime = FLUORO.parent / "lib" / "fluoro" / "runtime.o"
    # A linked copy, since objdump mixes up the symbols of sections that have one name.
    code = project.run("objdump", "-d", "--no-show-raw-insn", runtime.with_name("calibrate")).stdout
    openings = dict(re.findall(r"<([\w.]+)>:\n.*:\t(\S+)", code))
    relocations = project.run("readelf", "-rW", runtime).stdout
    # Debug information names functions too, but nothing jumps through it.
    relocations = re.sub(r"(?s)Relocation section '\.rela\.debug.*?(\n\n|$)", "", relocations)
    taken = set(re.findall(r"R_X86_64_(?!PLT32)\w+ +\w+ (\w+) [+-]", relocations))
    # Sleds call the first directly, and a recorder puts a stopped thread at the others.
    targets = taken & openings.keys() - {"landing_block", "hook_errands", "hook_transfer"}
    assert len(targets) > 5
    assert [name for name in targets if openings[name] != "endbr64"] == []


@pytest.mark.parametrize(
    ("compiler", "flags"),
    [
        ("gcc", "-flto"),
        ("gcc", "-flto=2 -flto-partition=max -fuse-ld=gold"),
        ("clang-22", "-flto -fuse-ld=lld"),
        ("clang-22", "-flto=thin -fuse-ld=lld"),
    ],
)
def test_link_time_optimisation(project, compiler, flags):
    project.build(SHAPES, "-c", flags.split()[0], compiler=compiler, output="shapes.o")
    project.fluoro("cc", compiler, "-O2", *flags.split(), "shapes.o", "-o", "program")
    assert_shapes_are_traced(project)


@pytest.mark.parametrize("linker", ["gold", "lld", "mold"])
def test_identical_code_folding_loses_no_call(project, compiler, linker):
    flags = ["-ffunction-sections", f"-fuse-ld={linker}", "-Wl,--icf=all,--gc-sections"]
    project.build(project.write("twins.c", TWINS), *flags, compiler=compiler)
    calls = recorded_calls(project, "./program")
    assert calls.pop("main") == 1
    assert calls in ({"first": 1, "second": 2}, {"first": 3}, {"second": 3})


def test_lld_collects_an_unused_function_with_its_sleds(project, compiler):
    flags = ["-ffunction-sections", "-fuse-ld=lld", "-Wl,--gc-sections"]
    project.build(project.write("twins.c", TWINS), *flags, compiler=compiler)
    assert sleds.kinds(project).keys() == {"main", "first", "second"}


def test_a_library_and_a_program_that_hide_their_symbols(project, compiler):
    project.write("only.map", "{ global: from_archive; local: *; };")
    flags = ["-shared", "-fPIC", "-Wl,--no-undefined,--version-script=only.map"]
    project.build("project/archive.c", *flags, compiler=compiler, output="libone.so")
    project.write("a.c", "long from_archive(long);\nint main(void) { return from_archive(-1); }")
    project.build(
        project.folder / "a.c", "./libone.so", "-Wl,--exclude-libs,ALL", compiler=compiler
    )
    assert recorded_calls(project, "./program") == {"main": 1, "from_archive": 1}


def test_a_stripped_program_is_named_by_its_debug_link(project, compiler):
    project.build(SHAPES, compiler=compiler)
    project.run("objcopy", "--only-keep-debug", "program", "program.debug")
    project.run("objcopy", "--strip-all", "--add-gnu-debuglink=program.debug", "program")
    assert_shapes_are_traced(project)
    assert project.functions()["leaf"]["file"].endswith("shapes.c")


def test_clones_are_named_after_their_source_function(project):
    text = """
        static __attribute__((noinline)) int scale(int x, int by) { return x * by; }
        int main(int count, char **words) { return scale(count, 3) + scale(count + 1, 3) - 9; }
    """
    project.build(project.write("clone.c", text), "-O3")
    project.record("--quiet", "./program")
    assert project.functions()["scale [clone .constprop.0]"]["calls"] == 2


def test_an_extension_is_traced_under_an_ordinary_python(project, compiler):
    flags = ["-shared", "-fPIC", f"-I{sysconfig.get_path('include')}"]
    project.build("cc/extension.c", *flags, compiler=compiler, output="extension.so")
    command = [sys.executable, "-c", "import extension; print(extension.squares(10))"]
    assert project.run(*command).stdout == "285\n"
    calls = recorded_calls(project, *command, output="285\n")
    assert (calls["squares"], calls["square"]) == (1, 10)


def test_a_program_linked_without_the_runtime_is_traced(project, compiler):
    project.build(SHAPES, "-c", compiler=compiler, output="shapes.o")
    project.run(compiler, "shapes.o", "-o", "program")
    assert_shapes_are_traced(project)


@pytest.mark.parametrize("compiler", ["clang-14", "clang-22"])
def test_a_program_linked_with_stock_xray_is_traced(project, compiler):
    flags = ["-O2", "-fxray-instrument", "-fxray-instruction-threshold=1"]
    project.run(compiler, *flags, SHAPES, "-o", "program")
    assert recorded_calls(project, "./program", output=SHAPES_OUTPUT) == SHAPES_CALLS
