"""`fluoro doctor` finds what is wrong, and gives a fix for each finding."""

import os
import re
import shutil

import pytest
from confinement import NOBODY, as_root
from harness import FLUORO
from sleds import SHAPES

pytestmark = pytest.mark.unsanitized

NO_COMPILERS = {"PATH": "/nonexistent"}


def doctor(project, *arguments, status=0, env=NO_COMPILERS, tool=FLUORO):
    """{subject: (verdict, text with its fix)}"""
    done = project.run(tool, "doctor", *arguments, status=status, env=env)
    rows = re.findall(
        r"^(ok|limit|problem) +(.{14}) (.*(?:\n +fix: .*)?)", done.stdout, re.MULTILINE
    )
    assert all(("fix: " in text) == (verdict != "ok") for verdict, _, text in rows)
    return {subject.strip(): (verdict, text) for verdict, subject, text in rows}


def test_a_healthy_machine_and_program(project):
    project.build(SHAPES)
    (project.folder / "scratch").mkdir()
    found = doctor(project, "./program", env={"TMPDIR": str(project.folder / "scratch")})
    for subject in ["program", "runtime", "names", "gcc", "rustc", "shared memory", "patching"]:
        assert found[subject][0] == "ok"
    assert found["sleds"] == ("ok", "17 in 8 functions")
    assert {"clock", "attaching", "switches", "output", "installation"} <= found.keys()
    assert not list((project.folder / "scratch").iterdir())


@pytest.mark.parametrize(
    ("steps", "subject", "verdict", "words"),
    [
        ("gcc $S -o program", "sleds", "problem", "fluoro cc"),
        ("gcc -c $S; $F cc gcc shapes.o -o program", "sleds", "problem", "compile its objects"),
        ("$F cc gcc -c $S; gcc shapes.o -o program", "runtime", "limit", "preloads"),
        ("$F cc gcc -c $S; gcc -static shapes.o -o program", "runtime", "problem", "static"),
        ("$F cc gcc -shared -fPIC $S -o program", "runtime", "ok", "library"),
        (
            "echo '{local:*;};' >v; $F cc gcc -Wl,--version-script=v $S -o program",
            "runtime",
            "limit",
            "hidden",
        ),
        ("$F cc gcc $S -o program", "names", "limit", "-g"),
        ("$F cc gcc -s $S -o program", "names", "limit", "strip"),
        ("$F cc gcc -c -fPIC $S; gcc -shared shapes.o -o program", "runtime", "problem", "link it"),
        (
            "$F cc gcc -g $S -o d; objcopy -g --add-gnu-debuglink=d d program; rm d",
            "names",
            "limit",
            "debug file that was not found",
        ),
        ("$F cc gcc $S -o program; chmod a-x program", "program", "problem", "chmod"),
        ("$F cc gcc -c $S -o program", "program", "problem", "linked program"),
        ("$F cc gcc $S -o program; truncate -s 5000 program", "program", "problem", "fix"),
        ("echo '#!/bin/sh' > program", "program", "limit", "script"),
        ("mkdir program", "program", "problem", "linked program"),
        ("mkfifo program", "program", "problem", "linked program"),
    ],
)
def test_findings_about_a_program(project, steps, subject, verdict, words):
    project.run("sh", "-ec", steps, env={"F": str(FLUORO), "S": str(SHAPES)})
    found = doctor(project, "./program", status=int(verdict == "problem"))
    assert found[subject][0] == verdict
    assert words in found[subject][1]


@as_root
def test_a_set_uid_program_is_a_problem_only_for_others(project):
    program = project.build(SHAPES)
    program.chmod(0o4755)
    assert doctor(project, program)["program"][0] == "ok"
    os.chown(program, NOBODY, -1)
    program.chmod(0o4755)
    assert "set-uid" in doctor(project, program, status=1)["program"][1]


def test_a_runtime_of_another_release(project):
    program = project.build(SHAPES)
    content = program.read_bytes()
    program.write_bytes(re.sub(rb"FLUOROC\0.\0\0\0", b"FLUOROC\0\1\0\0\0", content))
    assert "an earlier release" in doctor(project, program, status=1)["runtime"][1]


def test_a_compiler_whose_programs_have_no_sleds(project):
    script = '#!/bin/sh\nexec clang-22 "$@" -fno-xray-instrument\n'
    project.write("quiet-cc", script).chmod(0o755)
    found = doctor(project, env={"CC": "./quiet-cc"})
    assert (found["gcc"][0], found["./quiet-cc"][0]) == ("ok", "limit")


def test_a_sandbox_that_forbids_a_needed_call(project, confined):
    source = "#include <sys/syscall.h>\nSYS_mremap"
    number = project.run("gcc", "-E", "-P", "-", input=source).stdout.split()[-1]
    command = [confined, "refuse", number, "exec", FLUORO, "doctor"]
    assert "fix: Allow mremap" in project.run(*command, env=NO_COMPILERS, status=1).stdout


def test_a_broken_compiler(project):
    project.write("bin/gcc", "#!/bin/sh\nexit 1\n").chmod(0o755)
    found = doctor(project, status=1, env={"PATH": str(project.folder / "bin")})
    assert "cannot instrument with gcc" in found["gcc"][1]
    assert found["compilers"][0] == "problem"


def test_a_command_copied_away_from_its_files(project):
    copy = shutil.copy(FLUORO, project.folder)
    assert "libfluoro.a is missing" in doctor(project, status=1, tool=copy)["installation"][1]


def test_a_slow_clock(project):
    found = doctor(project, env={**NO_COMPILERS, "FLUORO_CLOCK": "monotonic"})
    assert found["clock"][0] == "limit"


def test_bad_usage(project):
    assert "absent" in project.fluoro("doctor", "absent", status=1).stderr
    assert "one program" in project.fluoro("doctor", os.devnull, "-", status=2).stderr
