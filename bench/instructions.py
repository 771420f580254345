"""Instructions and memory operations a call, which are the same on every machine and every day."""

import re
from collections.abc import Callable
from functools import partial
from pathlib import Path

from call_cost import build_bare_ring
from lab import FOLDER, MODES, Lab, Run, build, record, run, with_sleds
from programs import WORKLOADS, aarch64_root

MILLIONS = 0.2
COUNTS = FOLDER / "cachegrind.out"
CACHEGRIND = (
    "valgrind",
    "--tool=cachegrind",
    "--cache-sim=yes",
    "--smc-check=all",
    f"--cachegrind-out-file={COUNTS}",
)
QEMU = ("qemu-aarch64", "-cpu", "cortex-a53", "-singlestep", "-d", "exec,nochain")
EMULATED_CALLS = 400
# What only an emulator needs.
EMULATION = re.compile(r" (emulated_\w+|has_forked|arch_syscall|process_wipe_if_forked)$")


def count(start: Callable[..., Run], program: Path, millions: float) -> dict[str, int]:
    start(*CACHEGRIND, program, millions)
    lines = dict(line.split(":", 1) for line in COUNTS.read_text().splitlines() if ":" in line)
    return dict(zip(lines["events"].split(), map(int, lines["summary"].split()), strict=True))


def per_call(start: Callable[..., Run], program: Path) -> dict[str, float]:
    """The difference between two runs leaves out the start and the end."""
    short, long = count(start, program, MILLIONS), count(start, program, 2 * MILLIONS)
    return {event: (long[event] - short[event]) / (MILLIONS * 1e6) for event in long}


def emulated_count(program: Path, mode: str, calls: int) -> int:
    """qemu logs each instruction with its function. This counts from one `step` to the last."""
    log = FOLDER / "qemu.log"
    options = {"FLUORO_OPTIONS": f"mode={mode},output={FOLDER / 'emulated.data'}"} if mode else {}
    run(*QEMU, "-L", aarch64_root(FOLDER), "-D", log, program, calls / 1e6, env=options)
    seen = total = 0
    with log.open() as lines:
        for line in lines:
            in_step = line.endswith(" step\n")
            seen += (seen > 0 or in_step) and not EMULATION.search(line)
            total = seen if in_step else total
    log.unlink()
    return total


def measure_aarch64(lab: Lab) -> None:
    lab.heading("Added to one call on AArch64 against dormant sleds, as qemu counts")
    compiler = [*with_sleds("clang-22"), "--target=aarch64-linux-gnu"]
    program = FOLDER / "calls-aarch64"
    run(*compiler, "-O2", "-pthread", WORKLOADS / "calls.c", "-o", program)

    def each(mode: str) -> float:
        counts = [emulated_count(program, mode, turn * EMULATED_CALLS) for turn in (1, 2)]
        return (counts[1] - counts[0]) / EMULATED_CALLS

    dormant = each("")
    for mode in ("count", "profile", "trace"):
        lab.row(mode, each(mode) - dormant, "instructions")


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
    measure_aarch64(lab)
