"""Readers over many recordings, and their Parquet and OTLP in other people's readers."""

import json
import sys
import time
from collections import Counter
from pathlib import Path

import pytest
import tools
from fleet import QUERIES, copy_periods, duckdb
from harness import FLUORO, Project
from scripted import Call, Script

READERS = Path(__file__).parent / "readers"
NOON = 1772366400  # 2026-03-01 12:00 UTC
ODD_NAME = "größe<'a', \"b\">;\x1b"


def minute(project, path, *, parse_ns=10_000, slow=0):
    """100 requests, of which `slow` take 8 ms more."""
    requests = [
        Call("handle_request", 2000 + 8 * 10**6 * (i < slow), [Call("parse", parse_ns)])
        for i in range(100)
    ]
    script = Script().thread(100, "worker", Call("main", 0, [*requests, Call(ODD_NAME, 5)]))
    script.end = 60 * 10**9
    return script.write(project, path)


def make_fleet(project):
    """Four hosts with ten minutes each. Build 42 comes at 12:05, and web-3 has a bad tail."""
    lines = []
    for host in range(4):
        (project.folder / "fleet" / f"web-{host}").mkdir(parents=True)
        for at in range(10):
            build, slow = 41 + (at >= 5), 2 * (host == 3)
            source = f"{build}-{slow}.data"
            if not (project.folder / source).exists():
                minute(project, source, parse_ns=10_000 if build == 41 else 15_000, slow=slow)
            target = f"fleet/web-{host}/{at}.data"
            lines.append(f"{source} {target} web-{host} {NOON + 60 * at} build={build} name=x")
    copy_periods(FLUORO, project.folder, lines)
    project.fluoro("export", "--format", "parquet", "fleet", "-o", "tables")
    return project


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    return make_fleet(Project(tmp_path_factory.mktemp("fleet")))


@pytest.mark.parametrize(
    ("options", "files"),
    [
        ([], 40),
        (["--label", "build=42"], 20),
        (["--label", "build=4[12]", "--label", "host=web-1", "--label", "host=web-2"], 20),
        (["--since", "2026-03-01T12:05:00Z", "--until", "2026-03-01 13:06+01:00"], 4),
        (["--since", "2026-03-01 07:05:10", "--until", "2026-03-01 07:05:20.5"], 4),
        (["--since", f"@{NOON + 8 * 60}"], 8),
        (["--since", "2026-03-01", "--until", "2026-03-01 12:02 UTC"], 8),
    ],
)
def test_recordings_are_chosen_by_time_and_label(fleet, options, files):
    done = fleet.fluoro("report", "--format=json", *options, "fleet", env={"TZ": "EST5"})
    assert json.loads(done.stdout)["calls"] == 202 * files


@pytest.mark.parametrize(
    ("when", "age"), [("90m", 5400), ("2d ago", 172800), ("now", 0), ("yesterday 00:00", None)]
)
def test_times_may_be_relative(project, when, age):
    now = int(time.time())
    moment = now - age if age is not None else now // 86400 * 86400 - 86400
    lines = [f"{minute(project, 'one')} {at}.data h {moment + at}" for at in (-900, 900, 1800)]
    copy_periods(FLUORO, project.folder, lines)
    files = ["--since", when, "./-900.data", "900.data", "1800.data"]
    done = project.fluoro("info", "--format=json", *files, env={"TZ": "UTC"})
    assert json.loads(done.stdout)["runs"] == 2


def test_what_cannot_be_chosen_or_read_is_told(fleet, project):
    for options, status, message in [
        (["--label", "build=7"], 1, "no recording with build=7"),
        (["--label", "build"], 2, "KEY=VALUE"),
        (["--since", "2026-02-30"], 2, "not a time"),
        (["--since", "1h", "--until", "2h"], 2, "no later than"),
    ]:
        assert message in fleet.fluoro("report", *options, "fleet", status=status).stderr
    assert "holds no recording" in project.fluoro("report", ".", status=1).stderr
    for name in ("good.data", "good.data.old", ".hidden.data.part"):
        minute(project, name)
    project.write("notes.txt", "not a recording")
    project.write("cut.data", "")
    report = project.json("report", ".")
    assert report["calls"] == 202
    assert [entry["what"] for entry in report["incomplete"]] == ["1 recording"]


