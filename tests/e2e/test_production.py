"""Flight recording, snapshots, triggers, attaching and budgets, on programs that are running."""

import itertools
import os
import signal
import time
from pathlib import Path

import pytest
from harness import ROOT, Project
from live import child_of, expect_line, go_on, recording, running, sleds_of, status_kb, until

pytestmark = pytest.mark.unsanitized

MODES = ["profile", "count", "trace", "flight"]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    return Project(tmp_path_factory.mktemp("server")).build(ROOT / "examples/server.c", "-pthread")


def test_a_ring_keeps_the_latest_calls_with_their_callers(project, steps):
    work = ["tag", 1, "name", "quiet", "calls", 500000, "nap", 1]
    project.record("--mode", "flight", "--memory", "128K", steps, *work)
    paths, report = project.paths(), project.json("report")
    assert paths["main;nap"] == 1
    assert paths["parked;tag"] == 10
    assert "main;tag" not in paths
    assert 1000 < paths["main;outer;inner"] < 128 * 1024 / 32
    assert set(paths) == {
        "main",
        "main;nap",
        "main;outer",
        "main;outer;inner",
        "parked",
        "parked;tag",
    }
    # Of the calls in the ring, up to two began before it, and `parked` never ends.
    kept = 2 * sum(paths.values())
    assert 0 <= 2 * (1000000 + 3 + 11) - kept - report["overwritten_events"] <= 3


def requests(project, *path):
    """By function: once the budget counts any function, paths have no exact counts."""
    return project.functions(*path).get("handle_request", {}).get("calls") or 0


def test_after_sigkill_the_last_calls_are_shown(project, server):
    with recording(project, "--mode", "flight", "--memory", "1M", server, "-n", 0) as recorder:
        expect_line(recorder.stdout, "ready")
        until(lambda: served(project, recorder.pid) > 100)
        os.kill(child_of(recorder), signal.SIGKILL)
        assert recorder.wait(60) == 137
        message = recorder.stderr.read()
    assert "SIGKILL" in message
    assert all(word in message for word in ["worker-1", "worker-3", "accept_requests"])
    assert requests(project) > 0


@pytest.mark.parametrize("mode", ["trace", "flight"])
def test_a_call_that_is_asleep_in_a_snapshot_is_blocked(project, mode):
    source = project.write(
        "hang.c",
        """#include <stdio.h>
        #include <unistd.h>
        __attribute__((noipa)) int hang(void) { return getchar() != '\\n'; }
        int main(void) { return puts("ready"), fflush(stdout), hang(); }""",
    )
    with recording(project, "--mode", mode, project.build(source)) as recorder:
        expect_line(recorder.stdout, "ready")
        time.sleep(0.3)
        project.fluoro("snapshot", recorder.pid)
        recorder.communicate("\n")
    for path in ("fluoro-snapshot.data", "fluoro.data"):
        (call,) = project.json("slowest", "hang", path)["calls"]
        assert call["running_ns"] < call["blocked_ns"] / 10


def served(project, pid):
    project.fluoro("snapshot", pid)
    return requests(project, "fluoro-snapshot.data")


@pytest.mark.parametrize("mode", MODES)
def test_snapshots_under_load(project, server, mode):
    project.record("--mode", "count", server, "-n", 600)
    possible = set(project.paths())
    with recording(project, "--mode", mode, "--memory", "2M", server, "-n", 0) as recorder:
        expect_line(recorder.stdout, "ready")
        until(lambda: served(project, recorder.pid) > 100)
        for _ in range(5):
            assert served(project, child_of(recorder)) > 0
            assert set(project.paths("fluoro-snapshot.data")) <= possible
            assert project.json("report", "fluoro-snapshot.data")["lost_events"] == 0
        last = served(project, recorder.pid)
        recorder.terminate()
        assert recorder.wait(60) == 143
    assert requests(project) >= (1 if mode == "flight" else last)


@pytest.mark.parametrize("mode", MODES)
def test_a_snapshot_holds_exactly_what_has_happened(project, steps, mode):
    work = ["threads", 20, "calls", 30000, "say", "up", "read", "calls", 5]
    with recording(project, "--mode", mode, steps, *work) as recorder:
        expect_line(recorder.stdout, "up")
        project.fluoro("snapshot", recorder.pid, "-o", "early")
        go_on(recorder)
        assert recorder.wait(60) == 0
    assert project.functions("early")["inner"]["calls"] == 30020
    assert project.functions()["inner"]["calls"] == 30025


def test_a_snapshot_needs_a_recording(project, steps):
    with running(project, steps, "say", "up", "read") as program:
        expect_line(program.stdout, "up")
        assert "is not being recorded" in project.fluoro("snapshot", program.pid, status=1).stderr
    assert not os.listdir(project.folder)


def test_triggers_keep_the_slowest_with_their_history(project, steps):
    work = [word for ms in (30, 400, 2, 200, 40) for word in ("tag", ms, "nap", ms, "calls", 50000)]
    options = [
        "--trigger",
        "nap>20ms",
        "--keep",
        2,
        "--arg",
        "nap",
        "--arg",
        "tag",
        "--memory",
        "128K",
    ]
    project.record(*options, steps, *work)
    assert [call["argument"] for call in project.json("slowest", "nap")["calls"]] == [400, 200]
    assert {call["argument"] for call in project.json("slowest", "tag")["calls"]} == {400, 200}
    assert len(project.json("info")["triggers"]) == 2


