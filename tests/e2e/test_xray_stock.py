"""`fluoro xray` against llvm-xray, on logs of XRay's own runtime and on random ones."""

import random
import re
from collections import Counter

import pytest
from harness import FLUORO, Project
from xray_logs import (
    CUSTOM,
    ENTER,
    ENTER_ARG,
    EXIT,
    STOCK,
    TAIL,
    Record,
    basic,
    build_stock,
    calls,
    fdr,
    make_stock_logs,
    run_stock,
    save,
    yaml,
)

pytestmark = pytest.mark.unsanitized

STATS = ["count", "min", "med", "90p", "99p", "max", "sum"]
FLAME = "--all-stacks --stack-format=flame"


@pytest.fixture(scope="module")
def stock(tmp_path_factory):
    return make_stock_logs(Project(tmp_path_factory.mktemp("stock")))


def same(project, line, tidy=lambda text: text, status=0):
    theirs = project.run(STOCK, *line.split(), status=status).stdout
    ours = project.fluoro("xray", *line.split(), status=status).stdout
    assert tidy(ours) == tidy(theirs), line
    return ours


def without_times(text):
    """llvm-xray rounds the large times of real logs."""
    return re.sub(r'"ts" : "[\d.]+"', "", text)


def by_label(dot):
    """The lines of a graph-diff, free of its order and its vertex numbers."""
    return sorted(re.sub(r"^F\d+( -> F\d+)? ", "", line) for line in dot.splitlines())


def random_calls(seed, tids=(7,), functions=30, length=600):
    """Whole threads one after another, whose times overlap and never tie within a thread."""
    dice = random.Random(seed)
    records = []
    for tid in tids:
        time, stack = 1000, []
        for step in range(length + 20):
            time += dice.choice([1, 2, 5, dice.randrange(1, 9000)])
            if step < length and (not stack or (len(stack) < 6 and dice.random() < 0.5)):
                stack.append(dice.randrange(1, functions))
                kind = dice.choice([ENTER, ENTER, ENTER_ARG])
                records.append(Record(kind, stack[-1], time, tid, 5, step))
            elif stack:
                records.append(Record(dice.choice([EXIT, TAIL]), stack.pop(), time, tid))
    return records


@pytest.mark.parametrize("log", ["basic.short", "basic.long", "fdr.short"])
def test_real_logs(stock, log):
    assert "recurse(int)" in same(stock, f"account {log} -m program")
    same(stock, f"account {log} --instr_map=program -format csv --recursive-calls-only")
    same(stock, f"convert {log} -f yaml -y -m program")
    same(stock, f"convert {log} -f yaml -y -m program --no-demangle --sort=false")
    same(stock, f"convert {log} -f trace_event -y -m program", without_times)
    same(stock, f"stack {log} -m program")
    same(stock, f"stack {log} {log} -m program {FLAME} --aggregation-type=count")
    same(stock, f"graph {log} -m program -e 90p -v sum -c sum -b med")
    same(stock, f"graph-diff {log} basic.throw -d -e sum -v med -c max -b count", by_label)


@pytest.mark.parametrize("log", ["basic.threads", "fdr.threads"])
def test_real_threads(stock, log):
    same(stock, f"convert {log} -f yaml")
    same(stock, f"convert {log} -f trace_event", without_times)
    same(stock, f"stack {log} -m program --per-thread-stacks")
    same(stock, f"stack {log} -m program {FLAME}")
    same(stock, f"stack {log} {FLAME} --aggregate-threads", lambda text: sorted(text.split("\n")))
    same(stock, f"graph {log} -m program -e count -v max")


@pytest.mark.parametrize("log", ["fdr.short", "fdr.threads", "fdr.ring"])
def test_fdr_dump(stock, log):
    assert "<Custom Event" in same(stock, f"fdr-dump {log}")
    same(stock, f"fdr-dump --verify {log}")


