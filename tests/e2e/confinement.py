"""Runs tests/programs/record/confined.c, and attaches to it."""

import os
from contextlib import contextmanager

import pytest
from live import expect_line, go_on, recording, running, until

NOBODY = 65534
as_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can set this up")

# Without these capabilities the kernel is not sampled, as for an ordinary user.
ORDINARY = ["setpriv", "--bounding-set", "-perfmon,-sys_admin"] if os.geteuid() == 0 else []


@contextmanager
def unharmed(project, *command, **options):
    """The program while it works. Afterwards it must run to its end."""
    with running(project, *command, **options) as program:
        expect_line(program.stdout, "up")
        yield program
        if program.poll() is None:
            go_on(program)
        assert (program.wait(60), program.stdout.read()) == (0, "done\n")


def has_calls(project, pid, function="work"):
    if project.fluoro("snapshot", pid, status=None).returncode:
        return False
    return bool(project.functions("fluoro-snapshot.data").get(function, {}).get("calls"))


def attach(project, pid, *arguments, function="work", **options):
    """Records until there are calls, and returns what `record` said."""
    with recording(project, "-p", pid, *arguments, **options) as recorder:
        expect_line(recorder.stderr, "attached")
        until(lambda: recorder.poll() is not None or has_calls(project, recorder.pid, function))
        recorder.terminate()
        said = recorder.stderr.read()
        assert recorder.wait(60) == 0, said
    assert project.functions()[function]["calls"] > 0
    return said


def refusal(project, pid, *arguments):
    return project.record("-p", pid, "--for", "30s", *arguments, status=125).stderr


def account(project):
    return [f"{entry['what']}: {entry['why']}" for entry in project.json("report")["incomplete"]]


def cause_while_it_runs(project, *command):
    """Records a program that says "up" and reads a line, once the recorder has seen why not."""

    def is_told():
        project.fluoro("snapshot", recorder.pid)
        entries = project.json("report", "fluoro-snapshot.data")["incomplete"]
        return entries and "showed no cause" not in entries[0]["why"]

    with recording(project, *command, "say", "up", "read") as recorder:
        expect_line(recorder.stdout, "up")
        until(is_told)
        go_on(recorder)
        assert "no events lost" not in recorder.stderr.read()
    [entry] = account(project)
    return entry
