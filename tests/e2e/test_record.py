"""`fluoro record` on a program that it starts."""

import os
import re
import shutil
import signal
import stat

import pytest
from harness import FLUORO
from live import expect_line, go_on, recording

MODES = ["profile", "count", "trace", "flight"]
TIMED = ["profile", "trace", "flight"]


@pytest.mark.parametrize("clock", ["", "monotonic"])
@pytest.mark.parametrize("mode", MODES)
def test_calls_and_times(project, steps, mode, clock):
    arguments = ["calls", 50000, "nap", 60, "say", "hi"]
    done = project.record("--mode", mode, steps, *arguments, env={"FLUORO_CLOCK": clock})
    assert done.stdout == "hi\n"
    assert "100,002 calls" in done.stderr
    assert "fluoro report" in done.stderr
    assert project.paths() == {
        "main": 1,
        "main;outer": 50000,
        "main;outer;inner": 50000,
        "main;nap": 1,
    }
    rows, info = project.functions(), project.json("info")
    assert clock in info["clock"]
    if mode == "count":
        assert rows["nap"]["total_ns"] is None
    else:
        assert 59_900_000 < rows["nap"]["total_ns"] <= info["duration_ns"]
        report = project.json("report", "--function", "main")
        assert sum(row["self_ns"] for row in report["functions"]) == rows["main"]["total_ns"]


def test_an_unrecorded_program_writes_nothing(project, steps):
    done = project.run(steps, "calls", 10, "say", "hi", env={"FLUORO_ARENA": "1:99:/etc/passwd"})
    assert (done.stdout, done.stderr, os.listdir(project.folder)) == ("hi\n", "", [])


def test_statuses(project, steps):
    project.record(steps, "exit", 7, status=7)
    assert "signal 6 (SIGABRT)" in project.record(steps, "abort", status=134).stderr
    kept = (project.folder / "fluoro.data").read_bytes()
    assert "No such file" in project.record("./missing", status=127).stderr
    project.record(project.write("text", ""), status=126)
    shutil.copy(steps, project.folder / "here")
    assert "did you mean ./here?" in project.record("here", status=127).stderr
    assert (project.folder / "fluoro.data").read_bytes() == kept


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "record what?"),
        (["-p", 1, "true"], "not both"),
        (["--memory", "1K", "true"], "between 16K and 8G"),
        (["--mode", "count", "--min-time", "1us", "true"], "needs a clock"),
        (["--arg", "f", "true"], "--mode trace"),
        (["--trigger", "f", "true"], "FUNCTION>DURATION"),
        (["--trigger", "f>10", "true"], "unit"),
        (["--mode", "trace", "--trigger", "f>1ms", "true"], "needs --mode flight"),
        (["--only", "@missing", "true"], "cannot read the patterns"),
        (["-o", "/bin/true", "true"], "the program itself"),
    ],
)
def test_bad_usage(project, arguments, message):
    assert message in project.record(*arguments, status=125).stderr
    assert not os.listdir(project.folder)


def test_the_output_is_private_and_the_last_is_kept(project, steps):
    project.record(steps, "calls", 1)
    project.record(steps, "calls", 2)
    assert stat.S_IMODE((project.folder / "fluoro.data").stat().st_mode) == 0o600
    assert project.functions("fluoro.data.old")["outer"]["calls"] == 1
    assert project.functions()["outer"]["calls"] == 2


def test_a_pipe_is_written_in_place(project, steps):
    os.mkfifo(project.folder / "pipe")
    with recording(project, "-o", "pipe", "--mode", "trace", steps, "calls", 9) as recorder:
        (project.folder / "copy").write_bytes((project.folder / "pipe").read_bytes())
        assert recorder.wait(60) == 0
    assert (project.folder / "pipe").is_fifo()
    assert project.functions("copy")["inner"]["calls"] == 9


def test_a_crash_shows_the_open_calls_of_a_profile(project, steps):
    said = project.record(steps, "calls", 2, "abort", status=134).stderr
    assert re.search(r"Open calls.*\n +#0 +main", said)
    assert "killed by signal 6 (SIGABRT)" in said


def test_an_empty_recording_says_why(project, steps):
    assert "Build the program with `fluoro cc`" in project.record("true").stderr
    assert "FLUORO_ARENA in its environment" in project.record("env", "-i", steps).stderr
    assert "none of the chosen functions" in project.record("--only", "nap", steps).stderr
    assert project.json("report")["functions"] == []


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_is_forwarded_and_the_recording_written(project, steps, number):
    def restore():
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    with recording(project, steps, "calls", 5, "say", "up", "read", preexec_fn=restore) as recorder:
        expect_line(recorder.stdout, "up")
        recorder.send_signal(number)
        assert recorder.wait(60) == 128 + number
    assert project.functions()["inner"]["calls"] == 5


def test_it_waits_for_a_daemon_until_interrupted(project, steps):
    script = f"exec 3<&0; {steps} calls 3 say up read calls 9 say done <&3 & sleep 0.2"
    with recording(project, "sh", "-c", script) as recorder:
        expect_line(recorder.stdout, "up")
        expect_line(recorder.stderr, "waiting for the traced processes")
        recorder.send_signal(signal.SIGINT)
        assert recorder.wait(60) == 0
        go_on(recorder)
        expect_line(recorder.stdout, "done")
    assert project.functions()["inner"]["calls"] == 3


def test_children_of_a_shell_are_followed(project, steps):
    project.record("sh", "-c", f"for i in $(seq 150); do {steps} calls 2 & done; wait")
    assert project.paths()["main;outer;inner"] == 300


def test_a_call_ends_when_its_process_becomes_another_program(project, steps):
    project.record(steps, "exec", "sleep", 3)
    assert project.functions()["main"]["total_ns"] < project.json("info")["duration_ns"] - 1e9


