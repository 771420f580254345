"""Damaged recordings of a real program, as the commands show them."""

import json
import os
import struct

import pytest
from harness import FLUORO

CALLS = 600_000
SOURCE = f"""
volatile int sink;
__attribute__((noinline)) void step(int n) {{ sink = n; }}
int main(void) {{ for (int i = 0; i < {CALLS}; i++) step(i); return 0; }}
"""
HEADER = struct.Struct("<4sHH7I")
EVENTS = 2


def chunks(data):
    """Each chunk's kind, the offset of its body, and its end, by docs/file-format.md."""
    at = 12
    while at < len(data):
        marker, version, kind, _, _, head, body, *_ = HEADER.unpack_from(data, at)
        assert (marker, version) == (b"\xf1LCK", 1)
        at += HEADER.size + head + body
        yield kind, at - body, at


@pytest.fixture
def recording(project):
    project.build(project.write("steps.c", SOURCE))
    project.record("--mode", "trace", "./program")
    (project.folder / "program").unlink()
    return bytearray((project.folder / "fluoro.data").read_bytes())


def report(project, data, **options):
    (project.folder / "damaged.data").write_bytes(data)
    done = project.fluoro("report", "--raw", "--format=json", "damaged.data", **options)
    return {row["name"]: row for row in json.loads(done.stdout)["functions"]}, done.stderr


def test_a_cut_recording_keeps_its_names_and_warns(project, recording):
    rows, warnings = report(project, recording[: len(recording) // 2])
    assert 0 < rows["step"]["calls"] < CALLS
    assert rows["main"]["calls"] == 1
    assert "incomplete" in warnings


def test_a_pipe_with_a_lost_beginning_reads_like_the_file(project, recording):
    recording[:100] = bytes(100)
    rows, warnings = report(project, recording)
    assert rows["step"]["calls"] == CALLS
    assert "spare copy" in warnings
    piped = project.run("sh", "-c", 'cat damaged.data | "$0" report --raw --format=json -', FLUORO)
    assert json.loads(piped.stdout)["functions"] == list(rows.values())


def test_holes_cost_their_calls_and_count_no_time_twice(project, recording):
    whole, warnings = report(project, recording)
    assert (whole["step"]["calls"], warnings) == (CALLS, "")
    bodies = [start for kind, start, _ in chunks(recording) if kind == EVENTS]
    for index in (1, 5, 6):
        recording[bodies[index]] ^= 0xFF

    rows, warnings = report(project, recording)
    missing = [line.split("damaged: ")[1].split()[0] for line in warnings.splitlines()]
    assert len(missing) == 3
    events = sum(int(count.replace(",", "")) for count in missing)
    assert rows["step"]["calls"] == pytest.approx(CALLS - events / 2, abs=10)
    assert rows["main"]["total_ns"] < whole["main"]["total_ns"]

    core = {min(os.sched_getaffinity(0))}
    alone, _ = report(project, recording, preexec_fn=lambda: os.sched_setaffinity(0, core))
    assert alone == rows


def test_every_reader_warns_of_damage(project, recording):
    last = [start for kind, start, _ in chunks(recording) if kind == EVENTS][-1]
    recording[last] ^= 0xFF
    (project.folder / "fluoro.data").write_bytes(recording)
    for command in (
        ["info"],
        ["tree"],
        ["replay", "--last", "3"],
        ["slowest", "step"],
        ["diff", "fluoro.data", "fluoro.data"],
        ["merge", "fluoro.data", "-o", "merged.data"],
        ["report", "merged.data"],
        ["export", "--format", "folded", "-o", "out"],
    ):
        assert "damaged" in project.fluoro(*command).stderr, command


def test_list_defaults_to_the_recorded_program(project):
    project.build(project.write("steps.c", SOURCE))
    project.record("./program")
    assert [row["name"] for row in project.json("list")["functions"]] == ["main", "step"]
