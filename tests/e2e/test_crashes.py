"""A crash is told with its signal and its thread where those can be known, and never guessed."""

import os
import platform
import re
import signal

import pytest
from harness import Project
from live import expect_line, go_on, recording, running, until

# From this release on, the kernel keeps a process's status for others than its parent.
KEEPS_STATUS = tuple(map(int, re.findall(r"\d+", platform.release())[:2])) >= (6, 15)


@pytest.fixture(scope="module")
def crashes(tmp_path_factory):
    return Project(tmp_path_factory.mktemp("crashes")).build("record/crashes.c", "-pthread")


def first_thread_shown(said):
    return int(re.search(r"^Thread (\d+)", said, re.MULTILINE)[1])


@pytest.mark.parametrize("mode", ["profile", "flight"])
@pytest.mark.parametrize("who", ["alone", "first"])
@pytest.mark.parametrize(("how", "number"), [("fault", signal.SIGSEGV), ("abort", signal.SIGABRT)])
def test_the_thread_is_named(project, crashes, mode, who, how, number):
    done = project.record("--mode", mode, crashes, who, how, status=128 + number)
    tid = int(done.stdout)
    assert f"killed by signal {int(number)} ({number.name}) in thread {tid} " in done.stderr
    assert first_thread_shown(done.stderr) == tid
    [process] = project.json("info")["processes"]
    assert (process["signal"], process["crashed_tid"]) == (number, tid)


def test_a_later_thread_is_named_or_called_unknown(project, crashes):
    said = project.record("--mode", "flight", crashes, "second", "abort", status=134).stderr
    assert "(SIGABRT); the kernel did not say in which thread" in said
    assert project.json("info")["processes"][0]["crashed_tid"] is None

    # The kernel's log has the thread of a fault, unless it is closed to us or has had too many.
    done = project.record("--mode", "flight", crashes, "second", "fault", status=139)
    if project.json("info")["processes"][0]["crashed_tid"]:
        assert f"in thread {int(done.stdout)} (culprit)" in done.stderr
        assert first_thread_shown(done.stderr) == int(done.stdout)
    else:
        assert "did not say in which thread" in done.stderr


@pytest.mark.parametrize("quiet", [False, True])
def test_a_daemons_crash_is_told(project, crashes, quiet):
    with recording(project, *["--quiet"] * quiet, crashes, "alone", "fault", "daemon") as recorder:
        until(lambda: project.fluoro("snapshot", recorder.pid, status=None).returncode == 0)
        until(lambda: snapshot_has_daemon(project, recorder))
        go_on(recorder)
        pid, said = int(recorder.stdout.readline()), recorder.stderr.read()
        assert recorder.wait(60) == 0
    if KEEPS_STATUS or "SIGSEGV" in said:
        assert re.search(rf"warning: process {pid} .* \(SIGSEGV\) in thread {pid}", said)
    elif not quiet:
        assert re.search(rf"process {pid} .* by a signal or by _exit", said)
    assert ("boom" in said) != quiet


def snapshot_has_daemon(project, recorder):
    project.fluoro("snapshot", recorder.pid)
    processes = project.json("info", "fluoro-snapshot.data")["processes"]
    return [process["exit_status"] for process in processes] == [0, None]


def test_a_child_that_leaves_by_exit_is_no_crash(project, crashes):
    said = project.record("sh", "-c", f"{crashes} alone _exit; true").stderr
    assert "process" not in said
    assert "Open calls" not in said


def test_the_death_of_a_process_that_was_attached_to(project, steps):
    with running(project, steps, "say", "up", "hot", 60000) as program:
        expect_line(program.stdout, "up")
        with recording(project, "-p", program.pid) as recorder:
            expect_line(recorder.stderr, "attached")
            until(lambda: has_process(project, recorder))
            os.kill(program.pid, signal.SIGKILL)
            assert "killed by signal 9 (SIGKILL)\n" in recorder.stderr.read()


def has_process(project, recorder):
    project.fluoro("snapshot", recorder.pid)
    return project.json("info", "fluoro-snapshot.data")["processes"]


@pytest.mark.parametrize("command", ["report", "tree"])
def test_readers_mention_a_crash(project, crashes, steps, command):
    project.record(crashes, "alone", "abort", status=128 + signal.SIGABRT)
    assert "was killed by signal 6 (SIGABRT)" in project.fluoro(command).stderr
    project.record(steps, "calls", 1)
    assert "process" not in project.fluoro(command).stderr
