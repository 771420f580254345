"""Holds recordings of hard programs, and those of earlier releases, to properties.py."""

import pytest
from harness import ROOT
from properties import check_recording
from random_programs import generate

pytestmark = pytest.mark.unsanitized

CASES = [
    "abort-nested.c",
    "exception-rethrow.cc",
    "fibers-change-threads.c",
    "fibers-on-own-stack.c",
    "fork-handlers.c",
    "longjmp-then-callback.c",
    "sigaltstack.c",
    "tail-call-calls-back.c",
    "threads-blocked-at-exit.c",
]
MODES = ["profile", "trace", "flight"]


def check_each_mode(project, *arguments, modes=MODES):
    for mode in modes:
        project.record("-q", "--mode", mode, "./program", *arguments, status=None)
        check_recording(project)


@pytest.mark.parametrize("case", CASES)
def test_hard_programs(project, case):
    project.build(ROOT / "tests" / "cases" / case, "-pthread")
    check_each_mode(project)


@pytest.mark.parametrize("scene", ["sleeps", "computes", "forks"])
def test_calls_whose_ends_no_probe_sees(project, scene):
    project.build("durations.c")
    check_each_mode(project, scene)


def test_a_random_program(project):
    project.build(project.write("random.cc", generate(1, walks=30)), "-pthread", "-w")
    check_each_mode(project)
    # A profile can count a signal handler's time twice; see docs/guarantees.md.
    check_each_mode(project, "timer", modes=["trace", "flight"])


def test_a_ring_that_overflows(project):
    project.build(project.write("random.cc", generate(2, walks=300)), "-pthread", "-w")
    project.record("-q", "--mode", "flight", "--memory", "256K", "--budget", "off", "./program")
    assert project.json("info")["overwritten_events"]
    check_recording(project)


@pytest.mark.parametrize(
    "path", sorted((ROOT / "tests" / "recordings").glob("*.data")), ids=lambda path: path.name
)
def test_stored_recordings(project, path):
    check_recording(project, path)


def test_stored_samples_values_and_waiting_keep_their_figures(project):
    """These files are of the example server, and never change."""
    stored = ROOT / "tests" / "recordings"
    row = project.functions(stored / "v1-samples.data")["compress_page"]
    assert (row["calls"], row["samples"]) == (6000, 705)
    (call,) = project.json("slowest", "-n", 1, "handle_request", stored / "v1-waits.data")["calls"]
    assert call["values"] == {"id": 47}
    assert project.json("info", stored / "v1-waits.data")["labels"] == {"build": "41"}
    for name in ("v1-waits.data", "v1-merged.data"):
        row = project.functions(stored / name)["handle_request"]
        assert (row["calls"], row["preempted_ns"]) == (400, 3043618)


def test_stored_sightings_keep_a_sleeper_apart_from_the_kernel(project):
    """An ordinary user recorded `fill`, which reads /dev/urandom, taking turns with `nap`."""
    rows = project.functions(ROOT / "tests" / "recordings" / "v1-sightings.data")
    assert rows["fill"]["blocked_ns"] == 0
    assert rows["nap"]["running_ns"] < rows["nap"]["blocked_ns"] / 100