def test_a_trace_loses_nothing_in_little_memory(project, steps):
    project.record("--mode", "trace", "--memory", "16K", steps, "calls", 300000, "threads", 50)
    assert project.paths()["main;outer;inner"] == 300000
    assert project.paths()["brief;outer;inner"] == 50
    assert project.json("report")["lost_events"] == 0


def test_parked_threads_cannot_hold_every_buffer(project, steps):
    project.record("--mode", "trace", "--memory", "16K", steps, *["name", "t"] * 6, "calls", 10)
    report = project.json("report")
    assert report["lost_events"] == 0
    assert project.functions()["tag"]["calls"] == 6 * 10


def test_a_full_trie_counts_what_it_drops(project, steps):
    done = project.record("--memory", "64K", steps, "nap", 20, "tree", 14, "nap", 20)
    report, rows = project.json("report", "--raw"), project.functions("--raw")
    assert report["lost_events"] > 0
    assert "lost" in done.stderr
    assert rows["left"]["calls"] + rows["right"]["calls"] + report["lost_events"] / 2 == 2**15 - 1
    assert rows["nap"]["calls"] == 2
    assert rows["nap"]["total_ns"] > 39_900_000
    report = project.json("report", "--raw", "--function", "main")
    assert sum(row["self_ns"] for row in report["functions"]) == rows["main"]["total_ns"]


@pytest.mark.parametrize("mode", MODES[:3])
def test_handlers_that_land_in_a_probe_are_all_counted(project, steps, mode):
    ticks = int(project.record("--mode", mode, steps, "ticks").stdout)
    assert project.functions()["on_tick"]["calls"] == ticks
    assert project.json("report")["lost_events"] == 0


@pytest.mark.parametrize("end", [["exit", 0], ["abort"]])
def test_thread_names_are_kept(project, steps, end):
    project.record(steps, "name", "alpha", "name", "beta", *end, status=None)
    assert {thread["name"] for thread in project.json("info")["threads"]} == {
        "program",
        "alpha",
        "beta",
    }


@pytest.mark.parametrize("mode", MODES[:3])
def test_short_threads_fit_in_little_memory(project, steps, mode):
    project.record("--mode", mode, "--memory", "256K", steps, "threads", 5000)
    assert project.paths()["brief;outer;inner"] == 5000


@pytest.mark.parametrize("mode", MODES)
def test_depth(project, steps, mode):
    project.record("--mode", mode, "--depth", 2, steps, "calls", 1000)
    assert project.paths() == {"main": 1, "main;outer": 1000}
    assert project.json("report")["filtered_calls"] == 1000


@pytest.mark.parametrize("mode", TIMED)
def test_min_time(project, steps, mode):
    project.record("--mode", mode, "--min-time", "300ms", steps, "calls", 200000, "nap", 310)
    assert project.paths() == {"main": 1, "main;nap": 1}
    assert project.json("report")["filtered_calls"] == 400000


@pytest.mark.parametrize(
    ("options", "paths"),
    [
        (["--only", "in*"], {"inner": 3}),
        (["--only", "main", "--only", "inner"], {"main": 1, "main;inner": 3}),
        (["--skip", "inner"], {"main": 1, "main;outer": 3}),
        (["--only", "file:steps.c", "--skip", "main"], {"outer": 3, "outer;inner": 3}),
        (["--only", "lib:program", "--skip", "@names"], {"main": 1}),
    ],
)
def test_choosing_functions(project, steps, options, paths):
    (project.folder / "names").write_bytes(b"\xef\xbb\xbfinner \r\n\r\n# a comment\r\nouter")
    project.record(*options, steps, "calls", 3)
    assert project.paths() == paths
    assert project.json("report")["skipped_functions"] > 0


def test_a_pattern_that_matches_nothing_offers_names(project, steps):
    message = project.record("--quiet", "--skip", "outter", steps).stderr
    assert "--skip 'outter' matches no function; did you mean outer" in message


def test_an_argument_is_kept(project, steps):
    project.record("--mode", "trace", "--arg", "tag", steps, "tag", 42, "tag", 2**40)
    assert sorted(call["argument"] for call in project.json("slowest", "tag")["calls"]) == [
        42,
        2**40,
    ]


def test_the_runtime_is_preloaded_only_where_it_is_missing(project, steps):
    show = ["sh", "-c", "echo [$LD_PRELOAD]"]
    assert project.record(steps, "exec", *show).stdout == "[]\n"
    assert "libfluoro.so" in project.record(*show).stdout
    assert project.record("--no-preload", *show).stdout == "[]\n"


def test_the_runtime_asks_little_of_libc(project):
    allowed = {
        "_GLOBAL_OFFSET_TABLE_",
        "__cxa_atexit",
        "__ehdr_start",
        "__environ",
        "__errno_location",
        "__rseq_offset",
        "__rseq_size",
        "__start_xray_instr_map",
        "__stop_xray_instr_map",
        "__xray_default_options",
        "dl_iterate_phdr",
        "dladdr",
        "dlsym",
        "getauxval",
        "gnu_get_libc_version",
        "makecontext",
        "pthread_atfork",
        "pthread_getcpuclockid",
        "pthread_key_create",
        "pthread_self",
        "pthread_setspecific",
    }
    archive = FLUORO.parent / "lib" / "libfluoro.a"
    assert set(project.run("nm", "-uj", archive).stdout.split()) - allowed == set()
    exported = project.run("nm", "-gj", "--defined-only", archive).stdout.split()
    prefixes = ("fluoro_", "__fluoro_", "__xray_", "_ZN6__xray")
    assert [name for name in exported if not name.startswith(prefixes)] == ["prctl", "syscall"]
