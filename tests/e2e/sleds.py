"""Reads sleds with LLVM's tools and runs them on clang's own XRay runtime: independent judges."""

import re
from collections import defaultdict

from harness import PROGRAMS

SHAPES = PROGRAMS / "cc" / "shapes.c"
SHAPES_OUTPUT = "377\n"
SHAPES_CALLS = {
    "main": 1,
    "leaf": 11,
    "tail": 10,
    "rare": 1,
    "split": 10,
    "weigh": 10,
    "forward": 10,
    "looping": 1,
}
ROW = re.compile(
    r"id: (?P<id>\d+), address: (?P<address>\w+), function: (?P<function>\w+), "
    r"kind: (?P<kind>[\w-]+), always-instrument: (?P<always>\w+), "
    r"function-name: '?(?P<name>.*?)'?, version: 2"
)


def source_name(name):
    """A clone such as `leaf.isra.0` or `leaf [clone .isra.0]` is `leaf`."""
    return re.sub(r"( \[clone | \(\.|\.).*", "", name)


def rows(project, program="program"):
    text = project.run("llvm-xray-22", "extract", "--symbolize", program).stdout
    return [match.groupdict() for match in ROW.finditer(text)]


def kinds(project, program="program"):
    """The kinds of each function's sleds, in the map's order."""
    found = defaultdict(list)
    for row in rows(project, program):
        found[source_name(row["name"])].append(row["kind"])
    return dict(found)


def count_on_stock_runtime(project, objects, *arguments):
    """Links and runs the objects. Returns the output, and (entries, exits) by function."""
    project.run("clang-22", "-O2", "-c", PROGRAMS / "cc" / "count-events.c")
    project.run("clang-22", "-fxray-instrument", *objects, "count-events.o", "-o", "stock")
    done = project.run("./stock", *arguments)
    names = {row["id"]: source_name(row["name"]) for row in rows(project, "stock")}
    counts = defaultdict(lambda: (0, 0))
    for number, entries, exits in (line.split() for line in done.stderr.splitlines()):
        before = counts[names[number]]
        counts[names[number]] = (before[0] + int(entries), before[1] + int(exits))
    return done.stdout, dict(counts)


def recorded_calls(project, *command, output=None, env=None):
    """Records a command and returns its calls by source function."""
    done = project.record("--quiet", "--", *command, env=env)
    assert output in (None, done.stdout)
    report = project.json("report")
    assert report["lost_events"] == 0
    calls = defaultdict(int)
    for row in report["functions"]:
        if row["calls"]:
            calls[source_name(row["name"])] += row["calls"]
    return dict(calls)


def assert_shapes_are_traced(project, program="./program"):
    assert project.run(program).stdout == SHAPES_OUTPUT
    calls = recorded_calls(project, program, output=SHAPES_OUTPUT)
    assert {name: calls.get(name) for name in SHAPES_CALLS} == SHAPES_CALLS


def assert_project_is_traced(project, program):
    """The program of tests/programs/project."""
    calls = recorded_calls(project, program, output="35\n")
    assert calls == {"main": 1, "from_archive": 5, "from_library": 5}
