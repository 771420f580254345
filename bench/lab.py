"""Builds, runs and times programs, and prints each figure beside its target."""

import json
import os
import statistics
import subprocess
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from programs import ROOT, WORKLOADS, Command, Program

FLUORO = ROOT / "build" / "fluoro"
FOLDER = ROOT / "build" / "bench"
DATA = FOLDER / "fluoro.data"
COMPILERS = ("gcc", "clang-22")
MODES = ("profile", "count", "trace", "flight")
XRAY_MODES = ("xray-basic", "xray-fdr", "xray-profiling")
STOCK_XRAY = (
    "clang-22",
    "-fxray-instrument",
    "-fxray-instruction-threshold=1",
    f"-fxray-modes={','.join(XRAY_MODES)}",
    "-Qunused-arguments",
)

Trial = Callable[[], float]


@dataclass(frozen=True)
class Run:
    output: str
    seconds: float


def run(*command: str | Path | float, env: Mapping[str, str] | None = None) -> Run:
    words = [str(word) for word in command]
    began = time.perf_counter()
    done = subprocess.run(
        words,
        cwd=FOLDER,
        env={**os.environ, **(env or {})},
        capture_output=True,
        text=True,
        check=False,
    )
    seconds = time.perf_counter() - began
    if done.returncode:
        raise SystemExit(f"bench: {' '.join(words)} exited {done.returncode}:\n{done.stderr}")
    return Run(done.stdout, seconds)


def record(*arguments: str | Path | float) -> Run:
    DATA.unlink(missing_ok=True)
    return run(FLUORO, "record", "--quiet", "-o", DATA, *arguments)


def under_xray(mode: str, *command: str | Path | float, keep: bool = False) -> Run:
    """Runs a program that was linked with xray_starter()."""
    result = run(*command, env={"XRAY_BENCH_MODE": mode})
    for log in [] if keep else FOLDER.glob("xray-log.*"):
        log.unlink()
    return result


def ask(command: str, *arguments: str | Path) -> dict[str, Any]:
    output = run(FLUORO, command, "--format", "json", *arguments, DATA).output
    answer: dict[str, Any] = json.loads(output)
    return answer


def with_sleds(compiler: str) -> Command:
    return [FLUORO, "cc", compiler]


def name_for(stem: str, compiler: Command) -> Path:
    words = [Path(word).name for word in compiler][:3]
    return FOLDER / "-".join([stem, *(word.strip("-").split("=")[0] for word in words)])


def build(source: str | Path, compiler: Command, *link: str | Path) -> Path:
    output = name_for(Path(source).stem, compiler)
    run(*compiler, "-O2", "-g", "-pthread", WORKLOADS / source, *link, "-o", output)
    return output


def build_program(program: Program, compiler: Command, *link: str | Path) -> Path:
    return program.build(compiler, name_for(program.name, compiler), link=link)


def xray_starter() -> Path:
    output = FOLDER / "xray-modes.o"
    run("gcc", "-O2", "-c", WORKLOADS / "xray-modes.c", "-o", output)
    return output


@dataclass
class Lab:
    rounds: int
    met: int = 0
    missed: list[str] = field(default_factory=list)
    title: str = ""
    # Nanoseconds a call, for the chart.
    bars: dict[str, float] = field(default_factory=dict)

    def interleave(self, trials: Mapping[str, Trial]) -> dict[str, float]:
        """The median of each trial. They take turns, so that noise falls on all alike."""
        results = self.take_turns(trials, self.rounds)
        return {name: statistics.median(values) for name, values in results.items()}

    def pairs(self, first: Trial, second: Trial, times: int) -> list[tuple[float, float]]:
        """Back-to-back results, `times` for each round, for differences smaller than the noise."""
        results = self.take_turns({"first": first, "second": second}, times * self.rounds)
        return list(zip(results["first"], results["second"], strict=True))

    def ratio(self, trial: Trial, base: Trial, times: int) -> float:
        return statistics.median(a / b for a, b in self.pairs(trial, base, times))

    @staticmethod
    def take_turns(trials: Mapping[str, Trial], rounds: int) -> dict[str, list[float]]:
        results: dict[str, list[float]] = {name: [] for name in trials}
        for _ in range(rounds):
            for name, trial in trials.items():
                results[name].append(trial())
        return results

    def heading(self, title: str) -> None:
        self.title = title
        print(f"\n{title}", flush=True)

    def row(
        self,
        name: str,
        value: float,
        unit: str,
        detail: str = "",
        at_most: float | None = None,
        at_least: float | None = None,
    ) -> None:
        verdict = ""
        if at_most is not None or at_least is not None:
            good = value <= at_most if at_most is not None else value >= (at_least or 0)
            bound = f"<= {at_most:g}" if at_most is not None else f">= {at_least:g}"
            verdict = f"target {bound}: {'met' if good else 'MISSED'}"
            self.met += good
            self.missed += [] if good else [f"{self.title}: {name}"]
        print(f"  {name:<34}{value:>9.2f} {unit:<16}{detail:<28}{verdict}".rstrip(), flush=True)