@pytest.mark.parametrize(
    "sides", [("build=41", "build=42"), (f"..@{NOON + 300}", "2026-03-01T12:05Z..")]
)
def test_diff_of_labels_and_spans(fleet, sides):
    diff = fleet.json("diff", "--before", sides[0], "--after", sides[1], "fleet")
    assert (diff["before"]["runs"], diff["after"]["runs"]) == (20, 20)
    changed = [(row["name"], row["growth"]) for row in diff["functions"] if row["significant"]]
    assert changed == [("parse", 0.5)]


@pytest.mark.unsanitized
def test_memory_does_not_grow_with_files(project):
    calls = [Call(f"f{i}", 10, [Call(f"g{j}", 10) for j in range(20)]) for i in range(20)]
    one = Script().thread(100, "main", *calls).write(project)
    peak = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    peaks = []
    for files in (400, 2400):
        done = project.run(sys.executable, "-c", peak, FLUORO, "report", *[one] * files)
        assert f"{420 * files:,} calls" in done.stdout
        peaks.append(int(done.stdout.split()[-1]))
    assert peaks[1] < peaks[0] + 4096


def test_merging_keeps_samples_and_waiting(project, steps):
    for name in "ab":
        project.record("-o", name, steps, "hot", 60, "nap", 40)
    parts = [project.json("report", name) for name in "ab"]
    project.fluoro("merge", "a", "b", "-o", "sum")
    merged = project.json("report", "sum")
    assert merged["samples"] == sum(part["samples"] for part in parts) > 0
    assert merged["calls"] == sum(part["calls"] for part in parts)
    nap = project.functions("sum")["nap"]
    assert nap["total_ns"] - nap["total_running_ns"] >= 0.8 * 80 * 10**6


def check_answers(costliest, regression, worst):
    assert [(row["name"], int(row["calls"])) for row in costliest[:2]] == [
        ("handle_request", 4000),
        ("parse", 4000),
    ]
    assert [float(row["running_seconds"]) for row in costliest[:2]] == pytest.approx([0.168, 0.05])
    assert regression[0] == {
        "name": "parse",
        "before_ns": 10000,
        "after_ns": 15000,
        "change_ns": 5000,
    }
    assert [(row["host"], row["p99_under_ns"]) for row in worst[:2]] == [
        ("web-3", 2**23),
        ("web-0", 18432),
    ]


def test_documented_queries_in_duckdb(fleet):
    check_answers(*(duckdb(fleet.folder, query) for query in QUERIES))
    summary = "SELECT count(*) n, epoch(min(time))::BIGINT t, min(label_name) l FROM functions"
    assert duckdb(fleet.folder, summary) == [{"n": 160, "t": NOON, "l": "x"}]


def test_tables_in_pyarrow_agree_with_report(project, steps):
    options = ["--mode", "trace", "--label", "zone=a", "--capture", "tag@arg1"]
    project.record(*options, steps, "calls", 70_000, "tag", 7, "nap", 20)
    project.fluoro("export", "--format", "parquet", "-o", "tables")
    script = """
import glob, json
import pyarrow.parquet as pq
tables = {n: pq.read_table("tables/" + n) for n in ["functions", "stacks", "histograms", "calls"]}
for table in tables.values():
    table.validate(full=True)
calls = tables.pop("calls")
meta = pq.read_metadata(glob.glob("tables/calls/*.parquet")[0])
groups = [meta.row_group(i) for i in range(meta.num_row_groups)]
print(json.dumps({
    **{name: table.drop_columns("time").to_pylist() for name, table in tables.items()},
    "calls": calls.group_by(["name", "zone"]).aggregate([("id", "count_distinct")]).to_pylist(),
    "captured": calls["captured"].drop_null().to_pylist(),
    "groups": [[group.num_rows, group.column(0).compression] for group in groups]}))
"""
    python = tools.conda("pyarrow", "pyarrow=25.0.0") / "bin" / "python"
    read = json.loads(project.run(python, "-c", script).stdout)
    report = project.json("report")
    keys = ["name", "calls", "self_ns", "total_ns", "running_ns", "p99_ns", "tier"]

    def essence(rows):
        return Counter(tuple(row[key] for key in keys) for row in rows)

    assert essence(read["functions"]) == essence(report["functions"])
    assert sum(row["self_ns"] for row in read["stacks"]) == report["total_ns"]
    assert {row["stack"]: row["calls"] for row in read["stacks"]}["main;outer;inner"] == 70_000
    assert sum(row["calls"] for row in read["histograms"] if row["name"] == "inner") == 70_000
    assert {(row["name"], row["zone"]): row["id_count_distinct"] for row in read["calls"]} == {
        (name, "a"): row["calls"] for name, row in project.functions().items()
    }
    assert [json.loads(text) for text in read["captured"]] == [{"arg1": 7}]
    assert read["groups"] == [[2**17, "ZSTD"], [report["calls"] - 2**17, "ZSTD"]]


