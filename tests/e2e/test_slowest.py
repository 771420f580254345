"""`fluoro slowest`, on recordings with exact times and on the example server."""

import pytest
from harness import ROOT
from timed import UNFINISHED, Script

PERIOD = 100000


def request(script, number, parses=1, query=0):
    """Takes 1,000 ns, with 100 for each further parse, and `query`."""
    call, at = script.call, number * PERIOD
    parsed = at + 100 * parses
    inside = [call("parse", at + 100 * i, at + 100 * (i + 1)) for i in range(parses)]
    waits = [call("query", parsed + 100, parsed + 100 + query)] if query else []
    inside.append(call("load", parsed, parsed + 200 + query, *waits))
    return call("request", at, parsed + 900 + query, *inside, argument=number)


def serve(project, waits=True):
    """Request 7 is blocked in a query, and 12 parses too much and is preempted meanwhile."""
    script = Script(project)
    special = {7: {"query": 50000}, 12: {"parses": 31}}
    requests = [request(script, number, **special.get(number, {})) for number in range(1, 21)]
    script.write(
        "thread 100 main",
        script.call("main", 0, 30 * PERIOD, script.call("serve", 10, 29 * PERIOD, *requests)),
        f"wait {6 * PERIOD + 2000} {7 * PERIOD + 50} 0",
        f"wait {7 * PERIOD + 1000} {7 * PERIOD + 50000} 0",
        f"wait {12 * PERIOD + 150} {12 * PERIOD + 400} 1",
        waits=waits,
    )


def slowest(project, *arguments):
    return project.json("slowest", *arguments)["calls"]


def split(row):
    return row["running_ns"], row["runnable_ns"], row["blocked_ns"]


def pick(rows, *keys):
    return [tuple(row[key] for key in keys) for row in rows]


def test_finds_the_callee_and_the_state(project):
    serve(project)
    blocked, busy, *rest = slowest(project, "request")
    keys = "tid", "start_ns", "duration_ns", "typical_ns", "argument", "callers"
    assert pick([blocked], *keys) == [(100, 7 * PERIOD, 51000, 1000, 7, ["main", "serve"])]
    assert split(blocked) == (1950, 0, 49050)
    assert pick(
        blocked["callees"], "name", "id", "parent", "total_ns", "excess_ns", "blocked_ns"
    ) == [
        ("query", 2, 1, 50000, 50000, 49000),
        ("load", 1, None, 50200, 50000, 49000),
    ]
    assert split(busy) == (3750, 250, 0)
    assert pick(busy["callees"], "name", "calls", "typical_calls", "excess_ns") == [
        ("parse", 31, 1, 3000)
    ]
    assert pick(rest, "duration_ns", "callees") == [(1000, [])] * 18


def test_text(project):
    serve(project)
    output = project.fluoro("slowest", "request").stdout
    for expected in (
        "request: 20 calls, typically 1.00 us",
        "1. 51.0 us  request  arg=7  at 0.000700000s in main (100)",
        "Called from serve < main",
        "Running 1.95 us, runnable 0 ns, blocked 49.",
        "100% of the extra time is in query, blocked",
        "100% of the extra time is in parse, running",
        "parse  (typically 1 call)",
        "the slowest 5 of 20 calls",
    ):
        assert expected in output
    command = output.split("fluoro ")[-1].split()
    assert "request  arg=7\n" in project.fluoro(*command).stdout


def test_without_context_switches_the_split_is_unknown(project):
    serve(project, waits=False)
    assert split(slowest(project, "request")[0]) == (None, None, None)
    assert "no context switches" in project.fluoro("slowest", "request").stdout


@pytest.mark.parametrize(
    ("options", "arguments"),
    [
        (["-n", "3"], [7, 12, 1]),
        (["-n", "1"], [7]),
        (["--min-time", "2us"], [7, 12]),
        (["--from", "720us", "--to", "900us"], [7, 8]),
    ],
)
def test_choosing_calls(project, options, arguments):
    serve(project)
    assert [call["argument"] for call in slowest(project, "req*", *options)] == arguments


def test_outliers_do_not_change_what_is_typical(project):
    script = Script(project)
    requests = [request(script, n, query=n if n % 3 == 0 else 0) for n in range(1, 30001)]
    script.write("thread 100 main", *requests, end=30001 * PERIOD)
    document = project.json("slowest", "request", "-n", "20")
    expected = [(n, 1000 + n, 1000) for n in range(30000, 29940, -3)]
    assert pick(document["calls"], "argument", "duration_ns", "typical_ns") == expected
    assert document["omitted_calls"] == 29980
    assert pick(document["functions"], "calls", "max_ns") == [(30000, 31000)]


