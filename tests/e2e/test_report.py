"""report, tree and info, on recordings with exact times."""

import csv
import io

import pytest
from scripted import Call, Script, counted


def server():
    parse = Call("parse", 3000, [Call("next", 1000), Call("next", 1000)])
    walk = Call("walk", 500, [Call("walk", 500, [Call("next", 2000)])])
    script = Script().thread(100, "main", Call("main", 10000, [parse, walk, Call("noop")]))
    return script.thread(101, "worker", parse)


def numbers(project, *arguments):
    rows = project.functions(*arguments).items()
    return {name: (row["calls"], row["self_ns"], row["total_ns"]) for name, row in rows}


def test_report_adds_up_threads_and_counts_recursion_once(project):
    server().write(project)
    assert list(numbers(project).items()) == [
        ("main", (1, 10000, 18000)),
        ("next", (5, 6000, 6000)),
        ("parse", (2, 6000, 10000)),
        ("walk", (2, 1000, 3000)),
        ("noop", (1, 0, 0)),
    ]
    row = project.functions()["next"]
    assert (row["object"], row["file"], row["line"]) == ("/bin/program", "src/program.c", 30)
    assert row["median_ns"] == pytest.approx(1000, rel=0.07)
    assert row["p99_ns"] == row["max_ns"] == 2000
    lines = [" ".join(line.split()) for line in project.fluoro("report").stdout.splitlines()]
    assert "43.5% 10.0 us 18.0 us 1 18.0 us 18.0 us 18.0 us main program.c:10" in lines


@pytest.mark.parametrize(("command", "key"), [("report", "functions"), ("tree", "nodes")])
def test_csv_has_the_numbers_of_json(project, command, key):
    server().write(project)
    table = project.fluoro(command, "--per-thread", "--format=csv").stdout
    spelled = {None: "", True: "true", False: "false"}
    rows = project.json(command, "--per-thread")[key]
    assert list(csv.DictReader(io.StringIO(table))) == [
        {k: spelled[v] if v is None or isinstance(v, bool) else str(v) for k, v in row.items()}
        for row in rows
    ]
    assert {row["tid"] for row in rows} == {100, 101}


def test_rows_are_sorted_limited_and_filtered(project):
    server().write(project)
    assert list(numbers(project, "--sort", "calls", "-n1")) == ["next"]
    assert list(numbers(project, "--sort=name", "--only", "n*", "--skip", "next")) == ["noop"]
    rows = project.json("report", "--per-thread", "--limit", "1")["functions"]
    assert [(row["tid"], row["name"]) for row in rows] == [(100, "main"), (101, "parse")]
    assert "did you mean parse" in project.fluoro("report", "--only", "prase", status=1).stderr
    assert "101 worker" in project.fluoro("report", "--thread", "7", status=1).stderr


@pytest.mark.parametrize("path", ["fluoro.data", "profile.data"])
def test_selections_work_on_timelines_and_profiles(project, path):
    project.fluoro("merge", server().write(project), "-o", "profile.data")
    assert project.paths(path, "--thread", "work*") == {"parse": 1, "parse;next": 2}
    assert project.paths(path, "--function", "parse") == {"parse": 2, "parse;next": 4}
    assert numbers(project, path, "--depth", "1")["main"] == (1, 18000, 18000)
    assert numbers(project, path, "--min-time", "1.5us")["parse"] == (2, 10000, 10000)
    inside = project.functions(path, "--function", "walk")["next"]
    assert inside["median_ns"] == (2000 if path == "fluoro.data" else None)


def test_a_selection_names_the_mode_that_it_needs(project):
    server().write(project)
    assert numbers(project, "--from", "12us", "--to", "13500ns")["parse"] == (0, 1000, 1500)
    counted({"step": 7}).write(project)
    for option in [("--from", "1s"), ("--min-time", "1s")]:
        assert "--mode trace" in project.fluoro("report", *option, status=1).stderr
    row = project.functions()["step"]
    assert (row["calls"], row["self_ns"], row["total_ns"], row["max_ns"]) == (7, None, None, None)


