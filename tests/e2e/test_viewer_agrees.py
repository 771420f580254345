"""The page of `fluoro view` shows what the commands print, on recordings of real programs."""

import re

import pytest
from browser import VIEW
from harness import ROOT, Project
from pages import DETAILS, entries, flame_row, hover, in_view, rows_of, selected, table, view

# One browser serves them all.
pytestmark = [pytest.mark.unsanitized, pytest.mark.xdist_group("viewer")]

UNITS = {"ns": 1, "µs": 1e3, "ms": 1e6, "s": 1e9}
QUIET = ["-n", "400", "-w", "1", "-e", "200", "-s", "30"]
NOISY = ["-n", "1500", "-w", "12", "-e", "500", "-s", "30", "-j", "10"]  # more threads than cores


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("server"))
    return project.build(ROOT / "examples" / "server.c", "-pthread")


def shows(text, ns):
    """Whether a duration on the page is this one, to its three digits."""
    if ns is None or text == "–":
        return ns is None and text == "–"
    number, unit = re.match(r"[~+]?([\d.]+) (ns|µs|ms|s)", text).groups()
    return float(number) * UNITS[unit] == pytest.approx(ns, rel=0.0051)


def counts(text, number):
    return text.lstrip("*") == ("–" if number is None else f"{number:,}")


def table_rows(browser):
    titles = browser.texts(".head button")
    return [dict(zip(titles, row, strict=True)) for row in rows_of(browser, ".rows .row")]


@pytest.mark.parametrize("load", [QUIET, NOISY], ids=["quiet", "noisy"])
@pytest.mark.parametrize("mode", ["profile", "count", "trace", "flight"])
def test_table_summary_and_flame_graph(project, browser, server, mode, load):
    project.record("--mode", mode, server, *load)
    report = project.json("report")
    view(project, browser, at="", width=1900, height=3000)
    assert browser.facts("header")["Calls"] == f"{report['calls']:,}"
    title = "Which functions were called most" if mode == "count" else "Where the running time went"
    name, _, share = entries(browser, title)[0]
    assert name in [
        row["name"]
        for row in report["functions"]
        if row["share"] == report["functions"][0]["share"]
    ]
    assert share == f"{report['functions'][0]['share']:.1%}"

    browser.button("Functions")
    shown = table_rows(browser)
    assert sorted(table(browser)) == sorted(row["name"] for row in report["functions"])
    for row in report["functions"]:
        running = row["self_ns"] if row["running_ns"] is None else row["running_ns"]
        times = {"Self": running, "Running": running, "Total": row["total_ns"]}
        times |= {
            key: row[f"{key.lower()}_ns"]
            for key in ("Blocked", "Preempted", "Median", "p99", "Max")
        }
        assert any(
            cells["Function"] == row["name"]
            and counts(cells["Calls"], row["calls"])
            and all(shows(cells[key], ns) for key, ns in times.items() if key in cells)
            for cells in shown
        ), row

    browser.button("Flame graph")
    nodes = project.json("tree")["nodes"]
    [node] = [node for node in nodes if node["name"] == "render_page" and node["calls"]]
    browser.search("render_page")
    browser.press("Enter")
    facts = browser.facts(DETAILS)
    assert selected(browser) == "render_page"
    if mode == "count":
        assert facts["Self"] == f"{node['calls']:,} calls"
    else:
        assert shows(facts["Running"], node["total_running_ns"] or node["total_ns"])
        assert counts(facts["Calls"], node["calls"])


