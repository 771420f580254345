"""Starting up, reading and exporting."""

import os
import statistics
from functools import partial
from pathlib import Path

from lab import (
    DATA,
    FLUORO,
    FOLDER,
    MODES,
    Lab,
    ask,
    build,
    build_program,
    record,
    run,
    under_xray,
    with_sleds,
    xray_starter,
)
from programs import DUKTAPE

THREADS = 10000
FUNCTIONS = 200000
STACKS = 1 << 21
MB = 1e6


def many_functions() -> Path:
    """Written as GCC would write it, since compiling so many takes minutes."""

    def function(name: str, body: str = "") -> str:
        return (
            f"\t.globl {name}\n\t.type {name}, @function\n{name}:\n1:\tcall __fentry__\n{body}"
            f"\txorl %eax, %eax\n\tcall __return__\n\tret\n\t.size {name}, .-{name}\n"
        )

    names = [f"f{number}" for number in range(1, FUNCTIONS)]
    calls = "".join(f"\tcall {name}\n" for name in names)
    main = function("main", f"\tpushq %rax\n{calls}\tpopq %rax\n")
    ending = '\t.section .note.GNU-stack,"",@progbits\n'
    (FOLDER / "many.s").write_text("".join([*map(function, names), main, ending]))
    run(*with_sleds("gcc"), "many.s", "-o", "many")
    return FOLDER / "many"


def measure_start(lab: Lab) -> None:
    lab.heading("Starting")
    program, many = build("odd-jobs.c", with_sleds("gcc")), many_functions()
    empty = lab.interleave(
        {mode: partial(lambda m: record("--mode", m, program).seconds, mode) for mode in MODES}
    )
    for mode, seconds in empty.items():
        lab.row(f"an empty program in {mode}", seconds * 1e3, "ms", at_most=20)
    # On one processor, since waking another takes longer and varies more than what is measured.
    pinned = ["taskset", "-c", str(min(os.sched_getaffinity(0)))]
    threads = [*pinned, str(program), "threads", str(THREADS)]
    # The kernel gives each thread its own perf events, and samples need a timer at each switch.
    spared = ("--sample-rate off", "--sample-rate off --no-switches")
    for mode in (*MODES, *(f"{mode} {less}" for less in spared for mode in ("trace", "flight"))):
        pairs = lab.pairs(
            partial(lambda m: float(record("--mode", *m.split(), *threads).output), mode),
            lambda: float(run(*threads).output),
            times=2,
        )
        added = statistics.median(traced - plain for traced, plain in pairs) / 1e3
        untraced = f"{statistics.median(plain for _, plain in pairs) / 1e3:.1f} us untraced"
        lab.row(f"a thread in {mode}", added, "us more", untraced, at_most=10)
    large = lab.interleave(
        {
            "start": lambda: record("--only", "main", many).seconds,
            "all": lambda: record(many).seconds,
            "report": lambda: run(FLUORO, "report", DATA).seconds,
        }
    )
    if ask("info")["calls"] != FUNCTIONS:
        raise SystemExit("bench: the large program was not traced whole")
    lab.row("200,000 functions, one traced", large["start"], "s", "the whole run", at_most=0.5)
    lab.row("200,000 functions, all traced", large["all"], "s", "the whole run")
    lab.row("200,000 functions, report", large["report"], "s", at_most=1)


def peak_mb(*command: str | Path) -> float:
    run("/usr/bin/time", "-f", "%M", "-o", "peak", *command)
    return int((FOLDER / "peak").read_text()) * 1024 / MB


def trace_duktape(program: Path, events: float) -> int:
    record("--mode", "trace", program, *DUKTAPE.arguments(2))
    record(
        "--mode", "trace", program, *DUKTAPE.arguments(round(2 * events / ask("info")["events"]))
    )
    return int(ask("info")["events"])


def measure_reading(lab: Lab) -> None:
    lab.heading("Reading")
    calls = build("calls.c", with_sleds("clang-22"), xray_starter())
    under_xray("xray-basic", calls, 5, keep=True)
    (log,) = FOLDER.glob("xray-log.*")
    duktape = build_program(DUKTAPE, with_sleds("gcc"))
    events = trace_duktape(duktape, 200e6)
    seconds = lab.interleave(
        {
            "stock": lambda: run("llvm-xray-22", "account", log).seconds,
            "ours": lambda: run(FLUORO, "xray", "account", log).seconds,
            "report": lambda: run(FLUORO, "report", DATA).seconds,
        }
    )
    stock_rate, rate = log.stat().st_size / 32 / seconds["stock"], events / seconds["report"]
    log.unlink()
    lab.row("llvm-xray account", stock_rate / 1e6, "M events/s")
    lab.row("fluoro xray account", seconds["stock"] / seconds["ours"], "x faster", at_least=15)
    lab.row(
        "fluoro report", rate / stock_rate, "x faster", f"{rate / 1e6:.0f} M events/s", at_least=40
    )
    lab.row("report, 200 million events", peak_mb(FLUORO, "report", DATA), "MB", at_most=64)
    trace_duktape(duktape, 20e6)
    lab.row("report, 20 million events", peak_mb(FLUORO, "report", DATA), "MB", at_most=64)

    stacks = build("stacks.c", with_sleds("gcc"))
    for mode in ("profile", "trace"):
        record("--mode", mode, "--budget", "off", "--memory", "1G", stacks)
        if ask("info")["stacks"] < STACKS:
            raise SystemExit("bench: the program with many stacks was not traced whole")
        lab.row(f"2.1 million stacks, {mode}", peak_mb(FLUORO, "report", DATA), "MB", at_most=300)

    lab.heading("Showing 40 million calls of Duktape")
    count, output = trace_duktape(duktape, 80e6) / 2, FOLDER / "output"
    lab.row("view", run(FLUORO, "view", "--no-open", DATA, "-o", output).seconds, "s", at_most=10)
    lab.row("the page", output.stat().st_size / MB, "MB", at_most=30)
    seconds_taken = run(FLUORO, "export", "--format", "perfetto", DATA, "-o", output).seconds
    lab.row(
        "perfetto",
        output.stat().st_size / count,
        "bytes a call",
        f"{seconds_taken:.1f} s",
        at_most=24,
    )
    output.unlink()
