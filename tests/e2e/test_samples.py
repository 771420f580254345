"""Samples: how they are unwound, and how they divide the measured times.

The program spends known amounts of processor time, by its thread's own clock. A busy machine adds
waiting, which is kept apart.
"""

import shutil

import pytest
from harness import PROGRAMS, Project
from live import expect_line, running
from pytest import approx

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
    assert rows_of(project)["forever"]["share"] > 0.8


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
