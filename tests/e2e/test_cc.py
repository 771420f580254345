"""`fluoro cc` stands in for the compiler in every kind of command."""

import shutil

import pytest
import sleds
from harness import FLUORO, PROGRAMS, ROOT, cxx
from sleds import SHAPES, SHAPES_CALLS, assert_shapes_are_traced

pytestmark = pytest.mark.unsanitized
ALL_COMPILERS = ["gcc", "clang-14", "clang-19", "clang-22"]


@pytest.mark.parametrize("compiler", ALL_COMPILERS)
def test_compile_and_link_in_one_step_or_two(project, compiler):
    strict = ["cc", compiler, "-O2", "-Wall", "-Wextra", "-Werror"]
    assert project.fluoro(*strict, SHAPES, "-o", "together").stderr == ""
    assert project.fluoro(*strict, "-c", SHAPES).stderr == ""
    assert project.fluoro(*strict, "shapes.o", "-o", "apart").stderr == ""
    assert_shapes_are_traced(project, "./together")
    assert_shapes_are_traced(project, "./apart")


@pytest.mark.parametrize("compiler", ALL_COMPILERS)
def test_a_template_in_two_objects_is_one_function(project, compiler):
    source = PROGRAMS / "cc" / "inline.cc"
    command = ["cc", cxx(compiler), "-O2", "-std=c++17", source]
    project.fluoro(*command, "-c", "-o", "other.o")
    project.fluoro(*command, "-DMAIN", "other.o", "-o", "program")
    calls = sleds.recorded_calls(project, "./program", output="7\n")
    assert calls == {"main": 1, "other(int)": 1, "int twice<int>(int)": 2}


def test_an_unrecorded_program_writes_nothing(project, compiler):
    project.build(SHAPES, compiler=compiler)
    assert project.run("./program").stderr == ""
    assert [path.name for path in project.folder.iterdir()] == ["program"]


@pytest.mark.parametrize("compiler", ALL_COMPILERS)
def test_clangs_own_runtime_is_never_linked(project, compiler):
    flags = ["-fxray-instrument", "-fxray-modes=xray-fdr"]
    done = project.fluoro("cc", compiler, "-###", *flags, SHAPES)
    assert "libfluoro.a" in done.stderr
    assert "libclang_rt.xray" not in done.stderr
    assert "gcrt1" not in done.stderr


@pytest.mark.parametrize(
    "question", [["--version"], ["-v"], ["-dumpmachine"], ["-print-file-name=libc.so"], []]
)
def test_questions_get_the_compilers_own_answer(project, compiler, question):
    plain = project.run(compiler, *question, status=None)
    wrapped = project.fluoro("cc", compiler, *question, status=plain.returncode)
    assert (wrapped.stdout, wrapped.stderr) == (plain.stdout, plain.stderr)


@pytest.mark.parametrize("flags", [["-E"], ["-M"], ["-MM"], ["-fsyntax-only"], ["-E", "-P"]])
def test_preprocessing_is_unchanged(project, compiler, flags):
    project.write("a.c", "#include <stddef.h>\nsize_t size;\n")
    done = project.fluoro("cc", compiler, "-Werror", *flags, "a.c")
    plain = project.run(compiler, *flags, "a.c").stdout
    assert done.stderr == ""
    assert [line for line in done.stdout.splitlines() if "<built-in>" not in line] == [
        line for line in plain.splitlines() if "<built-in>" not in line
    ]


def test_our_macro_and_headers_are_seen(project, compiler):
    project.write("a.c", "#if __FLUORO__ != 1\n#error\n#endif\n")
    project.fluoro("cc", compiler, "-fsyntax-only", "a.c")
    for header in (ROOT / "include").rglob("*.h"):
        name = header.relative_to(ROOT / "include")
        project.write("b.c", f"#include <{name}>\n")
        assert (
            f"{FLUORO.parent}/include/{name}" in project.fluoro("cc", compiler, "-M", "b.c").stdout
        )


def test_a_compile_error_keeps_its_status_and_message(project, compiler):
    project.write("bad.c", "int f(void) { return missing; }\n")
    for step in ["-c", "-S"]:
        assert "missing" in project.fluoro("cc", compiler, step, "bad.c", status=1).stderr


