"""Whatever goes wrong around it, the program finishes unharmed and `record` says what happened."""

import os
import resource
import shutil
import signal
import stat
import tempfile
from pathlib import Path

import pytest
from harness import FLUORO, Project
from live import child_of, expect_line, go_on, recording, until

NOBODY = 65534


@pytest.mark.parametrize(
    ("output", "message"), [("/dev/full", "No space left"), ("nowhere/file", "No such file")]
)
def test_an_unwritable_output(project, steps, output, message):
    arguments = ["--mode", "trace", "--memory", "64K", "-o", output]
    done = project.record(*arguments, steps, "calls", 1000000, "say", "done", status=125)
    assert done.stdout == "done\n"
    assert message in done.stderr


def limit_files(size):
    return lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))


def test_a_disk_that_fills_leaves_a_readable_file(project, steps):
    arguments = [steps, "calls", 20000000, "say", "done"]
    done = project.record(
        "--mode", "trace", *arguments, status=125, preexec_fn=limit_files(1 << 20)
    )
    assert done.stdout == "done\n"
    assert "File too large" in done.stderr
    assert 0 < project.functions()["inner"]["calls"] < 20000000
    assert project.json("report")["warnings"]


def test_no_room_for_shared_memory(project, steps):
    done = project.record(
        steps, "calls", 9, "say", "done", status=125, preexec_fn=limit_files(4096)
    )
    assert done.stdout == "done\n"
    assert "shared memory" in done.stderr


@pytest.mark.unsanitized
def test_a_small_address_space(project, steps):
    def limit():
        resource.setrlimit(resource.RLIMIT_AS, (200 << 20, 200 << 20))

    project.record("--mode", "trace", steps, "calls", 100000, preexec_fn=limit)
    assert project.functions()["inner"]["calls"] == 100000


def test_a_program_that_starts_as_its_recorder_dies_runs_on(project, steps):
    # A dying recorder's files can still be opened for a moment. Holding one makes that last.
    options = ["--mode", "trace", "--memory", "64K"]
    with recording(project, *options, steps, "say", "up", "read") as recorder:
        expect_line(recorder.stdout, "up")
        variables = Path(f"/proc/{child_of(recorder)}/environ").read_bytes()
        setting = variables.split(b"FLUORO_ARENA=")[1].split(b"\0")[0].decode()
        start, path = setting.rsplit(":", 1)
        arena = os.open(path, os.O_RDWR)
    environment = {"FLUORO_ARENA": f"{start}:/proc/{os.getpid()}/fd/{arena}"}
    done = project.run(steps, "calls", 100000, "say", "done", env=environment, timeout=20)
    os.close(arena)
    assert done.stdout == "done\n"


def test_a_killed_recorder(project, steps):
    work = ["calls", 300000, "say", "up", "read", "calls", 3000000, "say", "done"]
    with recording(project, "--mode", "trace", "--memory", "64K", steps, *work) as recorder:
        expect_line(recorder.stdout, "up")
        until(lambda: "inner" in project.functions())
        recorder.send_signal(signal.SIGSTOP)
        go_on(recorder)
        program = child_of(recorder)
        until(lambda: "futex" in Path(f"/proc/{program}/wchan").read_text())
        recorder.kill()
        expect_line(recorder.stdout, "done")
    assert project.functions()["inner"]["calls"] > 0
    assert project.json("report")["warnings"]
    assert not [name for name in os.listdir("/dev/shm") if name.endswith(f"-{program}")]


@pytest.mark.parametrize("rebuilt", [False, True])
def test_a_program_that_is_deleted_or_rebuilt(project, steps, rebuilt):
    program = Path(shutil.copy(steps, project.folder / "program"))
    with recording(project, "./program", "say", "up", "read", "calls", 7) as recorder:
        expect_line(recorder.stdout, "up")
        program.unlink()
        if rebuilt:
            shutil.copy("/bin/true", program)
        go_on(recorder)
        assert recorder.wait(60) == 0
    row = project.functions()["inner"]
    assert (row["calls"], Path(row["file"]).name) == (7, "steps.c")


@pytest.mark.parametrize("seed", [1, 2, 4, 6])
@pytest.mark.parametrize("mode", ["profile", "trace", "flight"])
def test_a_program_that_scribbles_over_the_arena(project, steps, mode, seed):
    work = ["calls", 50000, "tree", 8, "threads", 3]
    arguments = ["--mode", mode, "--memory", "256K", steps, *work, "scribble", seed, *work]
    done = project.record(*arguments, "say", "done", status=None)
    assert done.stdout == "scribbled\ndone\n"
    assert done.returncode in ((125,) if seed % 2 else (0, 125))
    assert ("wrote over" in done.stderr) or done.returncode == 0
    assert "functions" in project.json("report")


def test_the_arena_is_private(project, steps):
    with recording(project, steps, "say", "up", "read") as recorder:
        expect_line(recorder.stdout, "up")
        environment = Path(f"/proc/{child_of(recorder)}/environ").read_text().split("\0")
        (arena,) = [entry.split(":")[2] for entry in environment if "FLUORO_ARENA=" in entry]
        status = os.stat(arena)
        go_on(recorder)
    assert (stat.S_IMODE(status.st_mode), status.st_nlink) == (0o600, 0)


def test_a_set_id_program_ignores_the_environment(steps):
    # Anyone may set the bit for a group of their own; it counts if that is not the current one.
    groups = [NOBODY] if os.geteuid() == 0 else set(os.getgroups()) - {os.getegid()}
    with tempfile.TemporaryDirectory(dir=FLUORO.parent) as folder:
        project = Project(folder)
        program = Path(shutil.copy(steps, project.folder / "program"))
        os.chown(program, -1, min(groups))
        program.chmod(0o2755)
        xray = {"XRAY_OPTIONS": "patch_premain=true xray_mode=xray-basic"}
        done = project.record("./program", "nap", 1, "say", "done", env=xray)
        assert done.stdout == "done\n"
        assert "(program): it is set-gid" in done.stderr
        assert project.json("report")["functions"] == []
        assert sorted(os.listdir(folder)) == ["fluoro.data", "program"]
