"""Newer compilers, musl, C++ modules, forms of debug information, and the names of modern C++."""

import os

import pytest
import sleds
import tools
from harness import PROGRAMS, ROOT, cxx
from sleds import SHAPES, assert_shapes_are_traced, recorded_calls

pytestmark = pytest.mark.unsanitized
MODERN = PROGRAMS / "cc" / "modern.cc"
NESTED = """
int main(int count, char **words) {
    __attribute__((noipa)) int inner(int x) { return x + count; }
    return inner(1) + inner(2) - 5;
}
"""
MODULE = """
export module shapes;
volatile int sum;
export namespace geo { __attribute__((noinline)) void area(int n) { sum = sum + n; } }
"""
IMPORTER = "import shapes;\nint main() { for (int i = 0; i < 10; i++) geo::area(i); }\n"
OTHER_UNIT = """
volatile int other_sink;
static inline __attribute__((always_inline)) void spin(void) { other_sink++; }

__attribute__((noinline)) void
other(void)
{
    spin();
}
"""


@pytest.fixture(params=["gcc", "newest"])
def gcc(request):
    return tools.newest_gcc() if request.param == "newest" else request.param


@pytest.mark.parametrize(
    "flags",
    [
        "",
        "-O0 -fno-pie -no-pie",
        "-fPIC -fno-plt -fcf-protection",
        "-masm=intel",
        "-masm=intel -fPIC -mcmodel=large",
        "-flto",
    ],
)
def test_the_newest_gcc(project, flags):
    project.build(SHAPES, *flags.split(), compiler=tools.newest_gcc())
    assert_shapes_are_traced(project)


def test_lists_match_symbols_that_gcc_quotes(project):
    project.write("list", "[never]\nfun:leaf\n")
    project.build(SHAPES, "-masm=intel", "-fxray-attr-list=list", compiler=tools.newest_gcc())
    assert sleds.kinds(project).keys() == sleds.SHAPES_CALLS.keys() - {"leaf"}


@pytest.mark.parametrize(
    "flags",
    [
        "-mnop-mcount",
        "-pg -mnop-mcount -mrecord-mcount",
        "-mrecord-mcount",
        "-fpatchable-function-entry=2",
        "-mcmodel=large",
    ],
)
def test_other_uses_of_a_functions_entry(project, gcc, flags):
    source = project.write("nested.c", NESTED)
    project.build(source, "-fno-pie", "-no-pie", *flags.split(), compiler=gcc)
    assert recorded_calls(project, "./program") == {"main": 1, "inner": 2}


def test_calls_to_functions_named_like_hooks_stay(project, gcc):
    text = """
        static int sum;
        __attribute__((noipa)) void mcount(void) { sum += 1; }
        __attribute__((noipa)) void not__fentry__(void) { sum += 2; }
        int main(void) { not__fentry__(); mcount(); return sum - 3; }
    """
    project.build(project.write("a.c", text), compiler=gcc)
    assert recorded_calls(project, "./program") == {"main": 1, "mcount": 1, "not__fentry__": 1}


def test_a_link_adds_no_hooks_to_plain_lto_objects(project, gcc):
    project.run(gcc, "-O2", "-flto", "-mno-fentry", "-c", SHAPES, "-o", "plain.o")
    project.fluoro("cc", gcc, "-O2", "-flto", "plain.o", "-o", "program")
    assert project.run("./program").stdout == sleds.SHAPES_OUTPUT
    assert "mcount" not in project.run("nm", "program").stdout


@pytest.mark.parametrize("step", ["-c", "-S"])
def test_a_hook_that_is_not_found_fails_the_build(project, step):
    project.write("a.c", "int main(void) { return 0; }\n")
    done = project.fluoro("cc", "gcc", "-mfentry-name=other", step, "a.c", "-o", "out", status=1)
    assert "cannot place sleds in main of a.c" in done.stderr
    assert not (project.folder / "out").exists()


def test_a_gcc_with_a_fixed_assembler_is_refused(project):
    """The script answers as a GCC that was configured --with-as does."""
    script = '#!/bin/sh\ncase "$*" in *prog-name=as) echo /usr/bin/as ;; *) exec gcc "$@" ;; esac\n'
    project.write("fixed-gcc", script).chmod(0o755)
    done = project.fluoro("cc", "./fixed-gcc", "-c", SHAPES, status=2)
    assert "runs the assembler /usr/bin/as" in done.stderr


@pytest.mark.parametrize("link", ["", "-static"])
def test_musl(project, link):
    project.build(SHAPES, *link.split(), compiler="musl-gcc")
    assert_shapes_are_traced(project)
    project.record("-q", "--mode", "trace", "./program")
    assert project.functions()["leaf"]["calls"] == 11
    options = {"XRAY_OPTIONS": "patch_premain=true xray_mode=xray-basic"}
    project.run("./program", env=options)
    assert len(list(project.folder.glob("xray-log.program.*"))) == 1


def test_a_program_may_bring_its_own_makecontext(project):
    project.build(SHAPES, project.write("stub.c", "void makecontext(void) {}"), compiler="musl-gcc")
    assert_shapes_are_traced(project)


@pytest.mark.parametrize("host", ["fluoro", "plain"])
def test_a_musl_library(project, host):
    project.build("project/archive.c", "-shared", "-fPIC", compiler="musl-gcc", output="libone.so")
    source = project.write(
        "a.c", "long from_archive(long);\nint main(void) { return from_archive(-1); }"
    )
    if host == "plain":
        project.run("musl-gcc", source, "./libone.so", "-o", "program")
    else:
        project.build(source, "./libone.so", compiler="musl-gcc")
    assert recorded_calls(project, "./program")["from_archive"] == 1


