"""`fluoro doctor` finds what is wrong, and gives a fix for each finding."""

import os
import re
import shutil

import pytest
from harness import FLUORO
from sleds import SHAPES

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
        ("$F cc gcc $S -o program; chmod u+s program", "program", "problem", "set-uid"),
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
