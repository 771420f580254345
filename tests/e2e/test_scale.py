"""The program's address space, crowds of threads and processes, and who waits for whom."""

import os
import re
import resource
import signal
from pathlib import Path

import pytest
from harness import Project
from live import child_of, expect_line, go_on, recording, running, status_kb, stop, until

pytestmark = pytest.mark.unsanitized

MODES = ["profile", "count", "trace", "flight"]
EXACT = ["--budget", "off"]

# One at a time, since a machine may have only 32,768 ids for threads.
many_threads = pytest.mark.xdist_group("many_threads")


@pytest.fixture(scope="module")
def crowd(tmp_path_factory):
    return Project(tmp_path_factory.mktemp("crowd")).build("record/crowd.c", "-pthread")


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    folder = Project(tmp_path_factory.mktemp("library"))
    return folder.build("torture/busy.c", "-DLIBRARY", "-shared", "-fPIC", output="library.so")


def arena_mappings(pid):
    return [
        line for line in Path(f"/proc/{pid}/maps").read_text().splitlines() if "fluoro-" in line
    ]


def arena_bytes(recorder):
    links = Path(f"/proc/{recorder.pid}/fd").iterdir()
    (arena,) = [link for link in links if "fluoro-arena" in os.readlink(link)]
    return arena.stat().st_blocks * 512


def end(recorder):
    recorder.send_signal(signal.SIGCONT)
    recorder.send_signal(signal.SIGINT)
    assert recorder.wait(60) == 0
    return recorder.stderr.read()


def attached(project, program, *options):
    """Has a program that starts with `say up serve` join a recorder, and go on from there."""
    expect_line(program.stdout, "up")
    return recording(project, *options, "-p", program.pid)


def await_joining(program, recorder):
    expect_line(recorder.stderr, "attached")
    until(lambda: arena_mappings(program.pid))


@pytest.mark.parametrize("mode", MODES)
def test_memory_can_be_locked_and_the_buffers_still_grow(project, crowd, mode):
    def limit():
        resource.setrlimit(resource.RLIMIT_MEMLOCK, (8 << 20, 8 << 20))

    bound = ["setpriv", "--bounding-set", "-ipc_lock"] if os.geteuid() == 0 else []
    work = [*bound, crowd, "lock", "calls", 1000000]
    assert project.record("--mode", mode, *EXACT, *work, preexec_fn=limit).stdout == "locked\n"
    report = project.json("report")
    assert (report["lost_events"], report["overwritten_events"]) == (0, 0)
    assert project.functions()["work"]["calls"] == 1000000


@pytest.mark.parametrize("options", ["profile", "flight", "self"])
def test_only_what_is_used_takes_address_space(project, crowd, options):
    work = [crowd, "calls", 1000, "say", "up", "read"]
    with running(project, *work) as plain:
        expect_line(plain.stdout, "up")
        alone = status_kb(plain.pid, "VmSize")
    with (
        running(project, *work, env={"FLUORO_OPTIONS": "mode=flight"})
        if options == "self"
        else recording(project, "--mode", options, *work)
    ) as traced:
        expect_line(traced.stdout, "up")
        pid = traced.pid if options == "self" else child_of(traced)
        assert status_kb(pid, "VmSize") - alone < 4096
        go_on(traced)
        assert traced.wait(60) == 0


def test_a_ring_grows_under_a_limit_that_the_program_sets(project, crowd):
    work = [crowd, "limit", 64, "calls", 1000000, "allocate", 40]
    assert project.record("--mode", "flight", *EXACT, *work).stdout == "allocated\n"
    assert project.functions()["work"]["calls"] == 1000000


