"""XRay's files where llvm-xray fails or has nothing to say, and Fluoro's own in `fluoro xray`."""

import csv
import io
import json
import re

import pytest
from xray_logs import (
    CUSTOM,
    ENTER_ARG,
    STOCK,
    TYPED,
    Record,
    basic,
    build_stock,
    calls,
    fdr,
    fdr_buffer,
    header,
    profile,
    save,
    yaml,
)

NESTED = calls("+1@100 +2@110 -2@130 +2@140 -2@180 -1@200")
NESTED_TREE = {"#1": (1, 100), "#1;#2": (2, 60)}
FLAME = ["--all-stacks", "--stack-format=flame"]


def xray(project, line, **options):
    return project.fluoro("xray", *line.split(), **options)


def account(project, line="log"):
    """Count and sum by function."""
    rows = csv.DictReader(io.StringIO(xray(project, f"account -f csv {line}").stdout))
    return {row["function"]: (int(row["count"]), round(float(row["sum"]) * 1e9)) for row in rows}


def tree(project, data, **options):
    """Calls and total time by stack, and the warnings."""
    done = project.fluoro("tree", "--format=json", save(project, data), **options)
    result = json.loads(done.stdout)
    names, nodes = {None: ""}, {}
    for node in result["nodes"]:
        names[node["id"]] = path = f"{names[node['parent']]};{node['name']}".lstrip(";")
        nodes[path] = (node["calls"], node["total_ns"])
    return nodes, " ".join(result["warnings"])


@pytest.mark.parametrize(
    "data",
    [
        *(basic(NESTED, version, order=order) for version in (1, 2, 3) for order in "<>"),
        *(fdr([NESTED], version) for version in range(1, 6)),
        *(yaml(NESTED, version) for version in (1, 3, 5)),
        basic([r._replace(time=r.time * 3) for r in NESTED], frequency=3 * 10**9),
        fdr([NESTED[4:], NESTED[:2], NESTED[2:4]]),
        fdr([NESTED[:3], NESTED[3:], NESTED[:3]]),
        header(1, 1)
        + b"".join(fdr_buffer(b, 1).ljust(256, b"\xaa") for b in (NESTED[:3], NESTED[3:])),
        yaml(NESTED[3:] + NESTED[:3]),
        basic(NESTED[::-1]),
    ],
    ids=lambda data: str(len(data)),
)
def test_every_form_gives_the_same(project, data):
    assert tree(project, data)[0] == NESTED_TREE
    assert account(project) == {"#1": (1, 100), "#2": (2, 60)}


@pytest.mark.parametrize(
    ("records", "expected", "warning"),
    [
        (
            "+3@10 -3@20 -2@30 +3@40 -3@45 -1@60",
            {"#1": (0, 50), "#1;#2": (0, 20), "#1;#2;#3": (1, 10), "#1;#3": (1, 5)},
            "2 calls began",
        ),
        (
            "+1@10 +2@20 +3@30 -1@50 +4@60 -4@70",
            {"#1": (1, 40), "#1;#2": (1, 30), "#1;#2;#3": (1, 20), "#4": (1, 10)},
            "2 calls had no exit",
        ),
        (
            "+2@10 -1@30 +3@40 -3@50",
            {"#1": (0, 20), "#1;#2": (1, 20), "#3": (1, 10)},
            "1 call began",
        ),
        ("+1@10 -9@20 +2@30 -2@40 -1@50", {"#1": (1, 40), "#1;#2": (1, 10)}, "1 exit had no entry"),
        (
            "+1@10 +2@20 >2@30 +3@31 -3@40 -1@50",
            {"#1": (1, 40), "#1;#2": (1, 10), "#1;#3": (1, 9)},
            "",
        ),
        ("+1@10 +2@20 +3@30 -3@45", {"#1": (1, 35), "#1;#2": (1, 25), "#1;#2;#3": (1, 15)}, ""),
        ("+1@10 +2@30 -2@25 -1@50", {"#1": (1, 40), "#1;#2": (1, 0)}, "stepped back"),
    ],
    ids=["ring", "exception", "exception in a ring", "stray", "tail", "open", "skew"],
)
def test_conventions_become_nested_calls(project, records, expected, warning):
    nodes, warnings = tree(project, basic(calls(records)))
    assert nodes == expected
    assert warning in warnings


