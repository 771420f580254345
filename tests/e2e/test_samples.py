"""Samples: how they are unwound, and how they divide the measured times.

The program spends known amounts of processor time, by its thread's own clock. A busy machine adds
waiting, which is kept apart.
"""

import json
import shutil

import pytest
from confinement import ORDINARY
from harness import FLUORO, PROGRAMS, Project
from live import expect_line, running
from pytest import approx
from test_export import folded, perfetto, pprof

SOURCE = PROGRAMS / "samples" / "scenes.c"


def about(ms):
    return approx(ms, rel=0.25, abs=5)


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    home = Project(tmp_path_factory.mktemp("scenes"))
    home.build(SOURCE, "-pthread", output="sleds")
    home.run("gcc", "-O2", "-g", "-pthread", SOURCE, "-o", "plain")
    return home.folder


def rows_of(project, *arguments):
    return {row["name"]: row for row in project.json("report", *arguments)["functions"]}


def running_ms(row):
    return (row["self_ns"] - (row["waiting_ns"] or 0)) / 1e6


def stacks(project, *arguments):
    """Each node of the tree by its stack, with the running time in it and beneath it as "ms"."""
    nodes = project.json("tree", *arguments)["nodes"]
    for node in nodes:
        above = "" if node["parent"] is None else nodes[node["parent"]]["stack"] + ";"
        node.update(stack=above + node["name"], ms=running_ms(node))
    for node in reversed(nodes):
        if node["parent"] is not None:
            nodes[node["parent"]]["ms"] += node["ms"]
    return {node["stack"]: node for node in nodes}


def line_of(tag):
    lines = SOURCE.read_text().splitlines()
    return next(i for i, text in enumerate(lines, 1) if text.endswith(f"// line: {tag}"))


@pytest.mark.parametrize("mode", ["profile", "trace", "flight"])
def test_a_timed_call_is_divided_among_its_libraries(project, built, mode):
    project.record("--mode", mode, built / "sleds", "lines")
    rows = rows_of(project)
    copy = max((row for row in rows.values() if row["tier"] == "sampled"), key=running_ms)
    assert "libc" in copy["object"]
    assert copy["calls"] is None
    assert running_ms(copy) == about(100)
    assert running_ms(rows["lines"]) == about(200)
    assert (rows["lines"]["calls"], rows["lines"]["tier"]) == (1, "timed")
    assert f"main;lines;{copy['name']}" in stacks(project)
    raw = rows_of(project, "--raw")["lines"]["total_ns"]
    assert rows["lines"]["total_ns"] == approx(raw, rel=0.001)
    assert copy["name"] in project.fluoro("export", "--format", "folded").stdout


def test_inlined_functions_and_lines(project, compiler):
    shutil.copy(SOURCE, project.folder)
    project.build(project.folder / "scenes.c", "-pthread", "-w", compiler=compiler)
    project.record("./program", "lines")
    assert "folded_in" not in rows_of(project)
    rows = rows_of(project, "--inline")
    assert rows["folded_in"]["inlined"]
    assert running_ms(rows["folded_in"]) == about(50)
    assert running_ms(rows["lines"]) == about(150)
    assert stacks(project, "--inline")["main;lines;folded_in"]["calls"] is None

    lines = project.json("annotate", "lines")["lines"]
    at = {(row["function"], row["line"]): row for row in lines}
    assert at["lines", line_of("heavy")]["self_ns"] / 1e6 == about(150)
    assert at["lines", line_of("copy")]["callees_ns"] / 1e6 == about(100)
    inlined = at["folded_in", line_of("inlined")]
    assert inlined["self_ns"] / 1e6 == about(50)
    assert lines[inlined["inlined_at"]]["line"] == line_of("call")
    whole = running_ms(rows_of(project)["lines"])
    assert sum(row["self_ns"] for row in lines) / 1e6 == approx(whole, rel=0.001)

    text = project.fluoro("annotate", "lines").stdout
    assert text.index("line: heavy") < text.index("line: call") < text.index("line: inlined")
    source = (project.folder / "scenes.c").read_bytes()
    (project.folder / "scenes.c").unlink()
    assert "--source-dir" in project.fluoro("annotate", "lines").stderr
    project.write("moved/scenes.c", "").write_bytes(
        b"\xef\xbb\xbf" + source.replace(b"\n", b"\r\n")
    )
    assert project.fluoro("annotate", "--source-dir", "moved", "lines").stdout == text
    assert "did you mean lines" in project.fluoro("annotate", "linez", status=1).stderr


