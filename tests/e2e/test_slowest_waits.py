"""What `slowest` says about waits, wakers and causes, on recordings with exact times."""

import pytest
from timed import Script

MS = 10**6
MUTEX, CONDITION, FSYNC = 1, 4, 9
TABLE_LOCK = 0x1000


def locked(start, end, waker, line=41, address=TABLE_LOCK):
    row = f"blocking {start} {end} {waker} {end - 100 if waker else 0} {address}"
    return f"{row} {MUTEX} {line} pthread_mutex_lock"


def synced(start, end):
    return f"blocking {start} {end} 0 0 3 {FSYNC} 90 fsync"


def contend(project, with_waits=True):
    """A janitor holds a lock from 100 to 160 ms. Request 110 waits for it, and request 120 of
    another thread waits behind that one. Request 300 is preempted in three callees."""
    script = Script(project)
    call = script.call

    def request(number, length=1000, *inside):
        return call("handle", number * MS, number * MS + length, *inside, argument=number % 2)

    def blocked(start, end, row):
        return "\n".join([f"wait {start + 10} {end - 10} 0", row if with_waits else ""]).strip()

    steps = [(300 * MS + i * 4 * MS, 300 * MS + (i + 1) * 4 * MS) for i in range(6)]
    first = [
        *[request(number) for number in range(100)],
        request(110, 50 * MS + 2000, call("lookup", 110 * MS + 10, 160 * MS + 1900)),
        *[request(number) for number in range(200, 297)],
        request(300, 24 * MS, *[call(f"step{i}", *span) for i, span in enumerate(steps)]),
    ]
    compact = call("compact", 100 * MS, 161 * MS, call("flush", 104 * MS, 159 * MS))
    script.write(
        "thread 101 worker-1",
        call("work", 0, 400 * MS, *first),
        blocked(110 * MS + 100, 160 * MS + 100, locked(110 * MS + 100, 160 * MS + 100, 103)),
        *[f"wait {start + 1000} {end - 1000} 1" for start, end in steps],
        "thread 102 worker-2",
        call("work", 0, 400 * MS, request(120, 40 * MS + 3000)),
        f"wait 10 {120 * MS - 10} 0",
        blocked(120 * MS, 160 * MS + 1100, locked(120 * MS, 160 * MS + 1100, 101)),
        "thread 103 janitor",
        call("start", 0, 400 * MS, call("janitor_loop", 1, 400 * MS, compact)),
        blocked(104 * MS, 159 * MS, synced(104 * MS, 159 * MS)),
        "thread 104 idle",
        call("nap", 0, 400 * MS),
        f"wait 10 {399 * MS} 0",
        waits=True,
    )


def ran(rows):
    return [(row["name"], round(row["total_ns"] / MS)) for row in rows]


def test_names_the_waker_and_follows_the_chain(project):
    contend(project)
    first, second, *_ = project.json("slowest", "handle")["calls"]
    (wait,) = first["waits"]
    keys = "duration_ns", "in", "file", "line", "function", "waker_tid", "waker"
    expected = 50 * MS, "pthread_mutex_lock", "src/program.c", 41, "lookup", 103, "janitor"
    assert tuple(wait[key] for key in keys) == expected
    assert ran(wait["waker_ran"]) == [("compact", 50), ("flush", 49)]
    assert [(link["tid"], link["in"]) for link in wait["chain"]] == [(103, "fsync")]
    chain = second["waits"][0]["chain"]
    assert [(link["tid"], link["waker_tid"]) for link in chain] == [(101, 103), (103, None)]
    assert first["cause"] == second["cause"] == "waiting for compact"

    text = project.fluoro("slowest", "handle", "-n", "1").stdout
    assert (
        "50.0 ms blocked in pthread_mutex_lock at program.c:41, until janitor (103) released it.\n"
        "   Meanwhile janitor (103) ran compact (50.0 ms) > flush (49.0 ms), "
        "blocked in fsync at program.c:90 (49.0 ms).\n"
    ) in text
    assert "--waits" not in text


def test_without_waits_it_shows_the_busy_threads_and_suggests_the_option(project):
    contend(project, with_waits=False)
    (wait,) = project.json("slowest", "handle")["calls"][0]["waits"]
    assert (wait["in"], wait["waker_tid"], wait["waker_ran"]) == (None, None, [])
    assert [(other["tid"], ran(other["ran"])[0]) for other in wait["meanwhile"]] == [
        (103, ("compact", 50))
    ]
    text = project.fluoro("slowest", "handle").stdout
    assert "Meanwhile janitor (103) ran compact (50.0 ms)" in text
    assert "idle" not in text
    assert "Record with --waits" in text


def test_an_unknown_waker_is_said_to_be_unknown_and_a_cycle_ends(project):
    script = Script(project)
    script.write(
        "thread 1 lone",
        script.call("f", 0, 9000),
        locked(1000, 8000, 0),
        "thread 2 left",
        script.call("g", 0, 9000),
        locked(1000, 8000, 3),
        "thread 3 right",
        script.call("h", 0, 9000),
        locked(1000, 8000, 2),
    )
    assert "program.c:41; its waker is unknown." in project.fluoro("slowest", "f").stdout
    assert len(project.fluoro("slowest", "g").stdout.splitlines()) < 20


def test_preemption_in_many_callees_is_not_called_running(project):
    contend(project)
    text = project.fluoro("slowest", "handle", "--from", "299ms").stdout
    assert "spread over many callees, mostly runnable" in text


def test_the_tail_is_grouped_by_cause(project):
    contend(project)
    document = project.json("slowest", "handle", "--tail", "1.5%")
    assert [(row["key"], row["calls"], row["max_ns"]) for row in document["groups"]] == [
        ("waiting for compact", 2, 50 * MS + 2000),
        ("preempted", 1, 24 * MS),
    ]
    assert (len(document["calls"]), document["omitted_calls"]) == (3, 197)
    lines = project.fluoro("slowest", "handle", "--tail", "1.5%").stdout.splitlines()
    assert any(line.split()[:2] == ["67%", "2"] and "waiting for compact" in line for line in lines)


def test_calls_are_grouped_by_a_value(project):
    contend(project)
    groups = project.json("slowest", "handle", "--by", "arg1")["groups"]
    assert [(row["key"], row["calls"]) for row in groups] == [(0, 102), (1, 98)]
    assert (groups[1]["total_ns"], groups[1]["p99_ns"]) == (98000, 1000)
    assert "they have arg1" in project.fluoro("slowest", "handle", "--by", "key", status=1).stderr
    assert "--capture" in project.fluoro("slowest", "compact", "--by", "key", status=1).stderr


@pytest.mark.parametrize("options", ["--tail 0", "--tail 101%", "--tail 1% --by arg1"])
def test_a_senseless_grouping_is_refused(project, options):
    contend(project)
    assert "--tail" in project.fluoro("slowest", "handle", *options.split(), status=2).stderr
