"""A child that has sleds is traced, or else named in `incomplete` with the true cause."""

import os
import shutil
import signal
import tempfile
from pathlib import Path

import pytest
from confinement import NOBODY, account, as_root, cause_while_it_runs
from harness import FLUORO, Project
from live import child_of, expect_line, go_on, recording, stop, until


@pytest.fixture(scope="module")
def public(steps):
    """A copy of `steps` that any user may run."""
    with tempfile.TemporaryDirectory(dir=FLUORO.parent) as folder:
        os.chmod(folder, 0o755)
        yield Path(shutil.copy(steps, Path(folder) / "public"))


@pytest.mark.parametrize(
    "wrapper",
    [
        ["prlimit", "--as=40000000"],
        pytest.param(["unshare", "-U"], marks=as_root),
        pytest.param(["unshare", "-Ur"], marks=as_root),
        pytest.param(["unshare", "-pf", "--mount-proc"], marks=as_root),
        pytest.param(["setpriv", "--bounding-set=-all"], marks=as_root),
    ],
)
def test_a_confined_child_is_traced(project, public, wrapper):
    assert "no events lost" in project.record(*wrapper, public, "calls", 5).stderr
    assert project.functions()["inner"]["calls"] == 5


def test_a_program_is_not_taken_for_the_one_that_it_replaced(project):
    """Both have their code at the same addresses, and the recorder looks when only one is left."""
    wrapper = "int execv(char *, char **); int main(int n, char **a) { return execv(a[1], a + 1); }"
    project.run("gcc", "-O2", "-c", project.write("wrapper.c", wrapper))
    project.fluoro("cc", "gcc", "-no-pie", "wrapper.o", "-o", "wrapper")  # the same size, no sleds
    source = project.write("small.c", "int main(void) { return 0; }")
    program = project.build(source, "-no-pie", output="small")
    script = "echo up; read line; exec ./wrapper ./small"
    with recording(project, "sh", "-c", script) as recorder:
        expect_line(recorder.stdout, "up")
        child = child_of(recorder)
        stop(recorder)
        go_on(recorder)
        until(lambda: str(program) in Path(f"/proc/{child}/maps").read_text())
        recorder.send_signal(signal.SIGCONT)
        assert "no events lost" in recorder.stderr.read()
    assert project.functions()["main"]["object"] == str(program)


def test_a_child_with_no_environment_is_named(project, steps):
    assert "started without FLUORO_ARENA" in cause_while_it_runs(project, "env", "-i", steps)


def test_many_such_children_take_one_line(project, steps):
    script = f"{steps} calls 2; for i in 1 2 3 4 5; do env -i {steps} calls 1; done"
    said = project.record("sh", "-c", script).stderr
    assert "incomplete as noted above" in said
    assert project.functions()["inner"]["calls"] == 2
    entries = account(project)
    # Those that the recorder saw running have a surer cause than those that were gone.
    assert len(entries) <= 2
    assert all("(program)" in entry and "FLUORO_ARENA" in entry for entry in entries)
    assert sum(1 if " process " in entry else int(entry.split()[3]) for entry in entries) == 5


@as_root
def test_a_child_of_another_user_is_named(project, public):
    project.record("setpriv", "--reuid", NOBODY, public, "calls", 1)
    [entry] = account(project)
    assert f"(public): it runs as user {NOBODY}" in entry


@as_root
def test_a_child_that_is_cut_off_is_named(project, public):
    assert "a network namespace" in cause_while_it_runs(project, "unshare", "-Un", public)


@as_root
def test_a_set_uid_child_is_named(public):
    project = Project(public.parent)
    program = Path(shutil.copy(public, public.parent / "raised"))
    os.chown(program, NOBODY, -1)
    program.chmod(0o4755)
    project.record("sh", "-c", "./raised calls 1; true")
    [entry] = account(project)
    assert "(raised): its exec changed its privileges" in entry


def test_a_static_program_with_no_runtime_is_named(project):
    project.fluoro("cc", "gcc", "-c", project.write("bare.c", "int main(void) { return 0; }"))
    project.run("gcc", "-static", "bare.o", "-o", "bare")
    project.record("sh", "-c", "./bare; true")
    [entry] = account(project)
    assert "(bare): it has sleds but no runtime" in entry


def test_children_with_no_sleds_are_no_loss(project, steps):
    project.record("sh", "-c", f"env -i true; env -i sleep 0; {steps} exec {steps} calls 1")
    assert account(project) == []
