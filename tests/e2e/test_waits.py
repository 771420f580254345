"""`record --waits` on programs that were never rebuilt."""

import os
from pathlib import Path

import pytest
from harness import FLUORO, PROGRAMS, ROOT, cxx

PATCH = ["--waits", "--patch", "*on_*", "--only", "on_*", "--only", "locks::on_*"]
WAKERS = {
    "on_mutex": ("pthread_mutex_lock", "mutex"),
    "on_inheriting": ("pthread_mutex_lock", "mutex"),
    "on_rwlock": ("pthread_rwlock_rdlock", "rwlock"),
    "on_standard": ("pthread_mutex_lock", "mutex"),
    "on_condition": ("pthread_cond_wait", "condition"),
    "on_semaphore": ("sem_wait", "condition"),
    "on_join": ("pthread_join", "join"),
}
OTHERS = {"on_read": ("read", "read"), "on_poll": ("poll", "poll"), "on_sleep": ("usleep", "sleep")}
WAKE_EVENT = Path("/sys/kernel/tracing/events/sched/sched_waking/format")


def told(output):
    """What the program says of each case: its line, and the other thread."""
    return {row[0]: (int(row[1]), int(row[2])) for row in map(str.split, output.splitlines())}


def waits_in(project, function):
    return project.json("slowest", function)["calls"][0]["waits"]


@pytest.mark.parametrize(
    ("compiler", "level", "mode"), [("gcc", "-O2", "trace"), ("clang-22", "-O0", "flight")]
)
def test_each_wait_has_its_function_line_and_waker(project, compiler, level, mode):
    source = PROGRAMS / "patch/waits.cc"
    # Padding gives the last `ret` of a function room for its patch, whatever its length.
    flags = ["-std=c++17", level, "-g", "-pthread", "-falign-functions=64"]
    project.run(cxx(compiler), *flags, source, "-o", "program")
    cases = told(project.record("--mode", mode, *PATCH, "./program").stdout)
    assert "unwound" in cases
    for name, (function, kind) in {**WAKERS, **OTHERS}.items():
        (wait,) = waits_in(project, name)
        line, waker = cases[name]
        assert (wait["in"], wait["kind"], wait["file"]) == (function, kind, str(source))
        assert wait["line"] == line
        known = name in WAKERS or (name != "on_sleep" and os.access(WAKE_EVENT, os.R_OK))
        assert wait["waker_tid"] == (waker if known else None), name
    assert waits_in(project, "on_nothing") == []
    assert [wait["kind"] for wait in waits_in(project, "on_jump")] == ["sleep"]
    assert project.json("report")["incomplete"] == []


def test_rusts_locks(project):
    source = PROGRAMS / "patch/locks.rs"
    project.run("rustc", "-O", "-g", source)
    cases = told(project.record(*PATCH, "./locks").stdout)
    for name in ("mutex", "rwlock", "condition"):
        (wait,) = waits_in(project, f"locks::on_{name}")
        assert (wait["kind"], wait["file"]) == (name, str(source))
        assert (wait["line"], wait["waker_tid"]) == cases[f"on_{name}"]
        assert wait["in"].startswith("std::")


def test_a_static_program(project):
    project.build("patch/waits.cc", "-static", "-pthread", "-w")
    cases = told(project.record("--waits", "--only", "on_*", "./program").stdout)
    (wait,) = waits_in(project, "on_mutex")
    assert (wait["kind"], wait["line"], wait["waker_tid"]) == ("mutex", *cases["on_mutex"])


def test_the_servers_janitor_is_named(project):
    project.build(ROOT / "examples/server.c", "-pthread")
    project.record("--waits", "./program", "-t", 1, "-e", 0, "-j", 300, "-w", 1)
    text = project.fluoro("slowest", "-n", 1, "handle_request").stdout
    assert all(word in text for word in ("pthread_mutex_lock", "server.c:", "janitor", "compact"))


def test_leveldbs_write_tail_is_explained(project):
    project.run("g++", "-O2", "-g", PROGRAMS / "patch/leveldb_writes.cc", "-lleveldb", "-o", "db")
    project.record("--waits", "--patch", "put", "--patch", "checkpoint", "./db", "data")
    groups = project.json("slowest", "put", "--tail", "1%")["groups"]
    assert sum(group["calls"] for group in groups) == 60
    assert any("checkpoint" in group["key"] for group in groups)


def test_waits_need_single_calls(project):
    done = project.run(FLUORO, "record", "--waits", "--mode", "count", "true", status=125)
    assert "--mode trace" in done.stderr