@pytest.mark.parametrize("mode", ["trace", "flight"])
def test_slow_calls(project, browser, server, mode):
    trigger = ["--trigger", "handle_request>20ms"] if mode == "flight" else []
    project.record(
        "-m", mode, *trigger, "--waits", "--capture", "handle_request@id", server, *NOISY
    )
    slowest = project.json("slowest", "handle_request", "--tail", "1%")
    calls = slowest["calls"]
    view(project, browser, at="")
    listed = rows_of(browser, ".finding:first-of-type > .list:not(.title) > :has(.label)")
    assert len(listed) == 3
    for (cause, _, took), call in zip(listed, calls, strict=False):
        assert cause == call["cause"]
        assert shows(took, call["duration_ns"])
    groups = [
        (cause, int(count.split()[0]))
        for cause, count, _ in rows_of(browser, ".tail .list > :has(.label)")
    ]
    assert groups == [(group["key"], group["calls"]) for group in slowest["groups"][:3]]

    browser.click(".finding > .list:not(.title) > button >> nth=0")
    facts = browser.facts(DETAILS)
    assert (selected(browser), facts["id"]) == ("handle_request", str(calls[0]["values"]["id"]))
    assert facts["Thread"].endswith(f"({calls[0]['tid']})")
    assert shows(facts["Duration"], calls[0]["duration_ns"])
    assert shows(facts.get("Blocked", "0 ns"), calls[0]["blocked_ns"] or 0)
    assert (
        browser.text(".story")
        in project.fluoro("slowest", "handle_request", "--tail", "1%", "-n", "0").stdout
        + project.fluoro("slowest", "handle_request").stdout
    )

    browser.press("f")
    [function] = slowest["functions"]
    facts = browser.facts("section[aria-label=Latency]")
    for key, ns in [("Median", "p50_ns"), ("p99", "p99_ns"), ("Max", "max_ns")]:
        assert shows(facts[key], function[ns])
    for (_, _, took), call in zip(entries(browser, "Slowest calls"), calls, strict=False):
        assert shows(took, call["duration_ns"])

    browser.press("1")
    browser.search("id=777", "Search names, values")
    browser.press("Enter")
    assert browser.facts(DETAILS)["id"] == "777"


WORK = """
#include <stdlib.h>
#include <string.h>
static volatile unsigned sink;
static char block[1 << 16];
static inline __attribute__((always_inline)) void spin(long n) { while (n--) sink = sink * 3 + 1; }
__attribute__((noipa)) void steady(void) { spin(40000); }
__attribute__((noipa)) void changed(long n) { spin(n); } // a secret remark
__attribute__((noipa)) void tiny(void) { sink++; }
__attribute__((noipa)) void wipe(size_t size) { memset(block, 1, size); sink++; }
int main(int count, char **words) {
    for (int i = 0; i < 1000; i++) {
        steady();
        changed(atol(words[1]));
        for (int k = 0; count > 2 && k < 30000; k++) tiny();
        for (int k = 0; count > 2 && k < 100; k++) wipe(sizeof block);
    }
}
"""


@pytest.fixture(scope="module")
def work(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("work"))
    return project.build(project.write("work.c", WORK))


def test_verdicts_are_those_of_diff(project, browser, work):
    project.record("-o", "before.data", work, "40000")
    project.record(work, "120000")
    diff = project.json("diff", "before.data", "fluoro.data")
    view(project, browser, "--diff", "before.data", at="", height=2000)
    assert (
        browser.text(".headline")
        == project.fluoro("diff", "before.data", "fluoro.data").stdout.splitlines()[0]
    )
    browser.button("Functions")
    shown = table_rows(browser)
    assert sorted((row["Function"], row["Verdict"]) for row in shown) == sorted(
        (row["name"], row["verdict"]) for row in diff["functions"]
    )
    [row] = [row for row in diff["functions"] if row["name"] == "changed"]
    assert (shown[0]["Function"], shown[0]["Verdict"]) == ("changed", "slower")
    assert shown[0]["Change"] == f"{row['growth']:+.1%}"
    assert shows(shown[0]["Before"], row["before_self_ns"])
    assert shows(shown[0]["After"], row["after_self_ns"])


