"""`record --every` with its folder and commands, `record --runs`, and `top`."""

import fcntl
import json
import os
import re
import resource
import select
import signal
import struct
import subprocess
import termios

import pytest
from harness import FLUORO, ROOT, Project
from live import expect_line, go_on, recording, running, until

MODES = ["profile", "count", "trace", "flight"]


@pytest.fixture(scope="module")
def churn(tmp_path_factory):
    return Project(tmp_path_factory.mktemp("churn")).build("record/churn.c", "-pthread")


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    return Project(tmp_path_factory.mktemp("server")).build(ROOT / "examples/server.c", "-pthread")


def periods(project, folder="out"):
    return sorted((project.folder / folder).glob("[!.]*.data"))


def wait_for_periods(project, more):
    latest = max(periods(project), default=project.folder)
    for _ in range(more):
        until(lambda seen=latest: max(periods(project), default=seen) > seen)
        latest = max(periods(project))


def counts(project, *inputs):
    return {name: row["calls"] for name, row in project.functions(*inputs).items()}


@pytest.mark.parametrize("mode", MODES)
def test_periods_add_up_to_one_recording(project, churn, mode):
    run = ["--mode", mode, "--budget", "off", "--sample-rate", "off", churn, 30, "kill"]
    project.record(*run, status=128 + signal.SIGKILL)
    project.record("--every", "10ms", "-o", "out", *run, status=128 + signal.SIGKILL)
    assert len(periods(project)) > 1
    assert sorted((project.folder / "out").iterdir()) == periods(project)
    assert counts(project, "out")["leaf"] == 30 * 3 * 3000 * 2
    assert project.paths("out") == project.paths()
    report = project.json("report", "--raw", "out")
    assert report["incomplete"] == []
    if mode != "count":
        rounds = {row["name"]: row for row in report["functions"]}["one_round"]
        assert rounds["max_ns"] >= rounds["median_ns"] >= 3 * 10**6 * 7 / 8
    if mode == "trace":
        slowest = project.json("slowest", "work", "out")["calls"]
        assert len(slowest) == 90
        assert min(call["duration_ns"] for call in slowest) >= 3 * 10**6
        replayed = project.fluoro("replay", "--depth", 2, "--thread", "program", "out").stdout
        assert "suspended" not in replayed
        assert counts(project, "--from", "1ns", "out")["leaf"] == 30 * 3 * 3000 * 2


@pytest.mark.parametrize("mode", ["profile", "flight"])
def test_counted_calls_add_up_under_churn(project, churn, mode):
    project.record("--mode", mode, "--every", "15ms", "-o", "out", churn, 150, "exit")
    leaf = project.functions("out")["leaf"]
    assert (leaf["tier"], leaf["calls"]) == ("counted", 150 * 3 * 3000 * 2)


def test_counted_calls_add_up_too(project, steps):
    project.record("--every", "20ms", "-o", "out", steps, "calls", 20_000_000, "nap", 50)
    inner = project.functions("out")["inner"]
    assert (inner["tier"], inner["calls"]) == ("counted", 20_000_000)


@pytest.mark.parametrize("mode", ["profile", "trace", "flight"])
def test_a_thread_that_sleeps_through_a_period_waits_in_it(project, steps, mode):
    arguments = ["--mode", mode, "--every", "50ms", "-o", "out", steps, "say", "up", "read"]
    with recording(project, *arguments) as recorder:
        expect_line(recorder.stdout, "up")
        wait_for_periods(project, 3)
        middle = periods(project)[-1]
        go_on(recorder)
        assert recorder.wait() == 0
    report = project.json("report", middle)
    assert report["calls"] == 0
    assert report["waiting_ns"] >= 0.8 * report["total_ns"] > 0


def test_attached_periods_have_labels_and_are_shipped(project, steps):
    folder = "it's $(a) `folder`"
    with running(project, steps, "say", "up", "read", "calls", 500, "say", "done", "read") as app:
        expect_line(app.stdout, "up")
        options = ["--label", "build=4 1", "--on-close", 'cp "$FLUORO_FILE" shipped/']
        (project.folder / "shipped").mkdir()
        with recording(project, "-p", app.pid, "--every=50ms", "-o", folder, *options) as recorder:
            until(lambda: periods(project, "shipped"))
            go_on(app)
            expect_line(app.stdout, "done")
            recorder.terminate()
            assert recorder.wait() == 0
        go_on(app)
        assert app.wait() == 0
    sizes = {path.name: path.stat().st_size for path in periods(project, folder)}
    until(lambda: {p.name: p.stat().st_size for p in periods(project, "shipped")} == sizes)
    assert counts(project, "shipped")["inner"] == 500
    first = periods(project, folder)[0]
    assert re.fullmatch(r".+-\d{8}T\d{6}\.\d{6}Z-program-\d+\.data", first.name)
    assert project.json("info", first)["labels"] == {"build": "4 1"}


