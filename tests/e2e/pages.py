"""What the tests of the page share: scripted recordings, and ways to read what it shows."""

import json

from browser import VIEW
from harness import FLUORO

MODES = {"profile": 0, "count": 1, "trace": 2, "flight": 3}
US, MS = 1000, 1000000
DETAILS = f"{VIEW} .details"

# Heights on the timeline's canvas: the first thread's lanes, when it has all kinds.
HEADING, STATE, EVENTS, CALLS, LANE = 36, 59, 77, 95, 18


def write(project, functions, lines, *, mode="trace", waits=0, end=10 * MS, name="fluoro.data"):
    script = [
        f"begin {MODES[mode]} {waits} ./program --fast",
        *(f"function {10 * (i + 1)} {function}" for i, function in enumerate(functions)),
        *lines,
        f"end {end}\n",
    ]
    project.run(FLUORO.parent / "write-recording", name, input="\n".join(script))


def call(function, start, end, *inside):
    return "\n".join([f"enter {int(start)} {function}", *inside, f"exit {int(end)} 0"])


def story(project, *more):
    main, parse, lex, render = range(4)
    lines = [
        "thread 101 main",
        call(
            main,
            0,
            10 * MS,
            call(parse, MS, 3 * MS, f"argument {MS} {2**63 + 5}", call(lex, 1.5 * MS, 2 * MS)),
            f"mark {3500 * US} 7 checkpoint",
            call(render, 4 * MS, 9 * MS, call(lex, 5 * MS, 6 * MS)),
        ),
        f"wait {200 * US} {600 * US} 1",
        f"wait {6500 * US} {8500 * US} 0",
        f"trigger {render} {4 * MS} {9 * MS}",
        "thread 102 worker",
        call(parse, 0, MS),
        f"gap {5 * MS} 0",
        call(parse, 5 * MS, 8 * MS),
    ]
    write(project, ["main", "parse", "lex", "render"], [*lines, *more], waits=1)


def view(project, browser, *arguments, at="timeline", **options):
    project.fluoro("view", *arguments)
    browser.open(project.folder / "fluoro.html", at=at, **options)


def hover(browser, share, y):
    browser.act("mouse", "move", *browser.point(share, y))
    return subject(browser, ".tooltip"), browser.facts(".tooltip")


def flame_row(depth):
    return 16 + 20 * depth


def selected(browser):
    return subject(browser, DETAILS)


def subject(browser, within):
    names = browser.texts(f"{within} strong .name")
    return names[0] if names else browser.text(f"{within} strong")


def in_view(browser):
    return browser.text(".range").replace("\u202f", "")


def colour(browser, share, y):
    return browser.evaluate(
        f"""(() => {{ const canvas = document.querySelector('{VIEW} .surface canvas');
            const copy = new OffscreenCanvas(1, 1).getContext('2d');
            copy.drawImage(canvas, -Math.round({share} * canvas.width), -{y});
            return [...copy.getImageData(0, 0, 1, 1).data]; }})()"""
    )


def table(browser):
    return browser.texts(".rows .name")


def entries(browser, section):
    """A list's rows, each as its name and its figures."""
    return rows_of(browser, f"{VIEW} section[aria-label='{section}'] .list > :has(.label)")


def rows_of(browser, selector):
    cells = "(cell) => (cell.querySelector('.name, .cause, .number > span') ?? cell).textContent"
    found = browser.evaluate(
        f"""[...document.querySelectorAll({json.dumps(selector)})]
            .map((row) => [...row.children].map({cells}))"""
    )
    return list(map(tuple, found))