@pytest.mark.parametrize("mode", ["trace", "flight"])
@many_threads
def test_ten_thousand_threads_that_each_fill_their_buffers(project, crowd, mode):
    """They all want the runtime's lock at once, and the arena grows by over a thousand parts."""
    work = [crowd, "threads", 10000, 600, "say", "up", "read"]
    sleeps = resource.getrusage(resource.RUSAGE_CHILDREN).ru_nvcsw
    with recording(project, "--mode", mode, *EXACT, *work) as recorder:
        expect_line(recorder.stdout, "up")
        maps = Path(f"/proc/{child_of(recorder)}/maps").read_text().splitlines()
        parts = [int(line.split("-")[0], 16) for line in maps if " rw-s " in line]
        recorder.communicate("\n")
    assert resource.getrusage(resource.RUSAGE_CHILDREN).ru_nvcsw - sleeps < 200 * 10000
    assert max(parts) - min(parts) < 16 << 30
    assert (recorder.returncode, project.json("report")["lost_events"]) == (0, 0)


@pytest.mark.parametrize("mode", MODES)
@many_threads
def test_ten_thousand_live_threads(project, crowd, mode):
    trigger = ["--trigger", "request>150ms"] if mode == "flight" else []
    project.record("--mode", mode, *trigger, crowd, "threads", 10000, 20)
    assert project.json("report")["lost_events"] == 0
    rows = project.functions()
    assert (rows["work"]["calls"], rows["request"]["calls"]) == (400000, 10000)
    if trigger:
        calls = project.json("slowest", "request")["calls"]
        assert any(call["triggered"] and call["duration_ns"] >= 199e6 for call in calls)


@pytest.mark.parametrize("workers", [3, 100])
def test_flight_workers_share_a_total(project, crowd, workers):
    # This is the default at a sixteenth of its size, where the bound is 512 MB.
    work = [crowd, "workers", workers, 300000, "say", "up", "read"]
    with recording(project, "--mode", "flight", *EXACT, "--memory", "4M", *work) as recorder:
        expect_line(recorder.stdout, "up")
        assert min(workers, 5) * 3.5 * 2**20 < arena_bytes(recorder) < 512 * 2**20 / 16
        go_on(recorder)
        assert recorder.wait(60) == 0
    report, kept = project.json("report"), project.functions()["work"]["calls"]
    assert report["lost_events"] == 0
    assert abs(kept + report["overwritten_events"] / 2 - workers * 300000) <= workers


def test_sleeping_workers_cost_the_recorder_no_system_call_a_pass(project, crowd):
    with recording(project, crowd, "workers", 200, 1, "say", "up", "read") as recorder:
        expect_line(recorder.stdout, "up")
        trace = ["timeout", "-s", "INT", 1, "strace", "-o", "calls", "-p", recorder.pid]
        project.run(*trace, status=None)
        go_on(recorder)
        assert recorder.wait(60) == 0
    # Now and then a pass does look at each worker.
    passes = (project.folder / "calls").read_text().split("FUTEX_WAIT")[1:-1]
    assert min(len(calls.splitlines()) for calls in passes) < 50
    assert project.functions()["work"]["calls"] == 200


@pytest.mark.parametrize("mode", MODES)
def test_detaching_gives_the_address_space_back(project, crowd, mode):
    with running(project, crowd, "say", "up", "serve") as program:
        with attached(project, program, "--mode", mode, *EXACT) as recorder:
            await_joining(program, recorder)
            end(recorder)
        assert not arena_mappings(program.pid)


def test_an_attached_trace_drops_and_counts_while_its_recorder_is_stopped(project, crowd):
    work = ["say", "up", "serve", "calls", 500000, "say", "done", "read"]
    with (
        running(project, crowd, *work) as program,
        attached(project, program, "--mode", "trace", "--memory", "256K") as recorder,
    ):
        await_joining(program, recorder)
        stop(recorder)
        go_on(program)
        expect_line(program.stdout, "done")
        assert "--lossless" in end(recorder)
    report = project.json("report")
    assert report["lost_events"] > 900000
    assert project.functions()["work"]["calls"] + report["lost_events"] / 2 >= 500000
    assert report["recorder_waits"] == 0