@pytest.mark.parametrize("extra", [[], ["--arg", "nap"]])
def test_a_triggered_call_that_ends_in_a_new_buffer_is_whole(project, steps, extra):
    """A buffer has room for about 500 events, and in one run the call's entry fills the second."""
    for calls, tags in itertools.product(range(244, 250), range(2)):
        work = ["calls", calls, *["tag", 0] * tags, "nap", 3, "calls", 50000]
        project.record(
            "--trigger", "nap>2ms", "--budget", "off", "--memory", "128K", *extra, steps, *work
        )
        assert project.functions()["nap"]["total_ns"] > 2e6, work


def test_a_trigger_catches_the_servers_slow_request(project, server):
    options = ["--trigger", "handle_request>250ms", "--arg", "handle_request", "--memory", "256K"]
    project.record(
        "--mode", "flight", *options, server, "-n", 9000, "-e", 10000, "-s", 300, "-w", 1
    )
    slowest = project.json("slowest", "handle_request")["calls"][0]
    assert slowest["argument"] == 5000
    assert project.json("report")["overwritten_events"] > 0
    assert "wait_for_database" in str(slowest["callees"])


def test_context_switches_can_be_left_out(project, steps):
    project.record("--mode", "trace", "--no-switches", steps, "nap", 5)
    assert project.json("slowest", "nap")["calls"][0]["blocked_ns"] is None
    assert "--no-switches" in project.json("report")["record_options"]


def test_attaching_in_every_mode_counts_exactly_and_interrupts_nothing(project, steps):
    work = [
        "say",
        "up",
        *["read", "calls", 20000, "threads", 2, "say", "worked"] * len(MODES),
        "read",
    ]
    with running(project, steps, *work) as program:
        expect_line(program.stdout, "up")
        dormant = sleds_of(project, steps, program.pid)
        for mode in MODES:
            with recording(project, "-p", program.pid, "--mode", mode) as recorder:
                expect_line(recorder.stderr, "attached")
                assert sleds_of(project, steps, program.pid) == {b"\xe8"}
                refusal = project.record("-p", program.pid, "-o", "other", status=125).stderr
                assert "recorded already" in refusal
                go_on(program)
                expect_line(program.stdout, "worked")
                project.fluoro("snapshot", program.pid)
                recorder.send_signal(signal.SIGINT)
                assert recorder.wait(60) == 0
            for file in ("fluoro.data", "fluoro-snapshot.data"):
                assert project.paths(file)["outer;inner"] == 20000
                assert project.paths(file)["brief;outer;inner"] == 2
            assert sleds_of(project, steps, program.pid) == dormant
            assert status_kb(program.pid, "RssShmem") < 64
        assert program.communicate("\n", timeout=60) == ("", "")
        assert program.returncode == 0


def test_many_attaches_leave_a_busy_server_as_it_was(project, server):
    with running(project, server, "-n", 0, "-w", 2) as program:
        expect_line(program.stdout, "ready")
        sizes, requests = [], 0
        for turn in range(24):
            project.record("-q", "-p", program.pid, "--for", "10ms", "--mode", MODES[turn % 4])
            requests += project.paths().get("handle_request;compress_page", 0)
            sizes.append(status_kb(program.pid, "RssAnon"))
        assert program.poll() is None
        assert Path(f"/proc/{program.pid}/maps").read_text().count("fluoro-arena") <= 6
    assert requests > 0
    assert sizes[-1] - sizes[7] < 512


def test_a_killed_attacher_leaves_the_sleds_dormant(project, server):
    with running(project, server, "-n", 0) as program:
        expect_line(program.stdout, "ready")
        dormant = sleds_of(project, server, program.pid)
        with recording(project, "-p", program.pid) as recorder:
            expect_line(recorder.stderr, "attached")
        until(lambda: sleds_of(project, server, program.pid) == dormant)
        project.record("-p", program.pid, "--for", "200ms", "--only", "compress_page")
    assert set(project.paths()) == {"compress_page"}


def test_attaching_explains_a_refusal(project):
    with running(project, "sleep", 60) as plain:
        done = project.record("--sample-rate", "off", "-p", plain.pid, status=125)
        assert "fluoro cc" in done.stderr
    assert "there is no process" in project.record("-p", plain.pid, status=125).stderr


@pytest.mark.parametrize("mode", MODES)
def test_a_budget_counts_each_phases_hot_function(project, steps, mode):
    options = ["--mode", mode, "--budget", "5%", "--memory", "1G" if mode == "flight" else "16M"]
    done = project.record(*options, steps, "hot", 300, "warm", 500, "calls", 10)
    rows, batches = project.functions(), sum(map(int, done.stdout.split()))
    counted = {name for name, row in rows.items() if row["tier"] == "counted"}
    # `tag` is as short as they are, and goes first if a preemption makes one of them look long.
    assert counted - {"tag"} == {"tiny_a", "tiny_b"}
    assert rows["tiny_a"]["calls"] + rows["tiny_b"]["calls"] == batches * 100000
    assert rows["batch"]["calls"] == rows["tag"]["calls"] == batches
    assert rows["inner"]["calls"] == 10


def test_a_budget_spares_a_function_that_was_asked_for(project, steps):
    done = project.record("--budget", "1%", "--only", "tiny_a", "--only", "b*", steps, "hot", 200)
    assert project.functions()["tiny_a"]["calls"] == int(done.stdout) * 100000
    assert "--budget was not kept" in done.stderr
