"""Instructions and memory operations a call, which are the same on every machine and every day."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from call_cost import build_bare_ring
from lab import FOLDER, MODES, Lab, Run, build, record, run, with_sleds

MILLIONS = 0.2
COUNTS = FOLDER / "cachegrind.out"
CACHEGRIND = (
    "valgrind",
    "--tool=cachegrind",
    "--cache-sim=yes",
    "--smc-check=all",
    f"--cachegrind-out-file={COUNTS}",
)


def count(start: Callable[..., Run], program: Path, millions: float) -> dict[str, int]:
    start(*CACHEGRIND, program, millions)
    lines = dict(line.split(":", 1) for line in COUNTS.read_text().splitlines() if ":" in line)
    return dict(zip(lines["events"].split(), map(int, lines["summary"].split()), strict=True))


def per_call(start: Callable[..., Run], program: Path) -> dict[str, float]:
    """The difference between two runs leaves out the start and the end."""
    short, long = count(start, program, MILLIONS), count(start, program, 2 * MILLIONS)
    return {event: (long[event] - short[event]) / (MILLIONS * 1e6) for event in long}


def measure(lab: Lab) -> None:
    lab.heading("Added to one call in workloads/calls.c, as Cachegrind counts")
    plain, program = per_call(run, build("calls.c", ["gcc"])), build("calls.c", with_sleds("gcc"))
    contenders = {"bare ring": per_call(run, build_bare_ring()), "dormant": per_call(run, program)}
    for mode in MODES:
        start = partial(record, "--mode", mode, "--budget", "off", "--sample-rate", "off")
        contenders[mode] = per_call(start, program)
    for name, counts in contenders.items():
        added = {event: counts[event] - plain[event] for event in counts}
        detail = f"{added['Dr']:.1f} loads, {added['Dw']:.1f} stores"
        lab.row(name, added["Ir"], "instructions", detail)