@pytest.mark.parametrize("pending", [1, 3])
@pytest.mark.parametrize("child_first", [True, False])
def test_forked_child_repeats_no_counts(project, pending, child_first):
    parent = calls("+1@10 +2@20 -2@30 +2@50 -2@60 -1@90")
    child = parent[:pending] + calls("+3@40 -3@45 -1@48", tid=8, pid=8)
    nodes, _ = tree(project, basic(child + parent if child_first else parent + child))
    assert nodes == {"#1": (1, 88), "#1;#2": (2, 20), "#1;#3": (1, 5)}


def test_deep_and_long_logs(project):
    depth = 120_000
    down = [Record(0, 1 + i % 2, i) for i in range(depth)]
    up = [Record(1, r.id, 2 * depth - r.time) for r in reversed(down)]
    for data in (basic(down + up), fdr([down + up])):
        save(project, data)
        assert account(project)["#1"][0] == project.functions("log")["#1"]["calls"] == depth // 2
    save(project, basic(down[:-1] + up[1:]))
    assert f"\n#{depth - 2} " in xray(project, "stack log --aggregate-threads").stdout


def test_arguments_at_the_edges_of_chunks(project):
    records = []
    for i in range(5000):
        records += [Record(ENTER_ARG, 1, 2 * i, extra=i), Record(1, 1, 2 * i + 1)]
    for data in (basic(records), fdr([records]), yaml(records)):
        done = xray(project, f"convert -f yaml {save(project, data)}")
        assert re.findall(r"args: \[ (\d+) \]", done.stdout) == [str(i) for i in range(5000)]
        assert done.stderr == ""


def test_arguments_and_events_reach_replay(project):
    middle = [Record(ENTER_ARG, 2, 20, extra=4242), Record(CUSTOM, 0, 25, extra=b"hello")]
    middle += [Record(TYPED, 9, 26, extra=b"typed!"), Record(CUSTOM, 0, 27, extra=b"")]
    save(project, fdr([calls("+1@10") + middle + calls("-2@30 -1@40")]))
    text = project.fluoro("replay", "log").stdout
    assert all(word in text for word in ["4242", "hello", "typed!"])


def test_profile(project):
    rows = [([1], 0, 0), ([1, 2], 3, 600), ([1, 2, 3], 1, 200), ([4], 1, 20), ([4], 1, 40)]
    data = profile({7: rows, 8: [([4], 1, 2**64 - 5), ([4, 3], 2, 10)]})
    env = {"FLUORO_XRAY_FREQUENCY": "2000000000"}
    nodes, warnings = tree(project, data, env=env)
    assert nodes == {
        "#1": (1, 300), "#1;#2": (3, 300), "#1;#2;#3": (1, 100), "#4": (3, 35), "#4;#3": (2, 5),
    }  # fmt: skip
    assert "converted at 2 GHz" in warnings
    assert "below zero" in warnings
    assert "this machine" in tree(project, data)[1]
    nodes, warnings = tree(project, data[:-3], env=env)
    assert (nodes["#1;#2"], "cut short" in warnings) == ((3, 300), True)
    assert "fluoro report" in xray(project, "account log", status=1).stderr


def block_style(text):
    def expand(match):
        return "- " + match[1].replace(", ", "   # a comment\n    ")

    return re.sub(r"- \{ (.*) \}", expand, text)


@pytest.mark.parametrize(
    "edit",
    [
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: ("# a note\n" * 600 + "\n%YAML 1.1\n" + text).encode(),
        lambda text: block_style(text).encode(),
        lambda text: text.removeprefix("---\n").removesuffix("\n...\n").encode(),
        lambda text: text.replace("tsc: 100", "tsc: '0x64'").replace("true", "True").encode(),
    ],
    ids=["crlf", "bom", "utf-16", "comments", "block", "bare", "spellings"],
)
def test_edited_yaml(project, edit):
    text = yaml(NESTED, names={1: "main", 2: "_Z4stepv"}).decode()
    assert tree(project, edit(text)) == ({"main": (1, 100), "main;step()": (2, 60)}, "")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("function-exit", "leave", "log:11: unknown kind 'leave'"),
        ("tsc: 130", "tsc: -4", "log:11: tsc must be a whole number"),
        ("tsc: 130", "time: 130", "log:11: unknown key 'time'"),
        (", tsc: 130", "", "log:11: a record lacks 'tsc'"),
        ("version: 1", "version: 9", "log:3: version must be"),
    ],
)
def test_mistakes_in_yaml(project, old, new, message):
    project.write("log", yaml(NESTED).decode().replace(old, new))
    assert message in project.fluoro("report", "log", status=1).stderr