def test_kinds_of_frame_and_source(project, browser, work):
    project.record(work, "40000", "all")
    report = {row["name"]: row for row in project.json("report", "--inline")["functions"]}
    view(project, browser, "--inline", at="functions", height=2000)
    badges = dict(
        browser.evaluate(
            """[...document.querySelectorAll('.rows .function')].map((row) =>
                [row.firstChild.textContent, row.querySelector('.badge')?.textContent])"""
        )
    )
    wipe = next(name for name in report if "memset" in name)
    assert [badges[name] for name in ("steady", "tiny", "spin", wipe)] == [
        None,
        "counted",
        "inlined",
        "library",
    ]
    browser.button("Flame graph")
    assert {"timed", "counted", "library", "inlined"} <= set(browser.texts(f"{VIEW} .legend span"))
    browser.button("Calls")
    browser.button("Bottom-up")
    name, facts = hover(browser, 0.3, flame_row(1))
    assert (name, facts["Self"].split()[0]) == ("tiny", "30,000,000")

    lines = project.json("annotate", "changed")["lines"]
    for options, has_text in [([], False), (["--with-source"], True)]:
        view(project, browser, *options, at="functions")
        browser.click(".rows .name:text-is('changed')")
        browser.button("Time by line")
        [(_, took, _, number, text)] = [
            row for row in rows_of(browser, ".listing tbody tr") if row[0] and row[3]
        ]
        assert number == "8"
        assert shows(took, sum(line["self_ns"] for line in lines))
        assert ("a secret remark" in text) == has_text


def test_cxx_names(project, browser):
    program = project.build(ROOT / "workloads" / "json-threads.cc", "-pthread", "-O1", "-g0")
    project.record("--mode", "count", program, "2", "2")
    printed = project.fluoro("report").stdout.splitlines()
    names = [
        re.split(r"\s{2,}", line.strip())[2] for line in printed if re.match(r"\s*[\d.]+%", line)
    ]
    view(project, browser, at="functions", width=1280, height=32000)
    assert sorted(table(browser)) == sorted(names)
    labels = browser.texts(".rows .function")
    assert len(set(labels)) == len(labels)

    pasted = max((name for name in names if "<...>" in name), key=len)
    browser.search(pasted, "Filter functions")
    assert set(table(browser)) == {pasted}
    browser.search("char_traits", "Filter functions")  # most names have it as a template argument
    assert all("char_traits" in re.sub(r"<.*>|\(.*\)", "", name) for name in table(browser))

    view(project, browser, at="flame", width=1280, height=720)
    browser.button("Bottom-up")
    hover(browser, 0.01, flame_row(1))
    box = browser.ask("locator", ".tooltip", "boundingBox")
    figure = browser.ask("locator", ".tooltip dd >> nth=-1", "boundingBox")
    assert figure["y"] + figure["height"] <= box["y"] + box["height"] <= 720
    assert figure["x"] + figure["width"] <= box["x"] + box["width"]


CRASH = """
#include <pthread.h>
#include <unistd.h>
static pthread_barrier_t all;
__attribute__((noipa)) void step(void) { __asm__ volatile(""); }
__attribute__((noipa)) void broken(int *to) { *to = 1; }
static void *work(void *number) {
    pthread_barrier_wait(&all);
    for (int i = 0; i < 300; i++) step();
    if ((long)number == 137) { usleep(100000); for (int i = 0; i < 50; i++) step(); broken(0); }
    for (;;) pause();
}
int main(void) {
    pthread_t thread;
    pthread_barrier_init(&all, 0, 200);
    for (long i = 0; i < 200; i++) pthread_create(&thread, 0, work, (void *)i);
    for (;;) pause();
}
"""


def test_a_crash_among_many_threads(project, browser):
    program = project.build(project.write("crash.c", CRASH), "-pthread")
    project.record("--mode", "flight", program, status=139)
    view(project, browser, "--max-calls", "100", at="", width=1280, height=720)
    assert browser.text("header .signal") == "Killed by SIGSEGV"
    assert "SIGSEGV" in browser.text(".verdict h2 span")
    assert [name for name, _ in entries(browser, "Open calls")] == ["broken", "work"]
    browser.button("Timeline")
    assert selected(browser) == "broken"
    assert browser.facts(DETAILS)["Duration"].startswith("at least ")
    assert browser.evaluate("document.querySelector('.surface').scrollTop") == 0
    last_calls = in_view(browser)
    browser.press("ArrowLeft")
    assert selected(browser) == "step"
    assert re.match(r"[\d.]+ [nµ]s from", last_calls)