def test_a_profile_keeps_running_and_waiting_apart(project, built):
    project.record(built / "sleds", "waits")
    rows = project.json("report", "--sort", "running")["functions"]
    assert rows[0]["name"] == "worker"
    assert rows[0]["share"] > 0.8
    assert rows[0]["running_ns"] / 1e6 == about(100)
    sleeper = project.json("report", "--sort", "blocked")["functions"]
    sleeper = next(row for row in sleeper[:2] if row["name"] == "sleeper")
    assert sleeper["blocked_ns"] > 280e6
    assert sleeper["running_ns"] < 10e6
    assert "Blocked" in project.fluoro("report").stdout

    assert max(weights := folded(project), key=weights.get).endswith(";worker")
    assert sum(weights.values()) == sum(row["running_ns"] for row in rows)
    waiting = folded(project, "--weight", "waiting")
    assert sum(ns for stack, ns in waiting.items() if "sleeper" in stack) > 280e6
    assert sum(folded(project, "--weight", "time").values()) == sum(row["self_ns"] for row in rows)
    assert pprof(project)["types"][-1] == "running/nanoseconds"


@pytest.mark.parametrize("options", [[], ["--runs", 2], ["--every", "200ms"]])
def test_time_in_an_unsampled_kernel_is_not_taken_for_waiting(project, built, options):
    project.run(*ORDINARY, FLUORO, "record", "-o", "out", *options, built / "sleds", "naps")
    rows = rows_of(project, "out")
    assert rows["nap"]["total_running_ns"] < rows["in_kernel"]["total_running_ns"] / 4
    assert rows["call_kernel"]["running_ns"] > rows["naps"]["total_running_ns"] / 2
    assert rows["idler"]["running_ns"] < rows["in_kernel"]["total_running_ns"] / 4


@pytest.mark.parametrize(("scene", "share"), [("naps", 1), ("deep", 0)])
def test_a_program_with_no_sleds_keeps_its_time_in_an_unsampled_kernel(
    project, built, scene, share
):
    project.run(*ORDINARY, FLUORO, "record", built / "plain", scene)
    report = project.json("report")
    kernel = sum(row["share"] for row in report["functions"] if row["name"] == "(kernel)")
    assert kernel == approx(share, abs=0.2)
    assert sum(map(running_ms, report["functions"])) > 150


def test_a_program_with_no_sleds_is_unwound_whole(project, built):
    for name in ("first", "second"):
        project.run(
            "gcc", "-O2", "-shared", "-fPIC", f"-DPLUGIN={name}", SOURCE, "-o", f"{name}.so"
        )
    summary = project.record(built / "plain", "deep", "signals", "plugins").stderr
    assert "fluoro cc" in summary
    assert "empty" not in summary
    found = stacks(project)
    assert {node["calls"] for node in found.values()} == {None}
    assert found["main;plugins;first"]["ms"] == about(60)
    assert found["main;plugins;second"]["ms"] == about(60)
    (handler,) = (node for stack, node in found.items() if stack.endswith(";handler"))
    assert handler["stack"].startswith("main;signals;")
    assert handler["ms"] == about(60)
    # These two need the running process, which a busy recorder may reach too late.
    assert found["main;deep;roomy"]["ms"] > 30
    assert found["main;deep" + ";recurse" * 301]["ms"] > 30
    assert running_ms(rows_of(project)["recurse"]) == about(100)


