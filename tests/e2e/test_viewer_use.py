"""Using the page: its address, its keys and its messages, and calls that are hard to show."""

import json

import pytest
import tools
from browser import VIEW
from harness import ROOT
from pages import (
    CALLS,
    DETAILS,
    EVENTS,
    LANE,
    MS,
    STATE,
    US,
    call,
    colour,
    entries,
    flame_row,
    hover,
    in_view,
    selected,
    story,
    table,
    view,
    write,
)

# One browser serves them all.
pytestmark = [pytest.mark.unsanitized, pytest.mark.xdist_group("viewer")]


def tab(browser):
    return browser.text("[role=tab][aria-selected=true]")


def test_only_what_diff_finds_stands_out(project, browser):
    def run(name, functions, *costs):
        lines, now = [], 0
        for function, cost in costs:
            lines.append(call(functions.index(function), now, now := now + cost * MS))
        write(project, functions, ["thread 1 t", *lines], name=name, end=200 * MS)

    before = [("slow", 40), ("same", 30), ("gone", 20), ("jitter", 0.2)]
    run("old.data", ["same", "gone", "slow", "jitter"], *before)
    after = [("slow", 52), ("same", 31), ("fresh", 10), ("jitter", 0.9)]
    run("fluoro.data", ["fresh", "slow", "same", "jitter"], *after)
    view(project, browser, "--diff", "old.data", at="")
    assert tab(browser) == "Difference"
    places = {"slow": 0.4, "same": 0.68, "gone": 0.88, "jitter": 0.996}
    assert {hover(browser, x, flame_row(1))[0]: x for x in places.values()} == places
    assert hover(browser, 0.4, flame_row(1))[1] == {
        "Before": "40.0 ms",
        "After": "52.0 ms",
        "The function itself": "slower, +30.0%",
    }
    colours = {name: colour(browser, x, flame_row(1) - 7) for name, x in places.items()}
    assert colours["same"] == colours["jitter"] == colour(browser, 0.9, flame_row(0) - 7)
    assert colours["slow"][0] > colours["slow"][2] + 100
    assert colours["gone"][2] > colours["gone"][0] + 100
    browser.button("Before")
    assert hover(browser, 0.5, flame_row(1))[0] == "same"

    browser.button("Summary")
    assert entries(browser, "What changed") == [
        ("gone", "vanished", ""),
        ("slow", "slower", "+30.0%"),
        ("fresh", "new", ""),
    ]
    browser.click("section[aria-label='What changed'] .list button >> nth=0")
    assert entries(browser, "Callers") == [("(start of a stack)", "1 call", "20.0 ms")]


def test_merged_waits_are_not_spread_over_a_computation(project, browser):
    lines, rounds = ["thread 1 t"], 3000
    for start in range(0, rounds * 100 * US, 100 * US):
        compute = 37 * US + (start == 150 * MS)
        lines += [call(0, start, start + compute), call(1, start + 40 * US, start + 100 * US)]
    lines += [f"wait {i * 100 * US + 41 * US} {i * 100 * US + 99 * US} 0" for i in range(rounds)]
    write(project, ["compute", "sleep"], lines, waits=1, end=300 * MS)
    view(project, browser, "--max-calls", "10000", at="functions")
    assert table(browser) == ["compute", "sleep"]  # by running time
    browser.click("section[aria-label='Slowest calls'] button >> nth=0")
    assert "short waits" in browser.texts(".merge-note > span")[0]
    assert (selected(browser), browser.facts(DETAILS).get("Blocked")) == ("compute", None)
    browser.press("ArrowRight")
    assert (selected(browser), browser.facts(DETAILS)["Blocked"]) == ("sleep", "58.0 µs")
    browser.button("Flame graph")
    browser.button("Waiting")
    assert hover(browser, 0.5, flame_row(1))[1]["Waiting"] == "174 ms (100.0%)"


@pytest.mark.parametrize(
    "cut", [["--from", "38ms"], ["--to", "21ms"], ["--from", "9ms", "--to", "29ms"]]
)
def test_a_cut_call_has_one_duration(project, browser, cut):
    write(project, ["long"], ["thread 1 t", call(0, MS, 58 * MS)], end=60 * MS)
    view(project, browser, *cut, at="functions")
    assert browser.facts(".panel")["Max"] == "at least 20.0 ms"
    assert entries(browser, "Slowest calls")[0][2] == "at least 20.0 ms"
    browser.click("section[aria-label='Slowest calls'] button")
    assert browser.facts(DETAILS)["Duration"] == "at least 20.0 ms"
    assert "range of time" in browser.text(f"{DETAILS} .muted")