def test_exception(stock):
    for command in ["account", "graph"]:
        same(stock, f"{command} basic.throw -m program", status=1)
        same(stock, f"{command} basic.throw -m program -k")
        assert "thrower()" in same(stock, f"{command} basic.throw -m program -d")
    same(stock, "stack basic.throw -m program")
    same(stock, "convert basic.throw -f trace_event", without_times)


def test_maps(stock):
    for options in ["", "-s", "--symbolize --no-demangle", "-s --no-demangle --demangle"]:
        same(stock, f"extract program {options}")
    stock.run("strip", "program", "-o", "stripped")
    stock.run("objcopy", "--remove-section=.debug*", "program", "undebugged")
    stock.fluoro("xray", "extract", "program", "-o", "map.yaml")
    for name in ["stripped", "undebugged", "map.yaml"]:
        same(stock, f"extract -s {name}")
        same(stock, f"account basic.short -m {name}")


@pytest.mark.parametrize("seed", range(2))
def test_random_logs(project, seed):
    records = random_calls(seed, functions=(12, 200)[seed])
    save(project, basic(records, frequency=2_400_000_000))
    save(project, basic(random_calls(seed + 9, functions=12), frequency=2_400_000_000), "other")
    for number, stat in enumerate(STATS):
        if seed == 0:  # llvm-xray leaves the order of ties among many rows to chance
            same(project, f"account log -s {stat} -r {('asc', 'dsc')[number % 2]} -p 9 -f csv")
        same(project, f"graph log -e {stat} -v {stat} -c {stat} -b {stat}")
        same(
            project, f"graph-diff log other -e {stat} -v {stat} -c {stat} -b {stat} -t 2", by_label
        )
    same(project, "account log --recursive-calls-only -f csv")
    same(project, "convert log -f trace_event")
    same(project, "stack log")


def test_random_threads(project):
    records = random_calls(3, tids=range(100, 4000, 64), functions=5, length=60)
    save(project, basic(calls("+1@1 -1@2") + records))  # llvm-xray needs the oldest record first
    for line in ["account log -f csv", "convert log -f yaml", "convert log -f trace_event"]:
        same(project, line)
    for options in ["", "--per-thread-stacks", FLAME]:
        same(project, f"stack log {options}")
    # llvm-xray crashes on aggregating this many threads.
    sums = Counter()
    for line in same(project, f"stack log {FLAME}").splitlines():
        path, ticks = line.split(";", 1)[1].split()
        sums[path] += int(ticks)
    merged = project.fluoro("xray", "stack", "log", *FLAME.split(), "--aggregate-threads").stdout
    assert sorted(merged.splitlines()) == sorted(f"{path} {ticks}" for path, ticks in sums.items())


def test_mismatched_exits(project):
    save(project, yaml(calls("-5@5 +1@10 +2@20 -9@25 -2@30 +3@40 -1@100 -8@110 +3@120 -3@130")))
    for command in ["account", "graph -e sum -v count"]:
        for options, status in [("", 1), ("-d", 1), ("-k", 0), ("-k -d", 0)]:
            same(project, f"{command} log {options}", status=status)
    same(project, "stack log", status=1)
    same(project, "stack log -k")
    same(project, "convert log -f trace_event")


def test_stack_goes_on_in_the_next_file(project):
    save(project, basic(calls("+1@10 +2@20 -2@30")), "first")
    save(project, basic(calls("+3@40 -3@45 -1@90")), "second")
    assert "#1;#3; 5" in same(project, f"stack first second {FLAME}")
    same(project, "stack first missing second -k")


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("version", [1, 2, 3])
def test_basic_versions(project, version, order):
    records = random_calls(version, tids=(7, 8), length=40)
    save(project, basic(records, version, order=order))
    assert same(project, "convert log -f yaml").count("func-id") == len(records)
    same(project, "convert log -f trace_event")
    save(project, basic([r for r in records if r.kind != ENTER_ARG], version, order=order))
    same(project, "convert log")