def test_recursion_counts_once_and_deep_trees_stay_short(project):
    script = Script(project)
    depth = 120000
    entries = [f"enter {i} {script.id('f')}" for i in range(depth)]
    script.write("thread 100 main", *entries, *[f"exit {10**8} 0"] * depth)
    document = project.json("slowest", "f")
    (call,) = document["calls"]
    assert (call["duration_ns"], call["typical_ns"], document["nested_calls"]) == (
        10**8,
        None,
        depth - 1,
    )
    assert len(call["callees"]) == depth - 1
    assert len(project.fluoro("slowest", "f").stdout.splitlines()) < 30


def test_waiting_for_the_recorder_is_not_the_calls_time(project):
    script = Script(project)
    slow = script.call("f", 0, 5000, "stall 4000 3000")
    script.write("thread 100 main", slow, "wait 500 700 0", "wait 1100 3900 0", waits=True)
    (call,) = slowest(project, "f")
    assert (call["duration_ns"], split(call)) == (2000, (1800, 0, 200))


def test_calls_that_the_flight_recorder_holds_in_part(project):
    script = Script(project)
    f = script.id("f")
    script.write(
        "thread 100 start-known",
        script.resumed("f", 9000, 9100, 8000, script.resumed("g", 9000, 9050, 7900)),
        "wait 100 200 0",
        "wait 1200 8200 0",
        "thread 101 start-from-trigger",
        script.resumed("f", 9000, 9100, 0),
        f"trigger {f} 2100 9100",
        "thread 102 history-gone",
        f"trigger {f} 100 6100",
        "thread 103 whole",
        script.call("f", 0, 5000),
        f"trigger {f} 0 5000",
        "thread 104 open-at-the-end",
        script.call("f", 0, 4000, flags=UNFINISHED),
        "thread 105 start-unknown",
        script.resumed("f", 0, 3000, 0),
        mode="flight",
        waits=True,
    )
    calls = slowest(project, "f")
    assert pick(calls, "tid", "start_ns", "duration_ns", "unseen_ns", "triggered", "ending") == [
        (100, 1000, 8100, 8000, False, None),
        (101, 2100, 7000, 6900, True, None),
        (102, 100, 6000, 6000, True, None),
        (103, 0, 5000, 0, True, None),
        (104, 0, 4000, 0, False, "unfinished"),
        (105, None, 3000, None, False, None),
    ]
    assert [call["blocked_ns"] for call in calls] == [7000, None, None, 0, 0, 0]
    assert pick(calls[0]["callees"], "name", "total_ns") == [("g", 7950)]
    assert project.fluoro("slowest", "f", "-n", "6").stdout.count("At least") == 2


def test_a_fiber_call_is_one_call(project):
    script = Script(project)
    first = [f"enter 0 {script.id('f')}", "suspend 300 0"]
    script.write("thread 100 main", *first, script.resumed("f", 5000, 5100, 300), waits=True)
    keys = "start_ns", "duration_ns", "unseen_ns", "blocked_ns"
    assert pick(slowest(project, "f"), *keys) == [(None, 400, 300, None)]


@pytest.mark.parametrize("mode", [["trace"], ["flight", "--trigger", "handle_request>100ms"]])
def test_example_server_is_blocked_on_its_database(project, compiler, mode):
    project.build(ROOT / "examples" / "server.c", "-pthread", compiler=compiler)
    server = ["./program", "-n", "100", "-e", "100", "-s", "400"]
    project.record("--mode", *mode, "--arg", "handle_request", *server)
    (call,) = [call for call in slowest(project, "handle_request") if call["argument"] == 50]
    assert call["callers"] == ["worker"]
    assert call["callees"][0]["name"] == "wait_for_database"
    assert call["blocked_ns"] > call["duration_ns"] / 2
    assert sum(split(call)) == call["duration_ns"]
    assert call["triggered"] == (mode[0] == "flight")
    assert "wait_for_database, blocked" in project.fluoro("slowest", "handle_request").stdout


def test_a_profile_shows_the_distribution(project):
    project.build(ROOT / "examples" / "server.c", "-pthread")
    project.record("./program", "-n", "100", "-e", "100")
    document = project.json("slowest", "handle_request")
    (function,) = document["functions"]
    assert (document["calls"], function["calls"]) == ([], 100)
    assert sum(bucket["calls"] for bucket in function["histogram"]) == 100
    assert function["max_ns"] > 49e6
    text = project.fluoro("slowest", "handle_request").stdout
    assert "#" * 40 in text
    assert "--mode flight --trigger 'handle_request>DURATION'" in text

    project.record("--mode", "count", "./program", "-n", "100")
    (function,) = project.json("slowest", "handle_request")["functions"]
    assert (function["calls"], function["max_ns"], function["histogram"]) == (100, None, [])


def test_refusals(project):
    serve(project)
    assert "needs a function" in project.fluoro("slowest", status=2).stderr
    assert "did you mean request" in project.fluoro("slowest", "reqest", status=1).stderr
    assert "No call of request" in project.fluoro("slowest", "request", "--from", "1s").stdout
