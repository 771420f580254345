"""Being started by `record` changes neither a program's signals, nor its parents, nor its start."""

import os
import signal
from pathlib import Path

import pytest
from harness import Project
from live import expect_line, go_on, recording, running, until


@pytest.fixture(scope="module")
def family(tmp_path_factory):
    return Project(tmp_path_factory.mktemp("family")).build("record/family.c")


def children(recorder):
    text = Path(f"/proc/{recorder.pid}/task/{recorder.pid}/children").read_text()
    return [int(word) for word in text.split()]


def to_group(recorder, number):
    os.killpg(recorder.pid, number)


def to_recorder(recorder, number):
    recorder.send_signal(number)


def to_each_process(recorder, number):
    for pid in [*children(recorder), recorder.pid]:
        os.kill(pid, number)


def has_handled_its_signals(recorder):
    status = Path(f"/proc/{recorder.pid}/status").read_text()
    masks = [int(status.split(f"{name}:")[1].split()[0], 16) for name in ("ShdPnd", "SigBlk")]
    return not any(masks)


@pytest.mark.parametrize(
    ("how", "send", "number"),
    [
        ("signals", to_group, signal.SIGTERM),
        ("signals", to_group, signal.SIGRTMIN + 2),
        ("signals", to_recorder, signal.SIGTERM),
        ("signals", to_recorder, signal.SIGWINCH),
        ("signals", to_each_process, signal.SIGRTMIN),
        ("leader", to_group, signal.SIGTERM),
    ],
)
def test_each_signal_arrives_once(project, family, how, send, number):
    with recording(project, family, how, int(number)) as recorder:
        expect_line(recorder.stdout, "up")
        for sender in (send, to_recorder, send):
            sender(recorder, number)
            expect_line(recorder.stdout, "got")
            until(lambda: has_handled_its_signals(recorder))
        go_on(recorder)
        assert recorder.stdout.readline() == "3\n"
        assert recorder.wait(60) == 0


def test_an_orphan_gets_its_usual_parent_and_can_be_snapshot(project, family):
    with running(project, family, "orphan") as plain:
        usual = plain.stdout.readline().split()[1]
    with recording(project, family, "orphan") as recorder:
        orphan, parent = recorder.stdout.readline().split()
        assert parent == usual
        until(lambda: project.fluoro("snapshot", orphan, status=None).returncode == 0)
        go_on(recorder)
        assert recorder.wait(60) == 0
    assert project.functions("fluoro-snapshot.data")["introduce"]["calls"] == 1


def test_a_program_that_its_shell_left_behind_is_recorded(project, steps):
    project.record("sh", "-c", f"{steps} calls 4 &")
    assert project.functions()["inner"]["calls"] == 4


def test_a_plain_musl_program_starts_as_usual(project):
    source = project.write("hello.c", '#include <stdio.h>\nint main(void) { puts("hello"); }')
    project.run("musl-gcc", source, "-o", "hello")
    for command in (["./hello"], ["sh", "-c", "./hello"]):
        done = project.record("--quiet", *command)
        assert done.stdout == "hello\n"
        assert all(line.startswith("fluoro: ") for line in done.stderr.splitlines())


def test_a_preloaded_program_that_the_loader_starts(project):
    source = "__attribute__((noinline)) int step(void) { return 0; }\nint main() { step(); }"
    flags = ["-fxray-instrument", "-fxray-instruction-threshold=1", "-fno-xray-link-deps"]
    project.run("clang-22", *flags, project.write("stock.c", source), "-o", "stock")
    loader = project.run("readelf", "-p", ".interp", "stock").stdout.split()[-1]
    project.record(loader, "./stock")
    assert project.functions()["step"]["calls"] == 1