def test_fault_14_typed_events_and_object_files(project):
    project.write(
        "a.cc",
        "volatile int n;\n"
        '[[clang::xray_always_instrument]] void typed() { __xray_typedevent(1, "x", 1); n = 1; }\n'
        "[[clang::xray_always_instrument]] int main() { return n; }\n",
    )
    build_stock(project, "a.cc")
    build_stock(project, "-c", "-ffunction-sections", "a.cc", output="a.o")
    for name in ["program", "a.o"]:
        xray(project, f"extract -s {name} -o map.yaml")
        text = (project.folder / "map.yaml").read_text()
        assert re.search(r"id: 1, .*kind: typed-event, .*'typed\(\)'", text)
        assert re.search(r"id: 2, .*kind: function-exit, .*: main,", text)
    save(project, basic(NESTED))
    assert set(account(project, "log -m program")) == {"typed()", "main"}
    assert set(account(project, "log -m map.yaml")) == {"typed()", "main"}


def test_fault_16_yaml_round_trip(project):
    payloads = [b"\xff\x00\x80", b"a, b", b"\x7f", b"\xc3", "\ufeff\u202e".encode(), b"x" * 70_000]
    events = [Record(TYPED, 9, 105, extra=data) for data in payloads]
    save(project, fdr([NESTED[:1] + events + NESTED[1:]]))
    xray(project, "convert log -f yaml -o log.yaml")
    text = (project.folder / "log.yaml").read_text()
    assert text.count("type: 9") == len(payloads)
    assert xray(project, "convert log.yaml -f yaml").stdout == text
    xray(project, "convert log.yaml -o again")
    assert all(data in (project.folder / "again").read_bytes() for data in payloads)

    save(project, fdr([[Record(CUSTOM, 0, 5, extra=b"a\x7fb")]]))
    project.run(STOCK, "convert", "log", "-f", "yaml", "-o", "stock.yaml")
    assert 'data: "a\\x7Fb"' in xray(project, "convert stock.yaml -f yaml").stdout


def test_fault_17_fdr_without_events_becomes_basic(project):
    records = [Record(ENTER_ARG, 1, 5, extra=42), *calls("-1@9")]
    xray(project, f"convert {save(project, fdr([records]))} -o raw")
    assert (project.folder / "raw").read_bytes() == basic(records)


@pytest.mark.parametrize("data", [basic(NESTED), fdr([NESTED]), yaml(NESTED)], ids=len)
def test_fault_19_cut_logs(project, data):
    counts = []
    for size in range(len(data), len(data) - 160, -7):
        done = xray(project, f"convert -f yaml {save(project, data[:size])}", status=None)
        assert done.returncode == 0 or size < 32, done.stderr
        counts.append(done.stdout.count("func-id"))
    assert counts == sorted(counts, reverse=True)
    assert {6, 5} <= set(counts)
    nodes, warnings = tree(project, data[:-7])
    assert (nodes["#1;#2"], "cut short" in warnings) == ((2, 60), True)


def test_fault_19_cut_block_yaml(project):
    text = block_style(yaml(NESTED).decode())
    nodes, warnings = tree(project, text[: text.rindex("kind:") + 9].encode())
    assert (nodes["#1;#2"], "cut short" in warnings) == ((2, 60), True)


@pytest.mark.parametrize("junk", [b"\xff", b"\0"])
def test_fault_19_damage_costs_what_it_touches(project, junk):
    other = calls("+3@300 -3@310", tid=8)
    data = bytearray(basic(NESTED + other))
    data[64:128] = junk * 64
    save(project, data)
    assert account(project) == {"#1": (1, 100), "#2": (1, 40), "#3": (1, 10)}
    assert "skipped 2 records, the first at byte 64" in xray(project, "account log").stderr
    for start in (33, 48, 32 + 80 + 24):
        data = bytearray(fdr([NESTED, other]))
        data[start : start + 8] = junk * 8
        save(project, data)
        assert account(project)["#3"] == (1, 10)
        assert "damaged" in xray(project, "account log").stderr
        xray(project, "fdr-dump log --verify", status=1)


@pytest.mark.parametrize("data", [basic([]), fdr([]), yaml([])], ids=["basic", "fdr", "yaml"])
def test_fault_19_no_records(project, data):
    assert tree(project, data)[0] == {}
    assert account(project) == {}
    assert "Unique Stacks: 0" in xray(project, "stack log").stdout
    assert xray(project, "graph log -v sum -b sum").stdout.endswith("}\n")
    assert json.loads(xray(project, "convert log -f trace_event").stdout)["traceEvents"] == []
    xray(project, "convert log -f yaml -o again")
    assert account(project, "again") == {}