@pytest.mark.parametrize("program", ["plain", "sleds"])
def test_attaching_finds_the_calls_that_are_open(project, built, program):
    with running(project, built / program, "forever") as child:
        expect_line(child.stdout, "ready")
        project.record("-p", child.pid, "--for", "600ms")
    found = stacks(project)
    assert found["main;forever"]["calls"] is None
    row = rows_of(project)["forever"]
    assert row["share"] > 0.8
    assert row["total_ns"] > 400e6  # with the time for which it was preempted


def test_the_sample_rate(project, built):
    project.record("--sample-rate", "500", built / "sleds", "waits")
    assert rows_of(project)["worker"]["samples"] == approx(50, rel=0.3)
    project.record("--sample-rate", "off", built / "sleds", "signals")
    assert set(rows_of(project)) == {"main", "signals", "handler"}
    project.record("--mode", "count", built / "sleds", "signals")
    assert project.json("report")["samples"] == 0
    project.record("--mode", "count", "--sample-rate", "2000", built / "sleds", "signals")
    assert running_ms(rows_of(project)["handler"]) == about(60)
    for rate in ("0", "-1", "fast", "1000000", "4k"):
        done = project.record("--sample-rate", rate, built / "sleds", status=125)
        assert "from 1 to 100000, or off" in done.stderr


def test_a_long_run_is_sampled_less_often_and_keeps_its_shares(project, built):
    project.record(built / "plain", "lengthy")
    rows = rows_of(project)
    assert running_ms(rows["early"]) == approx(2800, rel=0.15)
    assert running_ms(rows["late"]) == approx(700, rel=0.15)
    assert rows["late"]["samples"] / 700 < 0.8 * rows["early"]["samples"] / 2800
    # Equal stacks are added up, so neither the recorder nor the file grows with the samples.
    assert (project.folder / "fluoro.data").stat().st_size < project.json("report")["samples"]
    assert not any(stack.startswith("(unknown") for stack in stacks(project) if "dl_main" in stack)


@pytest.mark.parametrize("mode", ["profile", "flight"])
def test_a_counted_function_has_an_exact_count_and_its_place(project, built, mode):
    done = project.record("--mode", mode, "--memory", "256M", built / "sleds", "steps")
    step = rows_of(project)["step"]
    assert (step["tier"], step["calls"]) == ("counted", int(done.stdout))
    assert 0 < step["timed_calls"] < step["calls"]
    assert step["share"] > 0.7
    assert step["median_ns"] is not None
    assert rows_of(project, "--function", "step")["step"]["calls"] == step["calls"]
    assert rows_of(project, "--function", "steps")["step"]["calls"] is None

    found = stacks(project)
    assert found["main;steps;step"]["calls"] is None
    assert found["main;steps;step;rare"]["ms"] == about(40)
    assert "main;steps;rare" not in found
    calls = folded(project, "--weight", "calls")
    assert (calls["step"], calls["main;steps;step"]) == (step["calls"], 0)
    if mode == "flight":
        (call,) = project.json("slowest", "rare")["calls"]
        assert call["callers"] == ["main", "steps", "step"]
        (call,) = project.json("slowest", "steps")["calls"]
        (callee,) = (row for row in call["callees"] if row["name"] == "step")
        assert callee["calls"] is None
        assert callee["running_ns"] > 0.6 * call["running_ns"]


@pytest.mark.parametrize("budget", ["5%", "off"])
def test_a_call_whose_samples_all_fall_in_its_probes_keeps_an_empty_calls_time(
    project, built, budget
):
    project.record("--budget", budget, built / "sleds", "probes")
    tiny, cost = rows_of(project)["tiny"], project.json("info")["calibration"][0]
    assert tiny["running_ns"] > tiny["calls"] * (cost["measured_ns"] - cost["inside_ns"]) / 3 > 0


