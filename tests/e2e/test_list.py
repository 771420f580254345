"""fluoro list, and through it the names and source lines of functions."""

import csv
import io
import re
import shutil

import pytest
from harness import PROGRAMS

SLEDS = ["-O2", "-g", "-fxray-instrument", "-fxray-instruction-threshold=1"]
KEPT = "__attribute__((noinline))"
SMALL = f"""
volatile int sink;
{KEPT} static void helper(void) {{ sink = 1; }}
{KEPT} void parse_line(void) {{ helper(); sink = 2; }}
int main(void) {{ parse_line(); return 0; }}
"""
SMALL_LINES = {"helper": 3, "parse_line": 4, "main": 5}


def listed(project, *arguments):
    return project.json("list", *arguments)["functions"]


def lines(project, *arguments):
    return {row["name"]: row["line"] for row in listed(project, *arguments)}


def small(project, *flags, **options):
    return project.build(project.write("small.c", SMALL), *flags, **options)


@pytest.mark.parametrize(
    "compiler, flags",
    [
        ("gcc", []),
        ("gcc", ["-gdwarf-4", "-gz"]),
        ("gcc", ["-flto", "-fno-inline"]),
        ("gcc", ["-gsplit-dwarf"]),
        ("clang-14", []),
        ("clang-22", ["-ffunction-sections", "-fuse-ld=lld"]),
    ],
)
def test_cxx_names_and_lines(project, compiler, flags):
    source = (PROGRAMS / "names.cc").read_text().splitlines()
    project.build("names.cc", *flags, compiler=compiler)
    for pattern, comment in [
        ("(anonymous namespace)::hidden", "anonymous"),
        ("Grid::operator[]", "operator"),
        ("Grid::Grid", "constructor"),
        ("twice", "template"),
        ("real", "aliased"),
        ("main::*::operator()", "lambda"),
    ]:
        (row,) = listed(project, "program", "--only", pattern)
        assert row["file"] == str(PROGRAMS / "names.cc")
        assert source[row["line"] - 1].endswith(f"// {comment}")


def test_an_alias_finds_its_function(project):
    project.build("names.cc")
    (row,) = listed(project, "program", "--only", "nickname")
    assert (row["name"], row["aliases"]) == ("real", "nickname")
    assert listed(project, "program", "--only", "Grid::Grid")[0]["aliases"] is None


@pytest.mark.parametrize("linker", ["gold", "lld"])
def test_folded_functions_are_one_row_with_both_names(project, linker):
    twins = "".join(f"{KEPT} int {name}(int n) {{ return n * 77; }}\n" for name in ("b", "a"))
    source = project.write("twins.c", twins + "int main(int n, char **v) { return a(n) + b(n); }")
    flags = ["-ffunction-sections", f"-fuse-ld={linker}", "-Wl,--icf=all"]
    project.build(source, *flags, compiler="clang-22")
    rows = listed(project, "program", "--skip", "main")
    assert [(row["name"], row["aliases"]) for row in rows] == [("a", "b")]


@pytest.mark.parametrize("compiler, flags", [("gcc", []), ("gcc", ["-flto"]), ("clang-22", [])])
def test_static_namesakes_have_different_units(project, compiler, flags):
    body = f"extern volatile int sink; {KEPT} static void helper(void) {{ sink = %d; }}\n"
    first = project.write("a/util.c", body % 1 + "void a(void) { helper(); }")
    second = project.write("b/util.c", body % 2 + "void b(void) { helper(); }")
    main = "volatile int sink; void a(void), b(void); int main(void) { a(); b(); }"
    project.build(project.write("main.c", main), first, second, *flags, compiler=compiler)
    rows = listed(project, "program", "--only", "helper")
    assert {row["file"] for row in rows} == {str(first), str(second)}
    assert len({row["unit"] for row in rows} - {None}) == 2
    assert len(listed(project, "program", "--only", "file:b/*.c", "--skip", "b")) == 1


def test_a_clone_goes_by_its_source_function(project):
    source = f"""{KEPT} static int scale(int n, int by) {{ return n * by; }}
        int main(int n, char **v) {{ return scale(n, 7) + scale(n + 1, 7); }}"""
    project.build(project.write("clone.c", source), "-O3")
    (row,) = listed(project, "program", "--only", "scale")
    assert row["name"].startswith("scale [clone .constprop.0]")
    assert row["line"] == 1


