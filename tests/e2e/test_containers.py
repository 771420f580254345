"""Across a PID or time namespace, a recording has the same figures as without one."""

import json
from itertools import pairwise

import pytest
from confinement import as_root, attach, unharmed
from harness import FLUORO
from live import child_of, expect_line, go_on, recording, running, until

pytestmark = [as_root, pytest.mark.unsanitized]

PIDS = ["unshare", "--pid", "--fork", "--mount-proc"]
LATER = ["unshare", "--time", "--fork", "--monotonic", 1000]
EARLIER = ["unshare", "--time", "--fork", "--monotonic", -5]


@pytest.mark.parametrize("clock", ["", "monotonic"])
@pytest.mark.parametrize(
    ("outer", "inner"), [([], PIDS), ([], LATER), (LATER, []), (EARLIER, []), (PIDS, EARLIER)]
)
def test_a_sleep_is_blocked_time(project, steps, outer, inner, clock):
    command = [FLUORO, "record", "--mode", "trace", *inner, steps, "nap", 50]
    assert "no events lost" in project.run(*outer, *command, env={"FLUORO_CLOCK": clock}).stderr
    [call] = project.json("slowest", "nap")["calls"]
    assert call["blocked_ns"] > call["running_ns"]
    assert call["blocked_ns"] + call["runnable_ns"] > 49e6
    assert 0 < call["start_ns"] < call["end_ns"] <= project.json("info")["duration_ns"]


def test_threads_are_known_by_our_ids_after_attaching(project, confined):
    with unharmed(project, *PIDS, confined, "leader") as outside:
        attach(project, child_of(outside), "--mode", "trace")
        pid = child_of(outside)
    info = project.json("info")
    assert [process["pid"] for process in info["processes"]] == [pid]
    assert all(thread["tid"] >= pid for thread in info["threads"])


def test_short_children_end_when_they_did(project):
    brood = project.build("record/brood.c")
    with recording(project, "--mode", "trace", *PIDS, brood) as recorder:
        expect_line(recorder.stdout, "up")
        until(lambda: project.fluoro("snapshot", recorder.pid).returncode == 0)
        go_on(recorder)
        assert recorder.wait(60) == 0
    calls = project.json("tree")["nodes"]
    assert sum(node["calls"] or 0 for node in calls if node["name"] == "job") == 10
    lives = sorted((row["start_ns"], row["end_ns"]) for row in project.json("info")["threads"])[1:]
    assert len(lives) == 10
    assert all(end <= start for (_, end), (start, _) in pairwise(lives))


def test_the_budget_is_kept(project, steps):
    said = project.record("--budget", "5%", *PIDS, steps, "hot", 300).stderr
    assert "was not kept" not in said
    assert project.functions()["tiny_a"]["tier"] == "counted"


def test_two_first_processes_stay_apart(project, steps):
    one = " ".join([*PIDS, str(steps), "calls 1"])
    project.record("--mode", "trace", "sh", "-c", f"{one} & {one}; wait")
    project.fluoro("export", "--format", "chrome", "-o", "out.json")
    events = json.loads((project.folder / "out.json").read_text())["traceEvents"]
    pids = {event["pid"] for event in events if event.get("name") == "inner"}
    assert len(pids) == 2
    assert 1 not in pids


def test_a_false_list_of_processors_loses_nothing(project, steps):
    project.write("online", "0\n")
    script = f"""mount --bind online /sys/devices/system/cpu/online
        exec {FLUORO} record --mode trace taskset -c $(($(nproc --all) - 1)) {steps} nap 50"""
    with running(project, "unshare", "--mount", "sh", "-ec", script) as recorder:
        assert recorder.wait(60) == 0, recorder.stderr.read()
    [call] = project.json("slowest", "nap")["calls"]
    assert call["blocked_ns"] > call["running_ns"]