def test_a_panel_is_consistent(project, browser):
    short = [call(1, t, t + 100) for t in range(0, 100 * US, US)]
    nested = call(2, MS, 4 * MS, call(2, 2 * MS, 3.5 * MS))
    lines = ["cost 60 0", "thread 1 t", *short, nested, f"enter {5 * MS} 2", f"exit {10 * MS} 2"]
    write(project, ["main", "leaf", "walk"], lines)
    view(project, browser, at="functions")
    slowest = project.json("slowest", "walk")["calls"]
    assert [(one["duration_ns"], one["ending"]) for one in slowest] == [
        (5 * MS, "unfinished"),
        (3 * MS, None),
    ]
    assert [took for *_, took in entries(browser, "Slowest calls")] == [
        "at least 5.00 ms",
        "3.00 ms",
    ]
    browser.click(".rows .name:text-is('leaf')")
    assert browser.evaluate("document.querySelector('.bars [aria-label]').ariaLabel").startswith(
        "96 ns to 104 ns"
    )
    assert 96 <= int(browser.facts(".panel")["Median"].removesuffix(" ns")) <= 100


def test_calls_that_did_not_return_look_so(project, browser):
    ends = [
        f"enter {i * 3 * MS} 0\nexit {i * 3 * MS + 3 * MS} {flags}"
        for i, flags in enumerate([0, 1, 2])
    ]
    write(project, ["f"], ["thread 1 t", *ends], end=9 * MS)
    view(project, browser)
    returned, unwound, unfinished = (colour(browser, x - 0.002, STATE) for x in (1 / 3, 2 / 3, 1))
    assert returned == colour(browser, 0.3, STATE)
    assert returned != unwound == unfinished


def test_triggers_lead_to_their_calls_in_order_of_time(project, browser):
    def slow(at, value):
        return [
            call(0, at * MS, (at + 2) * MS, f"argument {at * MS} {value}"),
            f"trigger 0 {at * MS} {(at + 2) * MS}",
        ]

    lines = [
        "thread 1 a",
        *slow(0, 11),
        f"gap {900 * MS} 0",
        *slow(900, 33),
        f"mark {902 * MS} {2**64 - 1} done",
    ]
    lines += [
        "thread 2 b",
        *slow(450, 22),
        f"trigger 0 {455 * MS} {460 * MS}",
        call(1, 460 * MS, 461 * MS),
    ]
    write(project, ["handle", "idle"], lines, mode="flight", end=1000 * MS)
    view(project, browser)
    trigger, gap = colour(browser, 0.001, STATE + 6), colour(browser, 0.5, STATE + 6)
    assert trigger[0] > trigger[1] + 100
    assert abs(gap[0] - gap[1]) < 20
    for number, value in enumerate(["11", "22", None, "33"], 1):
        browser.press("n")
        assert browser.text(".trigger-label") == f"Trigger {number} of 4"
        assert browser.facts(DETAILS).get("arg") == value
    browser.press("e")
    assert browser.facts(DETAILS)["Value"] == "-1"

    browser.button("Reset zoom")
    box = browser.ask("locator", ".overview", "boundingBox")
    browser.act("mouse", "click", box["x"] + 0.4985 * box["width"], box["y"] + 5)
    assert browser.facts(DETAILS)["arg"] == "22"
    browser.button("Reset zoom")
    browser.act("mouse", "click", *browser.point(0.001, STATE))
    assert browser.facts(DETAILS)["arg"] == "11"


def test_an_arrow_leads_from_the_waker(project, browser):
    lines = [
        "thread 1 waiter",
        call(0, 0, 10 * MS),
        f"blocking {MS} {8 * MS} 2 {8 * MS} 64 1 41 pthread_mutex_lock",
    ]
    lines += ["thread 2 janitor", call(1, 0, 10 * MS, call(2, 0, 9 * MS))]
    write(project, ["handle", "janitor", "compact"], lines)
    view(project, browser)
    assert (
        colour(browser, 0.8, EVENTS) != colour(browser, 0.7, EVENTS) == colour(browser, 0.9, EVENTS)
    )
    browser.act("mouse", "click", *browser.point(0.5, STATE))
    assert selected(browser) == "pthread_mutex_lock at program.c:41"
    assert browser.facts(DETAILS)["Ended by"] == "janitor (2)"
    browser.press("k")
    assert selected(browser) == "compact"