def test_commands_that_fail_or_hang_are_reported_and_hold_nothing_up(project, steps):
    os.mkfifo(project.folder / "gate")
    command = "if mkdir first 2>/dev/null; then read -r _ < gate; else echo broken; exit 7; fi"
    arguments = ["--every", "50ms", "-o", "out", "--on-close", command, steps, "read"]
    with recording(project, *arguments) as recorder:
        wait_for_periods(project, 5)
        (project.folder / "gate").write_text("\n")
        _, said = recorder.communicate("\n")
    assert recorder.returncode == 0
    assert "is still running after" in said
    assert "failed with status 7\nbroken" in said


def test_keep_size_removes_only_its_own_oldest_files(project, steps):
    project.record("-o", "other.data", steps)
    project.record("--every", "1h", "-o", "out", steps)
    (old,) = periods(project)
    recorded = old.read_bytes()
    spared = {
        "notes.txt": b"x" * 100_000,
        "copy.data": recorded,
        old.name.replace("-program-", "-another-"): recorded,
        "z" + old.name: recorded,
        re.sub(r"-\d{8}T", "-19990101T", old.name): b"no recording",
    }
    for name, content in spared.items():
        (project.folder / "out" / name).write_bytes(content)
    project.record("--every", "10ms", "--keep-size", "4K", "-o", "out", steps, "nap", 300)
    assert all((project.folder / "out" / name).read_bytes() == spared[name] for name in spared)
    own = [path for path in periods(project) if path.name not in spared]
    assert old not in own
    assert len(own) == 1 or 0 < sum(path.stat().st_size for path in own) <= 4096


def test_a_full_disk_costs_periods_and_recording_goes_on(project, steps):
    work = ["say", "up", "read", "calls", 700, "say", "done", "read"]
    with recording(project, "--mode=trace", "--every=30ms", "-o", "out", steps, *work) as recorder:
        expect_line(recorder.stdout, "up")
        limits = resource.prlimit(recorder.pid, resource.RLIMIT_FSIZE)
        resource.prlimit(recorder.pid, resource.RLIMIT_FSIZE, (16, limits[1]))
        expect_line(recorder.stderr, "File too large; periods are lost until")
        resource.prlimit(recorder.pid, resource.RLIMIT_FSIZE, limits)
        wait_for_periods(project, 2)
        go_on(recorder)
        expect_line(recorder.stdout, "done")
        _, said = recorder.communicate("\n")
    assert recorder.returncode == 0
    lost = re.search(r"(\d+) periods? could not be written", said)[1]
    (entry,) = project.json("report", "out")["incomplete"]
    assert entry["what"].startswith(f"{lost} earlier period")
    assert project.paths("out")["main;outer;inner"] == 700
    assert sorted((project.folder / "out").iterdir()) == periods(project)


def test_a_trigger_is_written_when_it_fires(project, steps):
    work = ["nap", 60, "read", "nap", 30, "read"]
    arguments = ["--trigger", "nap>20ms", "--keep", 2, "--every", "1h", "-o", "out", steps, *work]
    with recording(project, *arguments) as recorder:
        until(lambda: len(periods(project)) == 1)
        go_on(recorder)
        until(lambda: len(periods(project)) == 2)
        for period, least in zip(periods(project), (60, 30), strict=True):
            (call,) = project.json("slowest", "nap", period)["calls"]
            assert call["triggered"]
            assert call["duration_ns"] >= least * 10**6


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--every 1s", "name their folder"),
        ("--every 1ms -o out", "from 10ms"),
        ("--every 1s -o /dev/null", "must name a folder"),
        ("--keep-size 1M", "add --every"),
        ("--on-close true", "add --every"),
        ("--runs 2 --every 1s -o out", "neither -p nor --every"),
        ("--runs 0", "from 1"),
        ("--label build", "KEY=VALUE"),
        ("--label a=1 --label a=2", "two values"),
    ],
)
def test_mistakes_are_refused_before_the_program_runs(project, steps, options, message):
    done = project.record(*options.split(), steps, "say", "ran", status=125)
    assert message in done.stderr
    assert not done.stdout


@pytest.mark.parametrize("mode", MODES)
def test_runs_stay_apart_in_one_recording(project, steps, mode):
    for name, calls in [("before", 100), ("after", 150)]:
        project.record("--mode", mode, "--runs", 3, "-o", name, steps, "calls", calls)
    assert project.json("info", "before")["runs"] == 3
    assert project.json("report", "before")["mode"] == mode
    assert project.paths("before")["main;outer;inner"] == 300
    diff = project.json("diff", "before", "after")
    inner = next(row for row in diff["functions"] if row["name"] == "inner")
    assert (diff["before"]["runs"], inner["before_calls"], inner["after_calls"]) == (3, 100, 150)


def test_every_run_starts_alike_and_a_crash_ends_them(project, steps):
    look = "cat; ulimit -Sn; grep -E '^Sig(Blk|Ign)' /proc/self/status; ls /proc/self/fd"
    with project.write("input", "text\n").open() as given:
        once = project.record("sh", "-c", look, stdin=given).stdout
        given.seek(0)
        assert project.record("--runs", 3, "sh", "-c", look, stdin=given).stdout == 3 * once
    done = project.record("--runs", 3, steps, "calls", 5, "abort", status=128 + signal.SIGABRT)
    assert "stopped after 1 of 3 runs" in done.stderr
    assert project.paths()["main;outer;inner"] == 5


