"""What --patch reaches and costs in programs that were never rebuilt, and the same for --waits."""

import json
import os
import shutil
import statistics
import subprocess
import time
from functools import partial
from pathlib import Path

from call_cost import MILLIONS, lossless, printed
from lab import DATA, FLUORO, FOLDER, MODES, Lab, ask, build, record, run

LIBRARIES = Path("/usr/lib/x86_64-linux-gnu")
FILES = (
    Path("/usr/bin/python3"),
    Path("/usr/bin/git"),
    Path("/usr/bin/sqlite3"),
    LIBRARIES / "libsqlite3.so.0",
    Path("/usr/bin/redis-server"),
    LIBRARIES / "libstdc++.so.6",
    LIBRARIES / "libc.so.6",
)


def measure_reach(lab: Lab) -> None:
    lab.heading("Functions that --patch can trace")
    for file in FILES:
        functions = json.loads(run(FLUORO, "list", "--format", "json", file).output)["functions"]
        share = 100 * sum(function["traceable"] for function in functions) / len(functions)
        lab.row(file.name, share, "%", f"of {len(functions):,}", at_least=95)


def under_uftrace(program: Path) -> float:
    cost = run("uftrace", "record", "-P", ".", "--no-libcall", "--no-event", program, 2).output
    shutil.rmtree(FOLDER / "uftrace.data")
    return float(cost)


def measure_call(lab: Lab) -> None:
    lab.heading("One patched call in workloads/calls.c")
    floor, program = (
        printed(partial(run, build("floor.c", ["gcc"]), MILLIONS)),
        build("calls.c", ["gcc"]),
    )
    for mode in MODES:
        trial = partial(
            lossless, "--mode", mode, "--patch", f"lib:{program.name}", program, MILLIONS
        )
        lab.row(mode, lab.ratio(trial, floor, 1), "x floor", at_most=1.6)
    lab.row("uftrace -P", lab.ratio(partial(under_uftrace, program), floor, 1), "x floor")


def measure_start(lab: Lab) -> None:
    """Up to Python's first statement, which prints the time."""
    cache = FOLDER / "cache"
    first = "import time; print(time.monotonic())"

    def start(*prefix: str | Path, cold: bool = False) -> float:
        if cold:
            shutil.rmtree(cache, ignore_errors=True)
        began = time.monotonic()
        done = run(*prefix, "/usr/bin/python3", "-c", first, env={"XDG_CACHE_HOME": str(cache)})
        return (float(done.output) - began) * 1000

    lab.heading("Python's start under --patch '*'")
    patched = partial(start, FLUORO, "record", "--quiet", "-o", DATA, "--patch", "*")
    for name, cold, target in (("cold cache", True, 500), ("warm cache", False, 50)):
        pairs = lab.pairs(partial(patched, cold=cold), start, 2)
        lab.row(name, statistics.median(a - b for a, b in pairs), "ms later", at_most=target)


def measure_pause(lab: Lab) -> None:
    lab.heading("Attaching with --patch '*'")
    with subprocess.Popen(
        [build("locks.c", ["gcc"]), "0", "0"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        bufsize=0,
        env={**os.environ, "LD_PRELOAD": str(FLUORO.parent / "lib/libfluoro.so")},
    ) as program:

        def longest() -> float:
            assert program.stdin is not None
            assert program.stdout is not None
            program.stdin.write(b"\n")
            return float(program.stdout.readline())

        def trial() -> float:
            longest()
            record("-p", program.pid, "--for", "10ms", "--patch", "*")
            return longest()

        lab.row("longest pause", lab.interleave({"pause": trial})["pause"], "ms", at_most=5)


def measure(lab: Lab) -> None:
    measure_reach(lab)
    measure_call(lab)
    measure_start(lab)
    measure_pause(lab)


def measure_waits(lab: Lab) -> None:
    lab.heading("--waits, in workloads/locks.c")
    program = build("locks.c", ["gcc"])
    recorded = printed(partial(record, "--waits", program, 5))
    pairs = lab.pairs(recorded, printed(partial(record, "--mode", "trace", program, 5)), 3)
    added = statistics.median(a - b for a, b in pairs)
    lab.row("uncontended lock and unlock", added, "ns more", at_most=5)

    record("--waits", "--capture", "take@return", program, 0, 4)
    calls = [call for call in ask("slowest", "take", "-n", "2000")["calls"] if call["waits"]]
    named = [w["waker_tid"] not in (None, c["tid"]) for c in calls for w in c["waits"]]
    # A thread may slip in and out between the wake-up and the waiter's turn, so this is a floor.
    last = [c["values"]["return"] in [w["waker_tid"] for w in c["waits"]] for c in calls]
    detail = f"{100 * statistics.mean(last):.1f}% name the last one "
    lab.row("contended waits with a holder", 100 * statistics.mean(named), "%", detail, at_least=95)
