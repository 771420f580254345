"""`fluoro view`: the command, and its page in Chromium.

Most recordings come from a script (see tests/tools/write_recording.c), so every time is known.
"""

import os
import pty
import re
import shlex
import subprocess

import pytest
from harness import FLUORO
from pages import (
    CALLS,
    DETAILS,
    EVENTS,
    HEADING,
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


def test_timeline_tells_what_is_under_the_pointer(project, browser):
    story(project)
    view(project, browser)
    assert browser.text("h1") == "./program --fast"
    assert browser.facts("header")["Calls"] == "7"

    assert hover(browser, 0.12, CALLS + LANE) == (
        "parse",
        {
            "Duration": "2.00 ms",
            "Outside callees": "1.50 ms",
            "arg": "0x8000000000000005",
            "Cause": "no slower than typical",
            "Start": "1.000 ms",
            "Thread": "main (101)",
        },
    )
    name, facts = hover(browser, 0.5, CALLS)
    assert (name, facts["Blocked"], facts["Preempted"]) == ("main", "2.00 ms", "400 µs")
    for share, y, title, key, value in [
        (0.75, STATE, "Blocked", "Duration", "2.00 ms"),
        (0.04, STATE, "Preempted", "Duration", "400 µs"),
        (0.35, EVENTS, "checkpoint", "Value", "7"),
        (0.6, EVENTS, "render", "Duration", "5.00 ms"),
        (0.3, EVENTS + 124, "Events missing", "Duration", "4.00 ms"),
        (0.6, CALLS + 124, "parse", "Thread", "worker (102)"),
    ]:
        name, facts = hover(browser, share, y)
        assert (name, facts[key]) == (title, value)

    # Both calls of `lex` are painted alike, and nothing lies between them.
    first, between, second = (colour(browser, x, CALLS + 2 * LANE - 7) for x in (0.18, 0.33, 0.55))
    assert first == second
    assert (first[3], between[3]) == (255, 0)


def test_timeline_moves_by_mouse(project, browser):
    story(project)
    view(project, browser)
    assert in_view(browser) == "10.0 ms from 0.0 ms"
    browser.act("mouse", "move", *browser.point(0.5, 400))
    browser.act("mouse", "wheel", 0, -208)
    browser.ask("locator", ".range:has-text('5.00 ms from 2.50 ms')", "waitFor")
    browser.act("mouse", "down")
    browser.act("mouse", "move", *browser.point(0.3, 400))
    browser.act("mouse", "up")
    assert in_view(browser) == "5.00 ms from 3.50 ms"

    browser.act("mouse", "dblclick", *browser.point(0.4, CALLS + 2 * LANE))
    assert (selected(browser), in_view(browser)) == ("lex", "1.20 ms from 4.90 ms")
    browser.button("Reset zoom")
    browser.act("mouse", "click", *browser.point(0.5, HEADING))  # folds the thread
    assert hover(browser, 0.6, CALLS + 62)[1]["Thread"] == "worker (102)"
    browser.search("102", "Filter threads")
    assert hover(browser, 0.6, CALLS)[1]["Thread"] == "worker (102)"


def test_everything_is_within_reach_of_the_keyboard(project, browser):
    story(project)
    view(project, browser)
    browser.press("w")
    assert in_view(browser) == "6.67 ms from 1.67 ms"
    browser.press("d")
    assert in_view(browser) == "6.67 ms from 2.50 ms"
    for keys, name in [
        (["0", "Enter"], "main"),
        (["ArrowDown"], "parse"),
        (["ArrowRight"], "render"),
        (["ArrowDown"], "lex"),
        (["ArrowUp"], "render"),
        (["]"], "parse"),
        (["Escape", "e"], "Events missing"),
        (["e"], "checkpoint"),
        (["e"], "render"),
        (["/", "l", "e", "x", "Enter"], "lex"),
        (["Escape", "Escape", "2", "ArrowDown", "ArrowDown"], "render"),
        (["ArrowRight"], "parse"),
    ]:
        browser.press(*keys)
        assert selected(browser) == name
    browser.press("f")
    assert browser.text(".panel h2") == "parse"
    browser.press("ArrowDown")
    assert browser.text(".panel h2") == "main"
    browser.press("ArrowDown")
    assert browser.text(".panel h2") == "render"
    for _ in browser.texts(".head button"):
        browser.press("Tab")
    browser.press("Tab", "Enter")
    assert (selected(browser), in_view(browser)) == ("render", "6.00 ms from 3.50 ms")
    browser.press("?")
    assert "Switch views" in browser.texts("dialog dd")
    browser.press("Escape")


def test_flame_graph(project, browser):
    story(project)
    view(project, browser)
    browser.button("Flame graph")
    assert hover(browser, 0.1, flame_row(2)) == (
        "render",
        {"Running": "3.00 ms (25.9%)", "Self": "2.00 ms", "Calls": "1"},
    )
    browser.act("mouse", "click", *browser.point(0.1, flame_row(2)))
    assert hover(browser, 0.32, flame_row(3))[0] == "lex"  # a third of the zoomed frame
    browser.button("Reset zoom")

    before = colour(browser, 0.24, flame_row(2))
    browser.search("/^(lex|parse)$/")
    assert browser.text(".matched") == "Matched 7.00 ms (60.3%)"
    assert colour(browser, 0.24, flame_row(2)) != before
    browser.press("Enter")
    assert browser.facts(DETAILS)["Running"] == "4.00 ms (34.5%)"
    browser.search("absent")
    assert browser.text(".matched") == "No function matches “absent”"

    browser.button("Bottom-up")
    assert hover(browser, 0.1, flame_row(1)) == ("parse", {"Self": "5.50 ms (47.4%)", "Calls": "3"})
    name, facts = hover(browser, 0.91, flame_row(2))
    assert (name, facts["Through this caller"]) == ("render", "1.00 ms (8.6%)")
    browser.button("Calls")
    assert hover(browser, 0.6, flame_row(1)) == ("lex", {"Self": "2 calls (28.6%)"})


def test_function_table_and_panel(project, browser):
    story(project)
    view(project, browser)
    browser.button("Functions")
    assert table(browser) == ["parse", "main", "render", "lex"]
    for heading, order in [
        ("Total", ["main", "parse", "render", "lex"]),
        ("Total", ["lex", "render", "parse", "main"]),
        ("Function", ["lex", "main", "parse", "render"]),
    ]:
        browser.button(heading)
        assert table(browser) == order

    browser.click(".rows .name:text-is('lex')")
    facts = browser.facts(".panel")
    assert (facts["Running"], facts["Calls"], facts["Max"]) == ("1.50 ms (12.9%)", "2", "1.00 ms")
    assert browser.text(".panel > p") == "src/program.c:30"
    assert browser.evaluate(
        "[...document.querySelectorAll('.bars [aria-label]')].map((bar) => bar.ariaLabel)"
    ) == ["492 µs to 524 µs: 1 call (50.0%)", "983 µs to 1.05 ms: 1 call (50.0%)"]
    assert entries(browser, "Callers") == [
        ("render", "1 call", "1.00 ms"),
        ("parse", "1 call", "500 µs"),
    ]
    browser.click("section[aria-label=Callers] button:has-text('parse')")
    assert entries(browser, "Callees") == [("lex", "1 call", "500 µs")]
    slowest = [(thread, time) for thread, _, time in entries(browser, "Slowest calls")]
    assert slowest == [
        ("worker (102)", "3.00 ms"),
        ("main (101)", "2.00 ms"),
        ("worker (102)", "1.00 ms"),
    ]
    browser.search("EN", "Filter functions")
    assert table(browser) == ["render"]

    browser.click("section[aria-label='Slowest calls'] button >> nth=0")
    assert in_view(browser) == "3.60 ms from 4.70 ms"
    assert browser.facts(DETAILS)["Thread"] == "worker (102)"


def test_stalls_and_fibers(project, browser):
    stalled = call(0, 0, 4 * MS, f"stall {2 * MS} {MS}", call(1, 3 * MS, 3.5 * MS))
    fiber = [f"resume {5 * MS} 2", f"suspend {6 * MS} 0", f"enter {9 * MS} 1", f"exit {10 * MS} 2"]
    write(project, ["main", "leaf", "fiber"], ["thread 1 t", stalled, *fiber], waits=1)
    view(project, browser)
    name, facts = hover(browser, 0.15, STATE)
    assert (name, facts["Duration"]) == ("Stalled", "1.00 ms")
    _, facts = hover(browser, 0.05, EVENTS)
    times = [facts[key] for key in ("Duration", "Outside callees", "Stalls, left out")]
    assert times == ["3.00 ms", "2.50 ms", "1.00 ms"]
    for share, remark in [(0.55, "began before this stretch · goes on"), (0.95, "still running")]:
        hover(browser, share, EVENTS)
        assert remark in browser.text(".tooltip .muted")


def test_recursion_counts_once(project, browser):
    inner = call(1, 2 * MS, 5 * MS, call(1, 3 * MS, 4 * MS))
    write(project, ["main", "fib"], ["thread 1 t", call(0, 0, 8 * MS, call(1, MS, 7 * MS, inner))])
    view(project, browser)
    browser.button("Functions")
    assert entries(browser, "Callers") == [
        ("main", "1 call", "6.00 ms"),
        ("fib", "2 calls", "3.00 ms"),
    ]
    assert entries(browser, "Callees") == [("fib", "2 calls", "3.00 ms")]


def test_losses_are_in_plain_sight(project, browser):
    story(project, "lost 1234", f"mute 2 {7 * MS}", "cost 1000 0", "note The disk was full.")
    view(project, browser)
    facts = browser.facts("header")
    assert (facts["Lost events"], facts["Overhead subtracted"]) == ("1,234", "7.00 µs")
    assert "1,234 events were lost" in browser.text(".notice.incomplete")
    browser.click(".notice")
    notices = " ".join(browser.texts(".summary li"))
    for words in ["1,234 events were lost", "lex at 7.00 ms", "--raw", "The disk was full."]:
        assert words in notices
    browser.button("Functions")
    assert browser.texts(".rows .row:has(.badge:text-is('muted')) .name") == ["lex"]
    browser.button("Flame graph")
    hover(browser, 0.03, flame_row(3))
    assert browser.text(".tooltip .badge") == "muted"

    view(project, browser, "--raw", "--thread", "wor*")
    facts = browser.facts("header")
    assert (facts["Calls"], facts["Overhead subtracted"]) == ("2", "none")
    browser.press("h")
    assert browser.texts(".notes li")[0].endswith("--thread 'wor*'")


def test_themes(project, browser):
    story(project)
    view(project, browser, theme="dark")
    dark = colour(browser, 0.95, CALLS)
    browser.button("Theme")
    light = colour(browser, 0.95, CALLS)
    assert 0 < sum(dark[:3]) < sum(light[:3])
    assert browser.evaluate("getComputedStyle(document.body).backgroundColor").count("255") == 3


def test_names_stay_text(project, browser):
    names = {
        name: name
        for name in ["</script><script>alert(1)</script>", "<img src=x>", "a;b", '"', "=1+1"]
    }
    names |= {"<!--": "<!--", "@data@": "@data@", "__proto__": "__proto__", "λ::größe": "λ::größe"}
    names |= {"bad\udcff\udcfe": r"bad\xff\xfe", "\x1b[2J\u202e": r"\x1b[2J\u202e"}
    hostile, *_ = names
    calls = [call(i, i * MS, (i + 1) * MS - i) for i in range(len(names))]
    lines = [f"thread 1 {hostile}", f"mark 0 0 {hostile}", *calls, f"note {hostile}", "mute 1 5"]
    write(project, names, lines, name="<b>'.data", end=20 * MS)
    view(project, browser, "<b>'.data")
    assert hover(browser, 0.05, CALLS - LANE)[0] == hostile
    browser.press("e")
    assert selected(browser) == hostile
    browser.press("h")
    assert hostile in browser.texts(".summary li")
    browser.press("2")
    assert hover(browser, 0.05, flame_row(1))[0] == hostile
    browser.press("3")
    assert table(browser) == list(names.values())
    assert browser.evaluate("document.querySelectorAll('body :is(img, b, script)').length") == 0
    assert b"alert(1)" not in (project.folder / "fluoro.html").read_bytes()


def test_policy_forbids_the_network_and_other_scripts(project, browser):
    story(project)
    view(project, browser)
    policy = browser.evaluate("document.querySelector('meta[http-equiv]').content")
    assert policy.startswith("default-src 'none';")
    assert "unsafe" not in policy
    assert not browser.evaluate(
        """(() => { const script = document.createElement('script');
            script.text = 'window.ran = true'; document.body.append(script);
            return window.ran; })()"""
    )
    (refusal,) = browser.problems()
    assert "Content Security Policy" in refusal


@pytest.mark.parametrize("mode", ["profile", "count"])
def test_modes_without_a_timeline(project, browser, mode):
    lines = ["thread 1 t", f"root 0 30 {MS}", f"root 1 10 {3 * MS}"]
    write(project, ["often", "long"], lines, mode=mode)
    view(project, browser, at="flame")
    widest = ("long", "3.00 ms (75.0%)") if mode == "profile" else ("often", "30 calls (75.0%)")
    name, facts = hover(browser, 0.5, flame_row(1))
    assert (name, facts["Running" if mode == "profile" else "Calls"]) == widest
    browser.button("Timeline")
    assert browser.texts(".placeholder code") == ["--mode trace", "--mode flight"]
    browser.button("Functions")
    assert table(browser)[0] == widest[0]
    assert ("Self" in browser.texts(".head button")) == (mode == "profile")


@pytest.mark.parametrize("mode", ["profile", "trace"])
def test_empty_recording(project, browser, mode):
    write(project, [], [], mode=mode, end=0)
    assert "no call was recorded" in project.fluoro("view").stderr
    view(project, browser, "--diff", "fluoro.data")
    for key in "1234":
        browser.press(key)
        assert browser.text(".placeholder h2") == "No calls"


def test_level_of_detail(project, browser):
    """Of 20,000 short calls with a callee each, one is a little slower, yet not long."""
    ticks = [
        call(1, t, t + (420 if t == 7777 * US else 200), call(2, t + 50, t + 100))
        for t in range(0, 20 * MS, US)
    ]
    frames = [call(3, i * MS, (i + 1) * MS, *ticks[i * 1000 :][:1000]) for i in range(20)]
    waits = [f"wait {t + 500} {t + 600} 0" for t in range(0, 20 * MS, 4 * US)]
    marks = [f"mark {20 * MS} {i} done" for i in range(3000)]
    lines = ["thread 1 t", call(0, 0, 20 * MS, *frames, *marks), *waits]
    write(project, ["main", "tick", "leaf", "frame"], lines, waits=1, end=20 * MS, name="a b.data")
    view(project, browser, "a b.data", "--max-calls", "21")

    note = browser.texts(".merge-note > span")[0]
    merged = int(re.search(r"([\d,]+) of 40,021 calls", note)[1].replace(",", ""))
    assert 39900 < merged < 40000
    assert "5,000 short waits; 2,999 events" in note
    assert hover(browser, 0.925, CALLS)[1]["Blocked"] == "500 µs"
    assert hover(browser, 0.925, CALLS + LANE)[1]["Outside callees"] == "800 µs"
    name, facts = hover(browser, 0.925, CALLS + 2 * LANE)
    count = int(name.removesuffix(" calls merged").replace(",", ""))
    assert facts["In calls"] == f"{count / 10:.0f} µs"  # two calls to each 200 ns
    browser.ask("locator", ".recipe:has-text('Up to 40,021 calls in view')", "waitFor")

    browser.button("Functions")
    browser.click(".rows .name:text-is('tick')")
    assert browser.facts(".panel")["Calls"] == "20,000"
    browser.click("section[aria-label='Slowest calls'] button >> nth=0")
    assert (selected(browser), browser.facts(DETAILS)["Duration"]) == ("tick", "420 ns")
    browser.press("ArrowDown")
    assert selected(browser) == "leaf"

    browser.press(*"ssssss")
    _, *arguments = shlex.split(browser.text(".recipe code"))
    project.fluoro(*arguments)
    browser.open(project.folder / "range.html")
    assert browser.texts(".merge-note") == []
    assert browser.facts("header")["Calls"] == "12"  # 5.7 µs hold six ticks


def test_deep_stack(project, browser):
    depth = 100000
    entries_ = [f"enter {i} {min(i, 1)}" for i in range(depth - 1)]
    exits = [f"exit {3 * depth + i} 0" for i in range(depth - 1)]
    lines = ["thread 1 t", *entries_, call(2, depth, 3 * depth), *exits]
    write(project, ["main", "descend", "bottom"], lines)
    view(project, browser)
    browser.press("End")
    height = browser.evaluate("document.querySelector('.surface canvas').height")
    assert hover(browser, 0.5, height - 17)[0] == "bottom"
    browser.press("2")
    browser.search("bottom")
    browser.press("Enter")
    assert browser.facts(DETAILS)["Running"] == "200 µs (50.0%)"
    browser.button("Bottom-up")
    assert hover(browser, 0.25, flame_row(1))[0] == "bottom"
    browser.button("Functions")
    assert entries(browser, "Callers") == [("descend", "1 call", "200 µs")]


def test_many_functions_and_threads(project, browser):
    functions, threads = 200000, 4000
    lines = []
    for i in range(functions):
        if i % (functions // threads) == 0:
            lines.append(f"thread {1000 + len(lines) // 51} pool")
        lines.append(call(i, i % 50 * MS, i % 50 * MS + i + 1))
    write(project, (f"f{i}" for i in range(functions)), lines, end=50 * MS)
    view(project, browser)
    assert browser.facts("header")["Threads"] == "4,000"
    browser.press("3")
    assert table(browser)[:2] == ["f199999", "f199998"]
    assert len(table(browser)) < 50
    browser.press("End")
    assert (table(browser)[-1], browser.facts(".panel")["Max"]) == ("f0", "1 ns")
    browser.search("f199999", "Filter functions")
    browser.press("Enter")
    browser.click("section[aria-label='Slowest calls'] button")
    assert browser.facts(DETAILS)["Thread"] == "pool (4999)"
    browser.press("2")
    browser.search("f123456")
    browser.press("Enter")
    assert hover(browser, 0.5, flame_row(1))[0] == "f123456"


def test_a_page_cut_short_says_so(project, browser):
    story(project)
    page = project.fluoro("view", "-o", "-").stdout
    browser.open(project.write("cut.html", page[: page.rindex("<script")]))
    assert "cut short" in browser.text(".placeholder p")
    assert len(browser.problems()) == 1


def test_opens_only_for_a_user_on_a_desktop(project):
    story(project)
    os.mkfifo(project.folder / "opened")
    project.write("bin/xdg-open", '#!/bin/sh\necho "$1" > opened\n').chmod(0o755)

    def run(*arguments, display=":9", terminal=True):
        """Returns once `view` has ended, and so has the opener if it ran: it inherits a pipe."""
        opened = os.open(project.folder / "opened", os.O_RDONLY | os.O_NONBLOCK)
        (ended, held), (master, slave) = os.pipe(), pty.openpty()
        stream = slave if terminal else subprocess.DEVNULL
        subprocess.run(
            [FLUORO, "view", *arguments],
            cwd=project.folder,
            env={"PATH": str(project.folder / "bin"), "DISPLAY": display},
            stdout=stream,
            stderr=stream,
            pass_fds=[held],
            check=True,
        )
        os.close(held)
        os.read(ended, 1)
        path = os.read(opened, 4096).decode().strip()
        for descriptor in (opened, ended, master, slave):
            os.close(descriptor)
        return path

    assert run("-o", "a page.html") == str(project.folder / "a page.html")
    assert run("--no-open") == ""
    assert run("-o", "/dev/null") == ""
    assert run(display="") == ""
    assert run(terminal=False) == ""


def test_failures_lose_nothing(project):
    story(project)
    recording = (project.folder / "fluoro.data").read_bytes()
    page = project.write("fluoro.html", "an earlier page")
    project.write("junk", "not a recording")
    (project.folder / "old.data").write_bytes(recording)
    for arguments, cause in [
        (["junk"], "junk"),
        (["--diff", "absent.data"], "absent.data"),
        (["--function", "parze"], "parse"),
        (["-o", "fluoro.data"], "fluoro.data"),
        (["--diff", "old.data", "-o", "old.data"], "old.data"),
        (["-o", "/dev/full"], "No space"),
    ]:
        done = project.fluoro("view", *arguments, status=None)
        assert done.returncode in (1, 2)
        assert cause in done.stderr
    assert page.read_text() == "an earlier page"
    for name in ("fluoro.data", "old.data"):
        assert (project.folder / name).read_bytes() == recording