def test_debug_files_are_found_and_checked(project):
    small(project, "-Wl,--build-id")
    project.run("objcopy", "--only-keep-debug", "program", "app.debug")
    project.run("objcopy", "--strip-all", "program", "bare")
    project.run("objcopy", "--add-gnu-debuglink=app.debug", "bare", "linked")
    assert lines(project, "linked") == SMALL_LINES
    assert "only debug information" in project.fluoro("list", "app.debug", status=1).stderr

    done = project.fluoro("list", "bare")
    assert "stripped" in done.stderr
    assert len(re.findall(r"bare\+0x[0-9a-f]+", done.stdout)) == 3

    build_id = re.search(r"Build ID: (\w+)", project.run("readelf", "-n", "bare").stdout)[1]
    stored = project.write(f"store/.build-id/{build_id[:2]}/{build_id[2:]}.debug", "")
    shutil.move(project.folder / "app.debug", stored)
    env = {"FLUORO_DEBUG_DIRS": "missing:store"}
    assert "small.c:3" in project.fluoro("list", "bare", env=env).stdout

    small(project, "-O1", output="app.debug")
    assert "main" not in lines(project, "linked")


def test_a_debug_link_needs_no_build_id(project):
    small(project, "-Wl,--build-id=none")
    debug = project.write(".debug/app.debug", "")
    project.run("objcopy", "--only-keep-debug", "program", debug)
    project.run("objcopy", "--strip-all", f"--add-gnu-debuglink={debug}", "program")
    assert lines(project, "program") == SMALL_LINES
    debug.write_bytes(debug.read_bytes() + b"changed")
    assert "main" not in lines(project, "program")


@pytest.mark.parametrize("target", ["x86_64-linux-gnu", "aarch64-linux-gnu"])
def test_objects_and_libraries_of_both_architectures(project, target):
    project.write("small.c", SMALL)
    flags = [f"--target={target}", "-fPIC", "-ffunction-sections", *SLEDS]
    project.run("clang-22", *flags, "-c", "small.c")
    project.run("ld.lld", "-shared", "small.o", "-o", "small.so")
    assert lines(project, "small.o").keys() == SMALL_LINES.keys()
    assert lines(project, "small.so") == SMALL_LINES


@pytest.mark.parametrize("linker", ["ld.bfd", "ld.lld"])
def test_old_maps_hold_absolute_addresses(project, linker):
    entries = "".join(
        f".quad {name}, {name}\n.byte 0, 0, {version}\n.zero 13\n"
        for version, name in enumerate(["local", "exported"])
    )
    code = "".join(f".type {name}, @function\n{name}: ret\n" for name in ["local", "exported"])
    project.write("old.s", f'.globl exported\n{code}.section xray_instr_map,"aw"\n{entries}')
    project.run("gcc", "-c", "old.s")
    project.run(linker, "-shared", "old.o", "-o", "old.so")
    ids = {row["name"]: row["xray_id"] for row in listed(project, "old.so")}
    assert ids == {"local": 1, "exported": 2}


def test_linked_libraries_are_listed(project):
    library = project.write("codec.c", "int decode(int n) { return n + 1; }")
    (project.folder / "lib").mkdir()
    project.build(library, "-shared", "-fPIC", output="lib/libcodec.so")
    project.write("host.c", "int decode(int); int main(void) { return decode(-1); }")
    project.run("gcc", "host.c", "-Llib", "-lcodec", "-Wl,-rpath,$ORIGIN/lib", "-o", "host")
    (row,) = listed(project, "host", "--only", "lib:libcodec*")
    assert (row["name"], row["object"]) == ("decode", str(project.folder / "lib/libcodec.so"))


def test_formats_agree_and_patterns_choose(project):
    small(project)
    text = project.fluoro("list", "program", "--only", "*e*", "--skip", "helper").stdout
    assert text == "program: 1 of 3 functions\n  small.c:4  parse_line\n"
    table = csv.DictReader(io.StringIO(project.fluoro("list", "--format=csv", "program").stdout))
    assert {row["name"]: int(row["line"]) for row in table} == SMALL_LINES
    missed = project.fluoro("list", "program", "--only", "prase_line", status=1)
    assert "did you mean parse_line?" in missed.stderr


def test_what_cannot_be_listed_says_why(project):
    project.write("plain.c", SMALL)
    project.run("gcc", "plain.c", "-o", "plain")
    project.run("gcc", "-c", "plain.c")
    project.write("script", "#!/bin/sh\n")
    project.write("empty", "")
    (project.folder / "cut").write_bytes((project.folder / "plain").read_bytes()[:3000])
    for name, cause in [
        ("plain.o", "not an executable or a shared library"),
        ("script", "is a script"),
        ("empty", "is empty"),
        ("plain.c", "no ELF file"),
        ("cut", "damaged"),
        (".", "is a directory"),
        ("absent", "No such file"),
    ]:
        assert cause in project.fluoro("list", name, status=1).stderr
    assert "name a program" in project.fluoro("list", status=2).stderr
