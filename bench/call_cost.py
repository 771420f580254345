"""What one traced call costs, beside the floor, a bare ring, XRay and uftrace."""

import shutil
import statistics
from functools import partial
from pathlib import Path

from lab import (
    COMPILERS,
    FOLDER,
    MODES,
    STOCK_XRAY,
    XRAY_MODES,
    Lab,
    Run,
    Trial,
    ask,
    build,
    record,
    run,
    under_xray,
    with_sleds,
    xray_starter,
)
from programs import WORKLOADS

MILLIONS = 20
TARGETS = {"flight": 1.15, "profile": 1.2, "trace": 1.2, "count": 0.35}
SPEED_UPS = {"xray-basic": 10.0, "xray-fdr": 2.5, "xray-profiling": 2.5}


def printed(start: "partial[Run]") -> Trial:
    return lambda: float(start().output)


def lossless(*arguments: object) -> float:
    cost = float(record("--budget", "off", *map(str, arguments)).output)
    if ask("info")["lost_events"]:
        raise SystemExit("bench: the recording lost events")
    return cost


def under_uftrace(program: object, millions: float) -> float:
    cost = float(
        run("uftrace", "record", "--no-libcall", "--no-event", str(program), millions).output
    )
    shutil.rmtree(FOLDER / "uftrace.data")
    return cost


def build_bare_ring() -> Path:
    """Linked without -pg, which would start gprof's timer."""
    hooks = ["-pg", "-mfentry", "-minstrument-return=call"]
    run("gcc", "-O2", *hooks, "-c", WORKLOADS / "calls.c", "-o", "calls-with-hooks.o")
    return build("bare-ring.S", ["gcc"], "calls-with-hooks.o")


def measure(lab: Lab) -> None:
    floor, starter = build("floor.c", ["gcc"]), xray_starter()
    stock = build("calls.c", STOCK_XRAY, starter)
    trials: dict[str, Trial] = {
        "floor": printed(partial(run, floor, MILLIONS)),
        "floor, two threads": printed(partial(run, floor, MILLIONS, 2)),
        "bare ring": printed(partial(run, build_bare_ring(), MILLIONS)),
        "uftrace": partial(under_uftrace, build("calls.c", ["gcc", "-pg"]), 2),
    }
    for compiler in COMPILERS:
        program = build("calls.c", with_sleds(compiler), starter)
        trials[f"{compiler} plain"] = printed(partial(run, build("calls.c", [compiler]), MILLIONS))
        trials[f"{compiler} dormant"] = printed(partial(run, program, MILLIONS))
        for mode in MODES:
            trials[f"{compiler} {mode}"] = partial(lossless, "--mode", mode, program, MILLIONS)
        trials[f"{compiler} two threads"] = partial(lossless, program, MILLIONS, 2)
    deep = build("deep.c", with_sleds("gcc"))
    for mode in ("profile", "trace"):
        trials[f"deep {mode}"] = partial(lossless, "--mode", mode, deep, MILLIONS)
    for mode in (*XRAY_MODES, "handler"):
        trials[f"stock {mode}"] = printed(partial(under_xray, mode, stock, 2))
        trials[f"our {mode}"] = printed(partial(under_xray, mode, program, 2))
    results = lab.take_turns(trials, lab.rounds)
    ns = {name: statistics.median(values) for name, values in results.items()}

    def against_floor(name: str, key: str, target: float | None = None) -> None:
        # The best round is the one in which nothing else shared the core.
        detail = f"{ns[key]:.1f} ns, at best {min(results[key]) / min(results['floor']):.2f} x"
        if target:
            detail += f", {ns[key] / ns['bare ring']:.2f} x ring "
        lab.row(name, ns[key] / ns["floor"], "x floor", detail, at_most=target)

    lab.heading("One call in workloads/calls.c: the floor and the peers")
    for name in (
        "floor",
        "floor, two threads",
        "bare ring",
        *(f"stock {mode}" for mode in XRAY_MODES),
        "uftrace",
    ):
        against_floor(name, name)
    for compiler in COMPILERS:
        lab.heading(f"One call under {compiler}")
        for name in ("plain", "dormant", *MODES):
            against_floor(name, f"{compiler} {name}", TARGETS.get(name))
        two = ns[f"{compiler} two threads"]
        ratio = two / ns[f"{compiler} profile"]
        lab.row("profile, two threads", ratio, "x one thread", f"{two:.1f} ns", at_most=1.25)
    lab.heading("One call in workloads/deep.c, 10,000 calls deep")
    for mode in ("profile", "trace"):
        against_floor(mode, f"deep {mode}")
    lab.heading("The XRay API, with threshold 0")
    for mode in XRAY_MODES:
        ours = ns[f"our {mode}"]
        lab.row(
            mode, ns[f"stock {mode}"] / ours, "x faster", f"{ours:.1f} ns", at_least=SPEED_UPS[mode]
        )
    stock_cost = f"stock {ns['stock handler']:.1f} ns"
    lab.row("the program's own handler", ns["our handler"], "ns", stock_cost, at_most=25)

    lab.bars = {
        "Two clock reads": ns["floor"],
        "A bare ring": ns["bare ring"],
        "uftrace": ns["uftrace"],
    }
    lab.bars |= {f"Fluoro {mode}": ns[f"gcc {mode}"] for mode in MODES}
    lab.bars |= {f"XRay {mode.removeprefix('xray-')}": ns[f"stock {mode}"] for mode in XRAY_MODES}
