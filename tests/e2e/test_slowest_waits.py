"""What readers say about waits, wakers and causes, on recordings with exact times."""

import csv

import pytest
from test_export import export, perfetto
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


def test_report_ranks_locks_and_charges_the_holder_for_its_queue(project):
    contend(project)
    lock, other = project.json("report", "--waits")["waits"]
    assert (lock["kind"], lock["address"], lock["count"]) == ("mutex", "0x1000", 2)
    assert (lock["total_ns"], lock["max_ns"]) == (90 * MS + 1100, 50 * MS)
    assert [(row["stack"], row["line"], row["total_ns"]) for row in lock["waiters"]] == [
        (["lookup", "handle", "work"], 41, 50 * MS),
        (["handle", "work"], 41, 40 * MS + 1100),
    ]
    # worker-1 woke worker-2, but held the lock only for the last microsecond of that wait.
    assert [(row["stack"][0], row["thread"], row["total_ns"]) for row in lock["holders"]] == [
        ("compact", "janitor", 90 * MS),
        ("lookup", "worker-1", 1100),
    ]
    assert (other["kind"], other["total_ns"], other["holders"]) == ("fsync", 55 * MS, [])

    text = project.fluoro("report", "--waits").stdout
    assert "1. 90.0 ms lost at mutex 0x1000: 2 waits, the longest 50.0 ms" in text
    assert "pthread_mutex_lock at program.c:41 < lookup < handle < work  [worker-1 (101)]" in text
    assert "compact < janitor_loop < start  [janitor (103)]" in text
    lines = project.fluoro("report", "--waits", "--format", "csv").stdout.splitlines()
    rows = [(row["role"], row["stack"]) for row in csv.DictReader(lines)]
    assert len(rows) == 5 and rows[2] == ("holder", "compact < janitor_loop < start")


@pytest.mark.parametrize(
    ("options", "lost"),
    [
        (["--thread", "worker-2"], 40 * MS + 1100),
        (["--function", "lookup"], 50 * MS),
        (["--min-time", "45ms"], 50 * MS),
        (["--from", "130ms", "--to", "140ms"], 20 * MS),
    ],
)
def test_report_of_waits_follows_the_selection(project, options, lost):
    contend(project)
    lock = project.json("report", "--waits", *options)["waits"][0]
    assert lock["total_ns"] == sum(row["total_ns"] for row in lock["holders"]) == lost
    assert lock["holders"][0]["stack"][0] in ("compact", "lookup")


def test_report_of_waits_needs_them(project):
    contend(project, with_waits=False)
    assert "record with --waits" in project.fluoro("report", "--waits", status=1).stderr


def test_perfetto_has_states_and_a_flow_for_each_wake(project):
    contend(project)
    flows, states = perfetto(
        project,
        export(project, "perfetto"),
        "a.name, a.ts, b.name, b.ts from flow "
        "join slice a on a.id = slice_out join slice b on b.id = slice_in order by a.ts",
        "slice.name, count(), sum(dur) from slice join thread_track on track_id = thread_track.id "
        "join thread using (utid) where tid = 101 and thread_track.name in "
        "('off the processor', 'waits') group by slice.name order by slice.name",
    )
    assert flows == [
        ("wakes worker-1 (101)", 160 * MS, "woken by janitor (103)", 160 * MS + 100),
        ("wakes worker-2 (102)", 160 * MS + 1000, "woken by worker-1 (101)", 160 * MS + 1100),
    ]
    assert states == [
        ("Blocked", 1, 50 * MS - 20),
        ("Runnable", 6, 24 * MS - 12000),
        ("pthread_mutex_lock at program.c:41", 1, 50 * MS),
    ]


def test_a_tree_hides_no_branch_that_waited_for_much_of_the_run(project):
    script = Script(project)
    call = script.call
    inside = [call("compute", 0, 10 * MS), call("commit", 10 * MS, 99 * MS)]
    idle = [
        f"thread {200 + i} idle\n{call('nap', 0, 100 * MS)}\nwait 1 {100 * MS} 0"
        for i in range(300)
    ]
    script.write(
        "thread 100 main",
        call("main", 0, 100 * MS, *inside, call("tidy", 99 * MS, 99 * MS + 1000)),
        f"wait {10 * MS + 10} {99 * MS} 0",
        *idle,
        waits=True,
        end=100 * MS,
    )
    for direction in ([], ["--bottom-up"]):
        text = project.fluoro("tree", "--min-share", "0.5%", *direction).stdout
        assert "commit" in text and "tidy" not in text