@pytest.mark.parametrize("compiler", ["clang++-19", "clang++-22"])
@pytest.mark.parametrize("steps", [1, 2])
def test_module_interfaces(project, compiler, steps):
    project.write("shapes.cppm", MODULE)
    project.write("use.cc", IMPORTER)
    cc = ["cc", compiler, "-std=c++20", "-O2", "-Werror"]
    if steps == 1:
        project.fluoro(*cc, "-c", "shapes.cppm", "-fmodule-output=shapes.pcm")
    else:
        project.fluoro(*cc, "--precompile", "shapes.cppm", "-o", "shapes.pcm")
        project.fluoro(*cc, "-c", "shapes.pcm")
    project.fluoro(*cc, "-fmodule-file=shapes=shapes.pcm", "use.cc", "shapes.o", "-o", "program")
    project.record("-q", "--only", "geo::area", "./program")
    assert project.functions()["geo::area@shapes(int)"]["calls"] == 10


def test_a_list_may_begin_with_a_byte_order_mark(project, compiler):
    project.write("list", "\ufefffun:leaf\r\nfun:rare\r\n")
    flags = ["-fxray-never-instrument=list", "-MD", "-MF", "program.d", "-w"]
    cache = {"XDG_CACHE_HOME": str(project.folder / "cache")}
    project.fluoro("cc", compiler, "-O2", SHAPES, *flags, "-o", "program", env=cache)
    assert sleds.kinds(project).keys() == sleds.SHAPES_CALLS.keys() - {"leaf", "rare"}
    assert compiler == "gcc" or "list" in (project.folder / "program.d").read_text().split()


@pytest.mark.parametrize(
    ("compiler", "flags", "packer"),
    [
        ("clang-22", "-gz=zstd -fuse-ld=lld", None),
        ("gcc", "-Wl,--compress-debug-sections=zstd", None),
        ("clang-22", "-gdwarf-6 -fuse-ld=lld", None),
        ("clang-22", "-gdwarf-6 -gz -fuse-ld=lld", None),
        ("clang-22", "-gsplit-dwarf", "/usr/lib/llvm-22/bin/llvm-dwp"),
        ("gcc", "-gsplit-dwarf -gdwarf-4", "dwp"),
    ],
)
def test_forms_of_debug_information(project, compiler, flags, packer):
    """The line of a function's name is in its own entry alone; its code begins on a later one."""
    other = project.write("other.c", OTHER_UNIT)
    project.build(SHAPES, other, compiler=compiler, output="plain")
    project.build(SHAPES, other, *flags.split(), compiler=compiler)
    if packer:
        parts = list(project.folder.glob("*.dwo"))
        project.run(packer, "-o", "program.dwp", *parts)
        for part in parts:
            os.remove(part)

    def places(program):
        return {
            f["name"]: (f["file"], f["line"]) for f in project.json("list", program)["functions"]
        }

    assert places("program") == places("plain")
    assert places("program")["other"] == (str(other), 6)


@pytest.mark.parametrize("compiler", ["gcc", "newest", "clang-19", "clang-22"])
def test_modern_names_are_those_of_the_source(project, compiler):
    compiler = tools.newest_gcc() if compiler == "newest" else compiler
    project.build(MODERN, "-std=c++20", "-static-libstdc++", compiler=compiler)
    wanted = {"by_enable_if": 1, "by_concept": 1, "by_requires": 1, "by_auto": 1, "serve": 11}
    project.record("-q", *(f"--only=app::{name}" for name in wanted), "./program")
    rows = project.functions()
    assert not [name for name in rows if "_Z" in name]
    for name, calls in wanted.items():
        assert max(row["calls"] for key, row in rows.items() if f"app::{name}" in key) >= calls


def test_no_function_of_nlohmann_json_stays_mangled(project):
    source = ROOT / "workloads" / "json-threads.cc"
    project.fluoro("cc", cxx("clang-22"), "-std=c++20", "-c", source, "-o", "json.o")
    names = [row["name"] for row in project.json("list", "json.o")["functions"]]
    assert len(names) > 1000
    assert [name for name in names if name.startswith("_Z")] == []


@pytest.mark.parametrize("relocations", [[], ["-Wl,--emit-relocs"]])
def test_bolt_is_named_as_the_cause(project, relocations):
    project.build(SHAPES, *relocations, output="before")
    project.run("/usr/lib/llvm-22/bin/llvm-bolt", "before", "-o", "program")
    assert project.record("./program", status=None).stdout == sleds.SHAPES_OUTPUT
    assert any("BOLT" in entry["why"] for entry in project.json("report")["incomplete"])
    assert "BOLT has rewritten it" in project.fluoro("doctor", "./program", status=1).stdout
    patched = project.record("--patch", "*", "./program", status=None)
    assert patched.stdout == sleds.SHAPES_OUTPUT


def test_a_bolt_build_without_sleds_can_be_patched(project):
    project.run("gcc", "-O2", SHAPES, "-Wl,--emit-relocs", "-o", "before")
    project.run("/usr/lib/llvm-22/bin/llvm-bolt", "before", "-o", "program")
    assert project.record("--patch", "split", "./program").stdout == sleds.SHAPES_OUTPUT
    assert project.functions()["split"]["calls"] == 10


def test_extract_omits_version_0_as_llvm_xray_does(project):
    """The first compilers wrote that version, with absolute addresses."""
    project.write(
        "old.s",
        ".globl _start\n_start: ret\n"
        '.section xray_instr_map,"aw",@progbits\n.quad _start, _start\n.byte 1\n.zero 15\n',
    )
    project.run("gcc", "-nostdlib", "-static", "old.s", "-o", "old")
    stock = project.run("llvm-xray-22", "extract", "old").stdout
    assert "version" not in stock
    assert project.fluoro("xray", "extract", "old").stdout.split() == stock.split()