def test_fault_19_unknown_version(project):
    assert "version 4" in xray(project, f"account {save(project, header(4, 0))}", status=1).stderr


def test_fault_20_trace_event_times(project):
    def times(data):
        text = xray(project, f"convert -f trace_event {save(project, data)}").stdout
        return [event["ts"] for event in json.loads(text)["traceEvents"]]

    late = calls("+1@1798194915001279665 -1@1798194915001279701")
    assert times(basic(late)) == ["1798194915001279.6650", "1798194915001279.7010"]
    assert times(basic(calls("+1@1500 -1@2500"), frequency=0)) == ["1.5000", "2.5000"]


def test_fault_20_names_stay_text(project):
    name = '=a"b\\c;{|}<i>\x1b\n'
    sled = "address: 1, function: 1, kind: function-enter, always-instrument: true"
    project.write("map", f"- {{ id: 1, {sled}, function-name: {json.dumps(name)} }}\n")
    save(project, basic(NESTED))
    text = xray(project, "convert log -m map -y -f trace_event").stdout
    assert json.loads(text)["traceEvents"][0]["name"] == name
    shown = name.replace("\x1b\n", r"\x1b\x0a")
    assert "'" + shown in account(project, "log -m map")
    flame = project.fluoro("xray", "stack", "log", "-m", "map", *FLAME).stdout
    assert [line.count(";") for line in flame.splitlines()] == [2, 3]
    label = r'"{=a\"b\\c;\{\|\}&lt;i&gt;\\x1b\\x0a|'
    assert label in xray(project, "graph log -m map -v count").stdout
    assert label in xray(project, "graph-diff log log -m map -v count").stdout


def test_leaves_of_interleaved_threads(project):
    records = calls("+1@10") + calls("+2@11 -2@12", tid=8) + calls("-1@20")
    assert "Unique Stacks: 2" in xray(project, f"stack {save(project, basic(records))}").stdout


def test_outputs_never_cost_a_file(project):
    save(project, basic(calls("-1@5")))
    project.write("kept", "old")
    xray(project, "account log -o kept", status=1)
    assert (project.folder / "kept").read_text() == "old"
    assert "also an input" in xray(project, "convert log -o ./log", status=1).stderr
    assert "No space" in xray(project, "convert log -f yaml -o /dev/full", status=1).stderr


def test_log_from_a_pipe(project):
    text = yaml(NESTED).decode()
    assert "#2" in xray(project, "account -", input=text).stdout


OWN_PROGRAM = """
#include <setjmp.h>
static jmp_buf back;
static volatile int sink;
__attribute__((noinline)) void leaf(void) { sink++; }
__attribute__((noinline)) void leave(void) { longjmp(back, 1); }
__attribute__((noinline)) void step(void) { leaf(); leaf(); sink++; }
int main(void) { step(); step(); step(); if (!setjmp(back)) leave(); return 0; }
"""


@pytest.mark.parametrize("mode", ["trace", "flight", "profile"])
def test_own_recordings(project, mode):
    project.build(project.write("own.c", OWN_PROGRAM), "-fxray-instruction-threshold=1")
    project.record("--mode", mode, "-o", "log", "./program")
    rows = account(project)
    assert {name: row[0] for name, row in rows.items()} == {
        "main": 1,
        "step": 3,
        "leaf": 6,
        "leave": 1,
    }
    assert rows["step"][1] == pytest.approx(
        project.functions("log", "--raw")["step"]["total_ns"], rel=1e-5
    )
    assert "own.c:7:0: step" in xray(project, "account log").stdout
    flame = project.fluoro("xray", "stack", "log", "log", *FLAME, "--aggregation-type=count").stdout
    assert ";main;step;leaf; 12\n" in flame
    assert '[label="{leaf|6}"]' in xray(project, "graph log -v count").stdout
    assert '"{leaf|0.00%}"' in xray(project, "graph-diff log log -v sum").stdout
    if mode == "profile":
        assert "--mode trace" in xray(project, "convert log -f yaml", status=1).stderr
        return
    assert "function: leaf," in xray(project, "convert log -f yaml -y").stdout
    xray(project, "convert log -o raw")
    assert re.search(
        r" 6 \[.*: leaf\n", project.run(STOCK, "account", "raw", "-m", "program").stdout
    )