def test_probe_cost_is_subtracted_and_stated(project):
    main = Call("main", 5000, [Call("tiny", 12)] * 100)
    Script().add("cost", 10, 20).thread(100, "main", main).write(project)
    assert numbers(project, "--raw")["main"] == (1, 5000, 6200)
    report, rows = project.json("report"), project.functions()
    assert 0 < report["subtracted_ns"] == 6200 - rows["main"]["total_ns"]
    assert rows["main"]["max_ns"] == rows["main"]["median_ns"] == rows["main"]["total_ns"]
    assert rows["tiny"]["uncertain"]
    assert numbers(project, "--depth", "1")["main"][2] == rows["main"]["total_ns"]
    assert "--raw" in project.fluoro("tree").stdout


def test_idle_threads_do_not_top_the_table(project):
    script = Script(waits=True).thread(100, "idle", Call("sleep", 90000)).add("wait", 100, 89900, 0)
    script.thread(101, "busy", Call("work", 5000)).write(project)
    rows = project.functions()
    assert [(name, row["waiting_ns"]) for name, row in rows.items()] == [
        ("work", 0),
        ("sleep", 89800),
    ]
    assert list(project.functions("--sort", "self")) == ["sleep", "work"]


@pytest.mark.parametrize("command", ["report", "tree", "info"])
def test_every_reader_states_what_is_missing(project, command):
    script = server().add("lost", 42).add("note", "the clock jumped")
    script.add("mute", script.number("hot"), 2000).write(project)
    done = project.fluoro(command)
    assert "42 events were lost" in done.stdout
    assert "hot at 2.00 us" in done.stdout
    assert "warning: the clock jumped" in done.stderr
    keys = project.json(command)
    assert (keys["lost_events"], keys["warnings"]) == (42, ["the clock jumped"])
    assert keys["muted_functions"] == [{"name": "hot", "pid": 100, "time_ns": 2000}]
    assert project.functions()["hot"]["muted"]


def test_names_stay_text(project):
    name = '=evil("\x1b[2J",\udcff)'
    Script().thread(100, "\x1b[31m", Call(name, 5)).write(project)
    for arguments in [("report", "--per-thread"), ("tree",), ("info",), ("tree", "--format=csv")]:
        assert project.fluoro(*arguments).stdout.replace("\n", "").isprintable()
    assert list(project.functions()) == [name.replace("\udcff", "\ufffd")]
    assert project.fluoro("report", "--format=csv").stdout.splitlines()[1].startswith("\"'=evil")


def test_bottom_up_shows_callers(project):
    server().write(project)
    paths = project.paths("--bottom-up")
    assert (paths["next"], paths["next;parse"], paths["next;walk;walk;main"]) == (5, 4, 1)
    nodes = project.json("tree", "--bottom-up", "--depth", "1")["nodes"]
    roots = {node["name"]: (node["calls"], node["self_ns"], node["total_ns"]) for node in nodes}
    assert roots == numbers(project)


def test_a_very_deep_stack_stays_linear(project):
    depth = 100_000
    call = Call("leaf", 1)
    for _ in range(depth - 1):
        call = Call("descend", 1, [call])
    Script().thread(100, "main", call).write(project)
    assert numbers(project)["descend"] == (depth - 1, depth - 1, depth)
    text = project.fluoro("tree").stdout
    assert f"[{depth}] leaf" in text
    assert len(text) < 200 * depth
    assert "--depth N asks for more" in project.fluoro("tree", "--bottom-up").stderr


def test_info_describes_the_recording(project):
    server().write(project)
    info = project.json("info")
    assert (info["mode"], info["command"], info["calls"], info["events"]) == (
        "trace",
        "./program",
        11,
        22,
    )
    assert [thread["name"] for thread in info["threads"]] == ["main", "worker"]
    assert info["processes"][0]["exit_status"] == 0
