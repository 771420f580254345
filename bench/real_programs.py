"""What timing every call adds to Duktape, SQLite and a threaded C++ program, by the wall clock."""

import shutil
from functools import partial
from pathlib import Path

from lab import (
    COMPILERS,
    DATA,
    FOLDER,
    MODES,
    STOCK_XRAY,
    XRAY_MODES,
    Lab,
    Trial,
    ask,
    build_program,
    record,
    run,
    under_xray,
    with_sleds,
    xray_starter,
)
from programs import DUKTAPE, JSON, SQLITE, Program

ROUNDS = {DUKTAPE.name: 50, SQLITE.name: 50, JSON.name: 100}
# The slowest peers run a tenth of the work, and their time is scaled up.
SHORT = 10


def same_output(expected: str, *command: str | Path) -> float:
    result = record(*command)
    if result.output != expected:
        raise SystemExit(f"bench: {command} printed something else when traced")
    return result.seconds


def trials_for(program: Program, plain: Path, traced: Path) -> dict[str, Trial]:
    arguments = program.arguments(ROUNDS[program.name])
    expected = run(plain, *arguments).output
    trials: dict[str, Trial] = {"plain": lambda: run(plain, *arguments).seconds}
    for mode in MODES:
        options = ["--mode", mode, "--budget", "off"]
        trials[mode] = partial(same_output, expected, *options, traced, *arguments)
    return trials


def dormant_ratio(lab: Lab, program: Program, plain: Path, traced: Path) -> float:
    arguments = program.arguments(ROUNDS[program.name] // 5)
    return lab.ratio(
        lambda: run(traced, *arguments).seconds, lambda: run(plain, *arguments).seconds, times=10
    )


def peers_on_duktape(compiler: str) -> dict[str, Trial]:
    rounds = ROUNDS[DUKTAPE.name]
    stock = build_program(DUKTAPE, STOCK_XRAY, xray_starter())
    with_pg = build_program(DUKTAPE, [compiler, "-pg"])

    def xray(mode: str) -> float:
        part = SHORT if mode == "xray-basic" else 1
        return part * under_xray(mode, stock, *DUKTAPE.arguments(rounds // part)).seconds

    def uftrace() -> float:
        # It has to see library calls to survive longjmp.
        command = ["uftrace", "record", "--no-event", str(with_pg)]
        seconds = run(*command, *DUKTAPE.arguments(rounds // SHORT)).seconds
        shutil.rmtree(FOLDER / "uftrace.data")
        return SHORT * seconds

    return {**{f"stock {mode}": partial(xray, mode) for mode in XRAY_MODES}, "uftrace": uftrace}


def duktape_extras(lab: Lab, traced: Path, seconds: dict[str, float]) -> None:
    added = seconds["profile"] - seconds["plain"]
    share = added / (seconds["stock xray-profiling"] - seconds["plain"])
    lab.row("time added by profile", share, "x XRay's", f"{added:.2f} s", at_most=0.333)

    rounds = ROUNDS[DUKTAPE.name]
    record("--mode", "trace", traced, *DUKTAPE.arguments(rounds))
    calls = ask("info")["calls"]
    lab.row(
        "trace file", DATA.stat().st_size / calls, "bytes a call", f"{calls:,} calls", at_most=2.5
    )


def measure_program(lab: Lab, program: Program) -> None:
    for compiler in COMPILERS:
        plain = build_program(program, [compiler])
        traced = build_program(program, with_sleds(compiler))
        peers = peers_on_duktape(compiler) if program is DUKTAPE else {}
        seconds = lab.interleave({**trials_for(program, plain, traced), **peers})
        lab.heading(f"{program.name} under {compiler}")
        target = 1.04 if program in (DUKTAPE, SQLITE) else None
        lab.row("dormant", dormant_ratio(lab, program, plain, traced), "x plain", at_most=target)
        for name, value in seconds.items():
            lab.row(name, value / seconds["plain"], "x plain", f"{value:.2f} s")
        if program is DUKTAPE:
            duktape_extras(lab, traced, seconds)
