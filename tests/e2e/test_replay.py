"""`fluoro replay`, on recordings with exact times."""

import itertools
import random
import re
from collections import Counter

import pytest
from harness import FLUORO
from timed import UNFINISHED, UNWOUND, Script

LINE = re.compile(r" *\d+\.\d{9}s  (.{8})  (.*)")


def replay(project, *options):
    """Each line's duration and text."""
    lines = project.fluoro("replay", *options).stdout.splitlines()
    return [(match[1].strip(), match[2]) for match in map(LINE.fullmatch, lines) if match]


def texts(project, *options):
    return [re.sub(r"  [^ ]+ \w+ each", "", text) for _, text in replay(project, *options)]


def write_tree(project, *threads):
    """A thread is a list of calls, each a name or (name, callees). Events are 10 ns apart."""
    script = Script(project)

    def lines(calls, clock):
        for call in calls:
            name, callees = (call, []) if isinstance(call, str) else call
            yield f"enter {next(clock)} {script.id(name)}"
            yield from lines(callees, clock)
            yield f"exit {next(clock)} 0"

    body = []
    for tid, calls in enumerate(threads, 100):
        body += [f"thread {tid} t{tid}", *lines(calls, itertools.count(10, 10))]
    script.write(*body)


@pytest.fixture
def story(project):
    script = Script(project)
    call = script.call
    script.write(
        "thread 100 main",
        call(
            "main",
            0,
            9000,
            call("get", 100, 300, call("read", 150, 250), argument=7),
            call("get", 400, 500, argument=2**64 - 1),
            "mark 600 42 check\x1b[2J",
            "custom 700 0 pay\udcff",
            call("throw", 800, 900, flags=UNWOUND),
            "stall 2000 1000",
            flags=UNFINISHED,
        ),
        "thread 101 worker",
        script.resumed("loop", 5000, 6000, 300, call("read", 5100, 5110)),
        "lost 2",
    )
    return project


def test_calls_come_in_order_with_arguments_and_events(story):
    assert replay(story) == [
        ("8.00 us", "main  [unfinished]"),
        ("200 ns", "  get  arg=7"),
        ("100 ns", "    read"),
        ("100 ns", "  get  arg=-1"),
        ("", "  * check\\x1b[2J = 42"),
        ("", "  * custom event: pay\\xff"),
        ("100 ns", "  throw  [unwound]"),
        ("1.30 us", "loop  [began earlier]"),
        ("10 ns", "  read"),
    ]
    output = story.fluoro("replay").stdout
    assert "waited 1.00 us for the recorder, which is in no duration.\n\nworker (101)\n" in output
    assert "2 events were lost" in output


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (["--thread", "work*"], ["loop  [began earlier]", "  read"]),
        (["--function", "get"], ["get  arg=7", "  read", "get  arg=-1"]),
        (["--function", "get", "--depth", "1"], ["get  arg=7", "get  arg=-1"]),
        (["--function", "get", "--min-time", "150ns"], ["get  arg=7"]),
        (
            ["--from", "350ns", "--to", "550ns"],
            ["main  [began earlier]  [goes on later]", "  get  arg=-1"],
        ),
    ],
)
def test_filters(story, options, expected):
    assert texts(story, *options) == expected


def test_json(story):
    document = story.json("replay")
    events = document["events"]
    assert " ".join(event["type"] for event in events) == (
        "enter enter enter exit exit enter exit mark custom enter exit stall exit "
        "resume enter exit exit"
    )
    place = {"pid": 100, "tid": 100, "depth": 1, "name": "get", "function": events[1]["function"]}
    assert events[1] == {**place, "type": "enter", "time_ns": 100, "argument": 7}
    assert events[4] == {**place, "type": "exit", "time_ns": 300, "duration_ns": 200}
    assert events[8]["data_hex"] == b"pay\xff".hex()
    assert events[10]["ending"] == "unwound"
    assert [thread["thread"] for thread in document["threads"]] == ["main", "worker"]
    assert document["lost_events"] == 2
    assert story.json("replay", "--from", "5s")["events"] == []


def test_repeats_and_rounds_fold(project):
    request = ("request", ["parse", "step", "step", "step"])
    write_tree(project, [("main", ["pop", request] * 50 + ["pop", ("request", ["parse"])])])
    assert texts(project) == [
        "main",
        "  50 rounds of:",
        "    pop  x50",
        "    request  x50",
        "      parse  x50",
        "      step  x150",
        "  pop",
        "  request",
        "    parse",
    ]
    assert replay(project)[5] == ("1.50 us", "      step  x150  10 ns each")
    assert len(replay(project, "--no-fold")) == 304