@pytest.mark.parametrize("version", [1, 2, 3, 4, 5])
def test_fdr_versions(project, version):
    def thread(tid):
        middle = [Record(ENTER_ARG, 2, 20, tid, 5, 42), Record(CUSTOM, 0, 25, tid, 5, b"hi")]
        return calls("+1@10", tid) + middle + calls(f"-2@30 +3@40 >3@{2**33} -1@{2**34}", tid)

    save(project, fdr([thread(7), thread(8)], version))
    assert same(project, "convert log -f yaml").count("func-id") == 14
    for line in ["account log", "fdr-dump log", "fdr-dump log --verify"]:
        same(project, line)


def test_yaml_quoting(project):
    payloads = [
        "a b",
        " a",
        "a ",
        "true",
        "null",
        "~",
        "12",
        "1e5",
        "0x1f",
        ".5",
        "-a",
        "a-b",
        "1a",
    ]
    payloads += ["a:b", "a/b", "'", '"', "\\", "\t", "a\tb", "\0\1\x1b", "é€😀", "\x85\xa0\u2028"]
    save(project, fdr([[Record(CUSTOM, 0, 5, extra=text.encode()) for text in payloads]]))
    same(project, "convert log -f yaml")


def test_gcc_and_c_names(project):
    project.write("a.c", "static __attribute__((noinline)) int f(int x) { return x * 3; }\n"
                  "int main(int c, char **v) { (void)v; return f(c) == 99; }\n")  # fmt: skip
    save(project, basic(calls("+1@1 +2@2 -2@3 -1@4")))
    for compiler, flags in [("gcc", "-g"), ("gcc", "-g0"), ("clang-14", "-gdwarf-4")]:
        project.fluoro("cc", compiler, "-O1", flags, "-fxray-instruction-threshold=1", "a.c")
        same(project, "extract -s a.out")
        same(project, "account log -m a.out")


@pytest.mark.parametrize(
    "line",
    [
        *("bogus", "account", "account log log", "account missing", "account log --bogus"),
        *("account log -f json", "account log -p x", "account log -o", "account log -k=maybe"),
        *("account log -m missing", "account log -m /bin/sh", "account log -o no/such/file"),
        *("extract log", "extract /bin/sh", "graph-diff log", "account /bin/sh", "stack log --all"),
        *("stack log --stack-format=flame", "stack log --per-thread-stacks --aggregate-threads"),
    ],
)
def test_errors(project, line):
    save(project, basic(calls("+1@1 -1@2")))
    project.run(STOCK, *line.split(), status=1)
    done = project.fluoro("xray", *line.split(), status=1)
    assert done.stdout == ""
    assert done.stderr.startswith("llvm-xray: ")


def test_link_named_llvm_xray(project):
    (project.folder / "llvm-xray").symlink_to(FLUORO)
    save(project, basic(calls("+1@1 -1@2")))
    assert project.run("./llvm-xray", "account", "log").stdout == same(project, "account log")
    assert "graph-diff" in project.run("./llvm-xray").stdout
    assert "--sortorder" in project.run("./llvm-xray", "account", "-help").stdout


def test_fault_15_threads_and_rings(stock):
    stock.run(STOCK, "account", "basic.threads", status=1)
    for log in ["basic.threads", "fdr.threads", "fdr.ring"]:
        text = stock.run(STOCK, "convert", log, "-f", "yaml").stdout
        stock.write("sorted.yaml", re.sub(r"version: +\d", "version: 1", text))
        expected = stock.run(STOCK, "account", "sorted.yaml", "-k", "-f", "csv").stdout
        assert stock.fluoro("xray", "account", log, "-k", "-f", "csv").stdout == expected
        assert expected.count("\n") > 6


def test_fault_17_raw_keeps_everything(stock):
    for log in ["basic.threads", "fdr.short", "fdr.ring"]:
        stock.fluoro("xray", "convert", log, "-o", "raw")
        before, after = (stock.run(STOCK, "convert", "-f", "yaml", f).stdout for f in (log, "raw"))
        assert "args: [ 42 ]" in after
        assert after == before


def test_fault_18_graph_diff_names(stock):
    line = ["xray", "graph-diff", "basic.short", "fdr.short", "-v", "count"]
    for maps in (["-m", "program"], ["--m1", "program", "--instr-map-2=program"]):
        assert '[label="{leaf(long)|0.00%}"' in stock.fluoro(*line, *maps).stdout