def test_exporting_again_counts_nothing_twice(fleet, project):
    export = ["export", "--format", "parquet", "-o", "tables"]
    project.fluoro(*export, fleet.folder / "fleet" / "web-0")
    assert "Left out 10" in project.fluoro(*export, fleet.folder / "fleet").stderr
    project.fluoro(*export, fleet.folder / "fleet")
    project.fluoro(*export, minute(project, "unlabelled"), "missing", status=1)
    project.fluoro(*export, "unlabelled")
    query = "SELECT count(*) n, count(build) labelled FROM functions WHERE name = 'parse'"
    assert duckdb(project.folder, query) == [{"n": 41, "labelled": 40}]
    assert "name one with -o" in project.fluoro(*export[:3], "unlabelled", status=2).stderr


def spans_of(project, *arguments):
    project.fluoro("export", "--format", "otlp", "-o", "spans", *arguments)
    python = tools.conda("opentelemetry", "opentelemetry-proto=1.45.1") / "bin" / "python"
    spans = json.loads(project.run(python, READERS / "otlp.py", "spans").stdout)
    by_id = {span["id"]: span for span in spans}
    assert len(by_id) == len(spans)
    for span in spans:
        parent = by_id[span["parent"] or span["id"]]
        assert parent["trace"] == span["trace"]
        assert parent["start"] <= span["start"] <= span["end"] <= parent["end"]
    assert len({span["trace"] for span in spans}) == sum(not span["parent"] for span in spans)
    return spans


def test_otlp_has_a_trace_for_each_call(project):
    minute(project, "fluoro.data", slow=3)
    spans = spans_of(project, "--function", "handle_request")
    assert Counter(span["name"] for span in spans) == {"handle_request": 100, "parse": 100}
    slow = spans_of(project, "--function", "handle_request", "--slower-than", "1ms")
    assert Counter(span["end"] - span["start"] for span in slow) == {8_012_000: 3, 10_000: 3}
    assert ODD_NAME in [span["name"] for span in spans_of(project, "--function", "main")]
    assert "--function" in project.fluoro("export", "--format", "otlp", status=2).stderr


def test_otlp_keeps_the_longest_spans_of_a_large_trace(project):
    steps = [Call("step", 0, [Call("leaf", 1 + i % 100)]) for i in range(12_000)]
    Script().thread(100, "main", Call("main", 0, steps)).write(project)
    spans = spans_of(project, "--function", "main")
    assert (len(spans), spans[0]["attributes"]["fluoro.dropped_spans"]) == (10_000, 14_001)
    assert min(span["end"] - span["start"] for span in spans) == 59


def test_otlp_of_triggers_values_and_periods(project, steps):
    options = ["--trigger", "nap>40ms", "--capture", "nap@arg1", "--label", "service=web"]
    began = time.time_ns()
    project.record(*options, "--every", "30ms", "-o", "out", steps, "calls", 5, "nap", 100)
    (span,) = spans_of(project, "out")
    assert (span["name"], span["resource"]["service.name"]) == ("nap", "web")
    assert (span["attributes"]["arg1"], span["attributes"]["fluoro.triggered"]) == (100, True)
    assert began < span["start"] < span["end"] - 99 * 10**6 < time.time_ns()