def test_a_fold_does_not_hide_a_slow_call(project):
    script = Script(project)
    quick = [script.call("f", 10 * i, 10 * i + 5) for i in range(99)]
    script.write("thread 100 main", *quick, script.call("f", 1000, 1505))
    assert replay(project) == [("1.00 us", "f  x100  10 ns each, longest 505 ns")]


def test_folding_keeps_every_count_and_the_order(project):
    choose = random.Random(1)

    def calls(depth):
        made = []
        for _ in range(choose.randrange(4) if depth else 0):
            body = [(choose.choice("abc"), calls(depth - 1)) for _ in range(choose.randint(1, 2))]
            made += body * choose.randint(1, 3)
        return made

    def unfold(rows, level, times):
        """Takes the rows at `level`, whose caller came `times` times, and spells them out."""
        made = []
        while rows and rows[0].startswith("  " * level) and rows[0][2 * level] != " ":
            words = rows.pop(0).replace(",", "").split()
            rounds = words[-1] == "of:"
            count = int(words[0] if rounds else words[1][1:] if len(words) > 1 else 1)
            inside = unfold(rows, level + 1, count)
            made += (inside if rounds else [(words[0], inside)]) * (count // times)
        return made

    tree = [call for _ in range(150) for call in calls(3)]
    write_tree(project, tree)
    rows = texts(project)
    assert Counter("rounds" in row for row in rows)[True] > 100
    assert unfold(rows, 0, 1) == tree


@pytest.fixture
def long(project):
    """More lines than are held back, in several segments. None repeats."""
    script = Script(project)
    calls = [script.call("f", 10 * i, 10 * i + 5, argument=i) for i in range(1, 150001)]
    main = script.call("main", 0, 2000000, script.call("early", 1, 2), *calls)
    script.write("thread 100 main", main, "thread 101 quiet", script.call("g", 5, 6))
    return project


def test_a_long_call_gets_its_duration_where_it_ends(long):
    rows = replay(long, "--thread", "100")
    assert (rows[0], rows[-1], len(rows)) == (("...", "main"), ("2.00 ms", "end of main"), 150003)
    done = long.run("bash", "-c", f"set -o pipefail; '{FLUORO}' replay | head -n 1")
    assert (done.stdout, done.stderr) == ("main (100)\n", "")


def test_last_calls_of_each_thread(long):
    assert replay(long, "--last", "2") == [
        ("2.00 ms", "main  [began earlier]"),
        ("5 ns", "  f  arg=149999"),
        ("5 ns", "  f  arg=150000"),
        ("1 ns", "g"),
    ]
    assert len(replay(long, "--last", "100000", "--thread", "main")) == 100001
    assert texts(long, "--last", "1", "--function", "early") == ["early"]
    assert texts(long, "--last", "1", "--to", "27ns", "--function", "f") == ["f  arg=2"]


def test_ranges_and_last_calls_read_only_their_part(long):
    """A reader warns of the damage that it meets."""
    path = long.folder / "fluoro.data"
    content = bytearray(path.read_bytes())
    content[len(content) // 4] ^= 0xFF
    path.write_bytes(content)
    assert "damaged" in long.fluoro("replay").stderr
    for options in (["--last", "3"], ["--from", "1499995ns"]):
        done = long.fluoro("replay", *options)
        assert ("arg=150000" in done.stdout, done.stderr) == (True, "")


def test_last_calls_of_very_many_threads(project):
    write_tree(project, *[["a", "b"]] * 1500)
    assert texts(project, "--last", "1") == ["b"] * 1500


def test_deep_stacks_stay_narrow(project):
    script = Script(project)
    script.write("thread 100 main", *(f"enter {i} {script.id('f')}" for i in range(140000)))
    rows = [text for _, text in replay(project)]
    assert rows[139999] == " " * 80 + "[depth 140000] f  [unfinished]"
    assert rows[-1] == "end of f  [unfinished]"


def test_refusals(story):
    assert "did you mean get" in story.fluoro("replay", "--function", "gte", status=1).stderr
    assert story.fluoro("replay", "--format", "json", "--thread", "9", status=1).stdout == ""
    assert "--last" in story.fluoro("replay", "--last", "0", status=2).stderr
    Script(story).write("thread 100 main", mode="profile")
    for options in ([], ["--last", "1"]):
        assert "--mode trace" in story.fluoro("replay", *options, status=1).stderr
