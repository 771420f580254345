"""How long the program pauses when its recorder fails, and what large servers cost."""

import os
import statistics
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import torture
from lab import DATA, FLUORO, FOLDER, MODES, Lab, ask, build, record, run, with_sleds
from programs import ROOT

THREADS, FLIGHT_WORKERS, SLEEPING_WORKERS = 10_000, 100, 1_000
CALLS_TO_FILL_A_RING = 5_000_000
IDLE_SECONDS = 5.0
MB = 1 << 20


def measure_pause(lab: Lab) -> None:
    lab.heading("The longest request, with the recorder killed, stopped or starved")
    torture.build(FLUORO, FOLDER)
    with torture.started(FOLDER, FOLDER / "busy", FOLDER / "library.so") as program:
        for _ in range(5 * lab.rounds):
            torture.serve_a_round(program)
        lab.row("with no recorder", int(program.communicate()[0].split()[1]) / 1e6, "ms")
    for phase in torture.PHASES:
        pauses = [
            torture.torture(FLUORO, FOLDER, FOLDER, phase, fault, seed) / 1e6
            for fault in torture.FAULTS
            for seed in range(lab.rounds)
        ]
        detail = f"median of {len(pauses)} runs {statistics.median(pauses):.2f}"
        lab.row(phase, max(pauses), "ms", detail, at_most=5)


@contextmanager
def with_workers(crowd: Path, count: int, calls: int, *options: str) -> Iterator[int]:
    """Gives the recorder's id once every worker sleeps."""
    steps = ["workers", count, calls, "say", "up", "read"]
    with torture.started(FOLDER, FLUORO, "record", "-o", DATA, *options, crowd, *steps) as recorder:
        assert recorder.stdout
        if recorder.stdout.readline() != "up\n":
            raise SystemExit(f"bench: the workers did not start:\n{recorder.communicate()[1]}")
        yield recorder.pid
        recorder.communicate("\n")


def cpu_seconds(pid: int) -> float:
    threads = Path(f"/proc/{pid}/task").glob("*/schedstat")
    return sum(int(thread.read_text().split()[0]) for thread in threads) / 1e9


def memory_mb(recorder: int) -> float:
    """The arena's pages, and the recorder's own."""
    links = Path(f"/proc/{recorder}/fd").iterdir()
    (arena,) = [link for link in links if "fluoro-arena" in os.readlink(link)]
    own_kb = int(Path(f"/proc/{recorder}/status").read_text().split("RssAnon:")[1].split()[0])
    return (arena.stat().st_blocks * 512 + own_kb * 1024) / MB


def seconds_for_threads(crowd: Path, mode: str, threads: int) -> float:
    return record("--mode", mode, "--budget", "off", crowd, "threads", threads, 600).seconds


def measure_scale(lab: Lab) -> None:
    crowd = build(ROOT / "tests/programs/record/crowd.c", with_sleds("gcc"))
    lab.heading(f"{THREADS:,} live threads")
    asleep = run(crowd, "threads", 1, 1).seconds
    for mode in MODES:
        counts = {"half": THREADS // 2, "all": THREADS}
        took = lab.interleave(
            {name: partial(seconds_for_threads, crowd, mode, n) for name, n in counts.items()}
        )
        lab.row(f"{mode}: lost", ask("info")["lost_events"], "events", at_most=0)
        growth = (took["all"] - asleep) / (took["half"] - asleep)
        lab.row(f"{mode}: time", growth, "x half as many", f"{took['all']:.2f} s", at_most=2.5)

    lab.heading("Prefork workers")
    options = ["--mode", "flight", "--budget", "off"]
    with with_workers(crowd, FLIGHT_WORKERS, CALLS_TO_FILL_A_RING, *options) as recorder:
        lab.row(f"{FLIGHT_WORKERS} with full rings", memory_mb(recorder), "MB", at_most=512)
    for mode in MODES:
        with with_workers(crowd, SLEEPING_WORKERS, 100, "--mode", mode) as recorder:
            time.sleep(IDLE_SECONDS / 5)
            before = cpu_seconds(recorder)
            time.sleep(IDLE_SECONDS)
            share = 100 * (cpu_seconds(recorder) - before) / IDLE_SECONDS
            lab.row(f"{SLEEPING_WORKERS:,} asleep in {mode}", share, "% of a core", at_most=2)