def test_the_address_keeps_the_place(project, browser):
    story(project)
    view(project, browser, at="")
    assert tab(browser) == "Summary"
    browser.button("Timeline")
    browser.act("mouse", "dblclick", *browser.point(0.55, CALLS + 2 * LANE))
    browser.press("s")
    place = (selected(browser), in_view(browser))
    assert place == ("lex", "1.80 ms from 4.60 ms")
    browser.button("Show function")
    browser.button("Total")
    browser.search("e", "Filter functions")
    browser.wait_for_address("q=e")
    browser.go("reload")
    assert (browser.text(".panel h2"), table(browser)) == ("lex", ["parse", "render", "lex"])
    browser.go("goBack")
    assert (selected(browser), in_view(browser)) == place
    browser.open(project.folder / "fluoro.html", at=browser.evaluate("location.hash")[1:])
    assert (selected(browser), in_view(browser)) == place

    browser.button("Flame graph")
    browser.press("ArrowDown", "ArrowDown", "ArrowDown", "Enter")
    browser.button("Bottom-up")
    browser.press("ArrowDown", "ArrowDown", "Enter")
    upward = browser.facts(DETAILS)
    browser.button("Top-down")
    assert hover(browser, 0.99, flame_row(3))[0] == selected(browser) == "lex"
    browser.go("goBack")
    browser.go("reload")
    assert browser.facts(DETAILS) == upward


@pytest.mark.parametrize(
    "at",
    [
        "timeline&at=0.0.9.1e9&from=x&folded=7.a",
        "flame&at=-5.3&measure=x",
        "functions&fn=1.5&sort=x",
        "source&fn=9",
        "x&&=",
    ],
)
def test_a_damaged_address_is_harmless(project, browser, at):
    story(project)
    view(project, browser, at=at)
    browser.press("1", "Enter")
    assert selected(browser) == "main"


def test_keys_work_after_a_button(project, browser):
    story(project)
    view(project, browser, width=1280, height=720)
    place = browser.ask("locator", "button[aria-label='Zoom in']", "boundingBox")
    for _ in range(14):
        browser.button("+")
        assert browser.ask("locator", "button[aria-label='Zoom in']", "boundingBox") == place
    browser.press("0")
    assert in_view(browser) == "10.0 ms from 0.0 ms"
    browser.press("Enter", "ArrowDown")
    assert selected(browser) == "parse"


def test_bottom_up_search_starts_at_the_widest(project, browser):
    callers = [call(i, i * MS, (i + 1) * MS, call(4, i * MS, (i + 0.9) * MS)) for i in range(3)]
    write(
        project,
        ["a", "b", "c", "x_once", "x_often"],
        ["thread 1 t", *callers, call(3, 4 * MS, 6 * MS)],
    )
    view(project, browser, at="flame&direction=Bottom-up")
    browser.search("x_")
    browser.press("Enter")
    assert selected(browser) == "x_often"


def test_searches_say_what_is_wrong(project, browser):
    story(project)
    view(project, browser, at="functions")
    browser.search("absent", "Filter functions")
    assert browser.text(".complaint") == "No function matches “absent”"
    browser.search("/(/", "Filter functions")
    assert browser.text(".complaint") == "Bad regular expression: Unterminated group"
    browser.button("Timeline")
    browser.search("nobody", "Filter threads")
    assert browser.text(f"{VIEW} .complaint") == "No thread matches “nobody”"


def test_names_in_the_table_can_be_selected(project, browser):
    story(project)
    view(project, browser, at="functions")
    browser.act("locator", ".rows .name:text-is('render')", "dblclick")
    assert browser.evaluate("getSelection().toString()").strip() == "render"


def test_firefox(project):
    story(project)
    project.fluoro("view", "--diff", "fluoro.data")
    puppeteer = tools.npm("puppeteer", "puppeteer-core@24.8.2") / "node_modules" / "puppeteer-core"
    firefox = tools.program(["firefox-esr", "firefox"], "install Debian's firefox-esr")
    page = (project.folder / "fluoro.html").as_uri()
    seen = json.loads(
        project.run(
            "node", ROOT / "viewer" / "firefox.cjs", puppeteer, firefox, page, timeout=300
        ).stdout
    )
    assert seen["problems"] == []
    assert [key for key, shown in seen["views"].items() if shown["drawn"]] == ["1", "2", "4", "n"]
    for key, words in [
        ("h", "Slow calls"),
        ("n", "Trigger 1 of 1"),
        ("3", "5.50 ms"),
        ("5", "No lines"),
    ]:
        assert words in seen["views"][key]["text"]