def test_lossless_waits_and_every_summary_says_so(project, crowd):
    work = ["say", "up", "serve", "calls", 500000, "say", "done", "read"]
    with (
        running(project, crowd, *work) as program,
        attached(project, program, "--mode", "trace", "--lossless", "--memory", "256K") as recorder,
    ):
        await_joining(program, recorder)
        stop(recorder)
        go_on(program)
        until(lambda: "futex" in Path(f"/proc/{program.pid}/wchan").read_text())
        project.run("sleep", 0.1)
        recorder.send_signal(signal.SIGCONT)
        expect_line(program.stdout, "done")
        assert "The program waited for the recorder" in end(recorder)
    report = project.json("report")
    assert report["lost_events"] == 0
    assert project.functions()["work"]["calls"] >= 500000
    assert report["recorder_wait_ns"] >= report["longest_recorder_wait_ns"] >= 99e6
    for reader in ("report", "tree"):
        done = project.fluoro(reader)
        assert "The program waited for the recorder" in done.stdout + done.stderr


def test_a_runtime_of_another_release_runs_on_and_is_to_be_linked_again(project, crowd):
    old = project.write("old", "")
    old.write_bytes(re.sub(rb"FLUOROC\0.\0\0\0", b"FLUOROC\0\1\0\0\0", crowd.read_bytes()))
    old.chmod(0o755)
    with running(project, old, "say", "up", "serve") as program:
        expect_line(program.stdout, "up")
        assert "link its program again" in project.record("-p", program.pid, status=125).stderr
        go_on(program)
        assert program.wait(60) == 0


def test_lossless_is_for_traces(project, crowd):
    assert "--mode trace" in project.record("--lossless", crowd, status=125).stderr


@pytest.mark.parametrize("options", [[], ["--only", "plugged_in", "--only", "work"]])
def test_an_attached_program_loads_a_library_while_its_recorder_is_stopped(
    project, crowd, library, options
):
    with (
        running(project, crowd, "say", "up", "serve", "load", library) as program,
        attached(project, program, *options) as recorder,
    ):
        await_joining(program, recorder)
        stop(recorder)
        go_on(program)
        expect_line(program.stdout, "loaded")
        recorder.send_signal(signal.SIGCONT)

        def is_traced():
            project.fluoro("snapshot", recorder.pid)
            return project.functions("fluoro-snapshot.data").get("plugged_in", {}).get("calls")

        until(is_traced)
        end(recorder)
    missing = [entry["what"] for entry in project.json("report")["incomplete"]]
    assert any("library.so" in what for what in missing) == bool(options)


def test_a_launched_program_waits_at_a_library_and_that_is_counted(project, crowd, library):
    with recording(project, crowd, "say", "up", "read", "load", library) as recorder:
        expect_line(recorder.stdout, "up")
        program = child_of(recorder)
        stop(recorder)
        go_on(recorder)
        until(lambda: "futex" in Path(f"/proc/{program}/wchan").read_text())
        recorder.send_signal(signal.SIGCONT)
        go_on(recorder)
        assert recorder.wait(60) == 0
        assert "waited for the recorder once" in recorder.stderr.read()


@pytest.mark.parametrize("resumes", [True, False])
def test_recording_itself_to_a_stalled_pipe(project, crowd, resumes):
    os.mkfifo(project.folder / "pipe")
    reader = os.open(project.folder / "pipe", os.O_RDONLY | os.O_NONBLOCK)
    options = {"FLUORO_OPTIONS": "mode=trace memory=256K output=pipe"}
    with (
        open(reader, "rb") as pipe,
        running(project, crowd, "calls", 500000, "say", "done", "read", env=options) as program,
    ):
        expect_line(program.stdout, "done")
        os.set_blocking(reader, True)
        start = pipe.read(1 << 16)
        go_on(program)
        if not resumes:
            assert program.wait(60) == 0
            assert "its reader has stopped reading" in program.stderr.read()
        (project.folder / "fluoro.data").write_bytes(start + pipe.read())
    report, kept = project.json("report"), project.functions()["work"]["calls"]
    if resumes:
        assert abs(kept + report["lost_events"] / 2 - 500000) <= 1
    assert report["incomplete"]