def test_diff_compares_periods_for_equal_work(project, server):
    for build, workers in [("41", 1), ("42", 2)]:
        options = ["--mode", "count", "--every", "20ms", "--label", f"build={build}", "-o", "out"]
        project.record(*options, server, "-t", 1, "-e", 0, "-w", workers)
    choice = ["--before", "build=41", "--after", "build=42", "--per", "handle_request", "out"]
    diff = json.loads(project.fluoro("diff", "--format=json", "--fail-above=5", *choice).stdout)
    assert diff["before"]["runs"] + diff["after"]["runs"] == len(periods(project))
    assert (diff["per"], diff["verdict"]) == ("handle_request", "same")


class Terminal:
    """`fluoro top` on a pseudo-terminal. Each change of size makes it draw everything again."""

    def __init__(self, project, *arguments):
        self.master, self.slave = os.openpty()
        self.columns = 120
        self.resize()
        self.settings = termios.tcgetattr(self.slave)
        self.process = subprocess.Popen(
            [FLUORO, "top", *map(str, arguments)],
            cwd=project.folder,
            stdin=self.slave,
            stdout=self.slave,
            stderr=self.slave,
            env={**os.environ, "TERM": "xterm", "LC_ALL": "C"},
        )

    def resize(self):
        self.columns ^= 1
        fcntl.ioctl(self.master, termios.TIOCSWINSZ, struct.pack("4H", 40, self.columns, 0, 0))

    def read(self):
        data = b""
        while select.select([self.master], [], [], 0.03)[0]:
            data += os.read(self.master, 1 << 16)
        return data.decode()

    def expect(self, keys, condition):
        def shown():
            self.read()
            self.resize()
            text = re.sub(r"\x1b(\[[0-9;?]*[a-zA-Z]|\(B)", " ", self.read())
            return "quit" in text and condition(" ".join(text.split()))

        os.write(self.master, keys.encode())
        until(shown)


@pytest.mark.parametrize("ending", ["q", "signal", "program"])
def test_top(project, server, ending):
    with running(project, server, "-n", 0, "-w", 1, "-e", 0) as app:
        expect_line(app.stdout, "ready")
        top = Terminal(project, "-p", app.pid, "--interval", "200ms")
        try:
            top.expect("", lambda text: re.search(r"[0-9,]+ (\S+ [mun]s ){2}handle_request", text))
            assert termios.tcgetattr(top.slave) != top.settings
            if ending == "q":
                top.expect("n", lambda text: 0 < text.find(" handle_request") < text.find(" parse"))
                top.expect("/HANDLE_r\r", lambda t: "handle_request" in t and "parse" not in t)
                top.expect("\r", lambda t: re.search("handle_request .* callee parse", t))
                top.expect("\x7f", lambda text: "callee parse" not in text)
                os.write(top.master, b"q")
            else:
                (top.process if ending == "signal" else app).terminate()
            last = []
            until(lambda: last.append(top.read()) or top.process.poll() is not None)
            assert top.process.returncode == 0
            assert "\x1b[?1049l" in "".join(last) + top.read()  # back from the second screen
            assert termios.tcgetattr(top.slave) == top.settings
        finally:
            top.process.kill()
            top.process.wait()
            os.close(top.master)
            os.close(top.slave)
        assert not list(project.folder.iterdir())
        if ending != "program":
            project.record("-p", app.pid, "--for", "200ms", "--mode", "count")
            assert app.poll() is None


def test_top_needs_a_terminal(project):
    assert "needs a terminal" in project.fluoro("top", "-p", os.getpid(), status=2).stderr


def test_the_command_of_the_systemd_unit(project, steps):
    unit = (ROOT / "examples/fluoro@.service").read_text().replace("\\\n", " ")
    env = dict(
        pair.split("=")
        for line in re.findall("^Environment=(.*)", unit, re.M)
        for pair in line.split()
    )
    command = re.search("^ExecStart=(.*)", unit, re.M)[1].replace("$$", "$").replace("%i", "web")
    with running(project, steps, "say", "up", "read") as app:
        expect_line(app.stdout, "up")
        project.write("bin/systemctl", f"#!/bin/sh\necho {app.pid}\n").chmod(0o700)
        path = f"{project.folder}/bin:{FLUORO.parent}:{os.environ['PATH']}"
        env |= {"PATH": path, "STATE_DIRECTORY": "out", "EVERY": "20ms"}
        with running(project, "sh", "-c", f"exec {command}", env=env) as recorder:
            wait_for_periods(project, 1)
            go_on(app)
            assert recorder.wait() == 0
    assert project.json("info", "out")["labels"] == {"service": "web", "build": "unknown"}


def test_periods_of_a_program_with_no_sleds(project):
    loop = "i=0; while [ $i -lt 30000 ]; do i=$((i + 1)); done; exec sleep 0.1"
    assert "empty" not in project.record("--every", "20ms", "-o", "out", "sh", "-c", loop).stderr
    assert project.json("report", "out")["samples"] > 0