def test_source_from_standard_input(project, compiler):
    project.fluoro("cc", compiler, "-O2", "-xc", "-", "-oprogram", input=SHAPES.read_text())
    assert_shapes_are_traced(project)


def test_a_precompiled_header_is_not_a_link(project, compiler):
    project.write("a.h", "int f(void);\n")
    project.fluoro("cc", compiler, "-Werror", "a.h", "-o", "a.h.gch")
    project.fluoro("cc", compiler, "-Werror", "-x", "c-header", "a.h", "-o", "b.gch")
    assert (project.folder / "a.h.gch").exists()
    assert (project.folder / "b.gch").exists()


@pytest.mark.parametrize("suffix", [".s", ".S"])
def test_handwritten_assembly_is_unchanged(project, compiler, suffix):
    project.write(f"a{suffix}", "\t.globl f\n\t.type f, @function\nf:\n\tjmp mcount\n")
    project.fluoro("cc", compiler, "-Werror", "-c", f"a{suffix}", "-o", "wrapped.o")
    project.run(compiler, "-c", f"a{suffix}", "-o", "plain.o")
    project.run("cmp", "wrapped.o", "plain.o")


@pytest.mark.parametrize("output", [[], ["-o", "shapes.s"], ["-o", "-"]])
def test_assembly_output_needs_no_wrapper_to_assemble(project, compiler, output):
    printed = project.fluoro("cc", compiler, "-O2", "-S", SHAPES, *output).stdout
    if printed:
        project.write("shapes.s", printed)
    project.run(compiler, "-c", "shapes.s")
    project.fluoro("cc", compiler, "shapes.o", "-o", "program")
    assert_shapes_are_traced(project)


def test_a_partial_link_leaves_the_runtime_to_the_final_one(project, compiler):
    project.fluoro("cc", compiler, "-O2", "-r", SHAPES, "-o", "partial.o")
    project.fluoro("cc", compiler, "partial.o", "-o", "program")
    assert_shapes_are_traced(project)


def test_response_files_nest_and_quote(project, compiler):
    shutil.copy(SHAPES, project.folder / "the shapes.c")
    project.write("inner", "-c 'the shapes.c'\n-o the\\ object.o -fxray-instrument")
    project.write("outer", "-O2 @inner")
    project.write("link", '"the object.o" -o program')
    assert project.fluoro("cc", compiler, "@outer").stderr == ""
    project.fluoro("cc", compiler, "@link")
    assert_shapes_are_traced(project)


def test_a_response_file_that_includes_itself_is_the_compilers_error(project):
    project.write("loop", "@loop")
    assert "too many" in project.fluoro("cc", "gcc", "@loop", SHAPES, status=1).stderr


def test_a_compiler_is_known_by_its_answers_and_not_its_name(project):
    project.write("gcc", '#!/bin/sh\nexec clang-22 "$@"\n').chmod(0o755)
    project.build(SHAPES, compiler="./gcc")
    assert_shapes_are_traced(project)


def test_wrapping_twice_is_wrapping_once(project):
    project.fluoro("cc", FLUORO.with_name("fluoro-cc"), "gcc", "-O2", SHAPES, "-o", "program")
    assert_shapes_are_traced(project)


def test_a_program_without_libc_still_links(project, compiler):
    project.write("a.c", 'void _start(void) { __asm__("syscall" : : "a"(60), "D"(7)); }\n')
    project.fluoro("cc", compiler, "-nostdlib", "-static", "a.c", "-o", "program")
    project.run("./program", status=7)


def test_the_users_own_assembler_runs_after_the_shim(project):
    project.write("mine/as", '#!/bin/sh\ntouch used\nexec /usr/bin/as "$@"\n').chmod(0o755)
    project.build(SHAPES, "-Bmine/")
    assert (project.folder / "used").exists()
    assert sleds.kinds(project).keys() == SHAPES_CALLS.keys()


def test_gprof_still_counts_when_the_user_asks_for_it(project):
    project.build(SHAPES, "-pg")
    assert_shapes_are_traced(project)
    rows = [line.split() for line in project.run("gprof", "-bp", "program").stdout.splitlines()]
    assert [row[3] for row in rows if row[-1:] == ["split"]] == ["10"]