def test_fault_18_names_of_a_yaml_map(stock):
    for options in ([], ["--no-demangle"]):
        stock.fluoro("xray", "extract", "-s", *options, "program", "-o", "named.yaml")
        done = stock.fluoro("xray", "account", "basic.short", "-m", "named.yaml")
        assert ": leaf(long)\n" in done.stdout
        assert "leaf(long)" in stock.functions("basic.short", "--exe", "named.yaml")


def test_fault_18_libraries(project):
    traced = 'extern "C" [[clang::xray_always_instrument, gnu::noinline]] '
    (project.folder / "lib").mkdir()
    for name, calls_of_it in [("one", ""), ("two", ""), ("three", "-lone")]:
        project.write(f"{name}.cc", f'{traced}void {name}() {{ asm volatile(""); }}\n')
        flags = ["-shared", "-fPIC", "-fxray-shared", "-Llib", "-Wl,--no-as-needed"]
        build_stock(project, *flags, f"{name}.cc", *calls_of_it.split(), output=f"lib/lib{name}.so")
    project.write(
        "main.cc",
        'extern "C" void one(), two(), three();\n'
        "int main() { one(); two(); two(); three(); three(); three(); }\n",
    )
    build_stock(project, "main.cc", "-Llib", "-lone", "-ltwo", "-lthree", "-Wl,-rpath,$ORIGIN/lib",
                "-fxray-instruction-threshold=1")  # fmt: skip
    run_stock(project, "log", "./program")
    expected = {"main": 1, "one": 1, "two": 2, "three": 3}
    rows = project.fluoro("xray", "account", "log", "-m", "program").stdout.splitlines()[2:]
    assert {row.split()[-1]: int(row.split()[1]) for row in rows} == expected
    found = project.functions("log", "--exe", "program")
    assert {name: row["calls"] for name, row in found.items()} == expected

    (project.folder / "lib").rename(project.folder / "moved")
    assert (
        "no library for 3 functions" in project.fluoro("report", "log", "--exe", "program").stderr
    )
    libraries = [f"moved/lib{name}.so" for name in ("one", "three", "two")]
    found = project.functions("log", "--exe=program", *(f"--exe={path}" for path in libraries))
    assert {name: row["calls"] for name, row in found.items()} == expected
    given = [f"--library={path}" for path in libraries]
    assert "three" in project.fluoro("xray", "stack", "log", "-m", "program", *given).stdout


# Every other command, on the same logs.


@pytest.mark.parametrize("log", ["basic.short", "fdr.short", "profiling.short"])
def test_tree_of_real_logs(stock, log):
    play = "play(char const*)"
    paths = stock.paths(log, "--exe", "program")
    assert paths[play] == 1
    assert paths[f"{play};work();with_argument(long);leaf(long)"] == 2
    assert paths[f"{play};work();recurse(int);recurse(int);recurse(int)"] == 2
    assert "match" not in stock.fluoro("report", log, "--exe", "program").stderr


def test_report_of_hard_real_logs(stock):
    def counts(log):
        return {name: row["calls"] for name, row in stock.functions(log, "--exe=program").items()}

    assert counts("basic.long")["work()"] == 500
    assert counts("basic.threads")["work()"] == counts("fdr.threads")["work()"] == 5
    assert counts("basic.throw")["thrower()"] == 1
    forked = counts("basic.fork")
    assert (forked["work()"], forked["split()"], forked["with_argument(long)"]) == (2, 1, 3)
    ring = stock.paths("fdr.ring", "--exe=program")
    assert ring["play(char const*)"] == 0
    assert 1 < ring["play(char const*);work()"] < 500
    assert all(path.startswith("play(") for path in ring)


def test_program_that_does_not_fit(stock):
    for records in ["+1@1 -1@2 +900@3 -900@4", "+1@1 >1@2"]:
        save(stock, basic(calls(records)))
        assert "does not match" in stock.fluoro("report", "log", "--exe", "program").stderr