def test_probes_outside_every_timed_call_are_stated(project):
    library = project.write("library.c", "volatile int sink; void tick(void) { sink++; }")
    host = project.write(
        "host.c", "void tick(void); int main(void) { for (int i = 0; i < 1e8; i++) tick(); }"
    )
    project.build(library, "-shared", "-fPIC", output="library.so")
    project.run("gcc", "-O2", host, "./library.so", "-o", "host")
    project.record("./host")
    raw, (thread,) = project.json("report", "--raw"), project.json("info")["threads"]
    assert project.functions()["tick"]["tier"] == "counted"
    stated = raw["total_ns"] + raw["outside_waiting_ns"]
    assert stated > 0.85 * (thread["end_ns"] - thread["start_ns"])


def test_calls_too_short_to_time_get_their_time_from_samples(project, built):
    project.record("--budget", "off", built / "sleds", "probes")
    rows, raw = rows_of(project), rows_of(project, "--raw")
    assert running_ms(rows["worker"]) == about(100)
    assert running_ms(rows["tiny"]) + running_ms(rows["probes"]) < 100
    for key in ("self_ns", "total_ns", "median_ns", "p99_ns", "max_ns"):
        assert all(row[key] <= raw[name][key] for name, row in rows.items() if row[key])


def test_timelines_hold_their_samples(project, built):
    project.record("--mode", "trace", built / "sleds", "lines")
    rows = rows_of(project)
    copy = max((row for row in rows.values() if row["tier"] == "sampled"), key=running_ms)
    (call,) = project.json("slowest", "lines")["calls"]
    (callee,) = (row for row in call["callees"] if row["name"] == copy["name"])
    assert callee["running_ns"] / 1e6 == about(100)

    project.fluoro("export", "--format", "perfetto", "-o", "out.pftrace")
    query = (
        "f.name, count(*) from perf_sample join stack_profile_callsite c on callsite_id = c.id "
        "join stack_profile_frame f on frame_id = f.id group by f.name"
    )
    leaves = dict(*perfetto(project, project.folder / "out.pftrace", query))
    assert (leaves["lines"], leaves[copy["name"]]) == (rows["lines"]["samples"], copy["samples"])

    project.fluoro("export", "--format", "chrome", "-o", "out.json")
    assert perfetto(project, project.folder / "out.json", "count(*) from slice") == [[(2,)]]
    chrome = json.loads((project.folder / "out.json").read_text())
    names = [chrome["stackFrames"][sample["sf"]]["name"] for sample in chrome["samples"]]
    assert names.count(copy["name"]) == copy["samples"]

    scope = json.loads(project.fluoro("export", "--format", "speedscope").stdout)
    names = [
        scope["shared"]["frames"][stack[-1]]["name"] for stack in scope["profiles"][1]["samples"]
    ]
    assert names.count(copy["name"]) == copy["samples"]


def test_where_perf_events_are_refused(project, built):
    project.run("gcc", PROGRAMS / "samples" / "no-perf-events.c", "-o", "container")
    done = project.run("./container", FLUORO, "record", built / "sleds", "steps")
    assert done.stderr.count("--cap-add PERFMON") == 1
    rows = rows_of(project)
    step = rows["step"]
    assert (step["tier"], step["calls"]) == ("counted", int(done.stdout))
    assert (step["time_in_caller"], step["self_ns"]) == (True, 0)
    assert rows["steps"]["holds_counted"]
    assert rows["steps"]["self_ns"] > 400e6
    assert "step [time in callers]" in project.fluoro("report").stdout
    assert "perf_event_open" in project.fluoro("annotate", "steps", status=1).stderr

    done = project.run("./container", FLUORO, "record", built / "plain", "signals")
    assert "--cap-add PERFMON" in done.stderr
    assert "fluoro cc" in done.stderr
