"""Whether the times are true: against the program's own clock, and against `perf record`."""

import statistics
from collections import Counter
from collections.abc import Container, Mapping
from functools import partial
from pathlib import Path

from lab import COMPILERS, FOLDER, Lab, ask, build, build_program, record, run, with_sleds
from programs import DUKTAPE, ROOT, SQLITE

Shares = dict[str, float]
SHOWN = 4


def shares_of(times: Mapping[str, float]) -> Shares:
    whole = sum(times.values())
    return {name: 100 * time / whole for name, time in times.items()}


def phase_error(plain: Path, traced: Path, mode: str, arguments: list[str]) -> float:
    lines = run(plain, *arguments).output.splitlines()
    truth = shares_of({name: float(ns) for name, ns in map(str.split, lines)})
    record("--mode", mode, traced, *arguments)
    rows = ask("report")["functions"]
    found = shares_of({row["name"]: row["total_ns"] for row in rows if row["name"] in truth})
    return max(abs(found[name] - share) for name, share in truth.items())


def one_second_error(program: Path) -> float:
    truth = float(record(program, "second").output)
    (row,) = (row for row in ask("report", "--raw")["functions"] if row["name"] == "one_second")
    return float(100 * abs(row["total_ns"] - truth) / truth)


def measure_phases(lab: Lab) -> None:
    for compiler in COMPILERS:
        lab.heading(f"True times under {compiler}")
        error = one_second_error(build("odd-jobs.c", with_sleds(compiler)))
        lab.row("a one-second call, --raw", error, "% off", at_most=1)
        compare = partial(
            phase_error, build("phases.c", [compiler]), build("phases.c", with_sleds(compiler))
        )
        errors = lab.interleave(
            {
                f"phases in {mode}{label}": partial(compare, mode, arguments)
                for mode in ("profile", "trace")
                for label, arguments in (("", ["0.5"]), (", wide work", ["0.5", "wide"]))
            }
        )
        for name, error in errors.items():
            lab.row(name, error, "points off", at_most=8)


def source_name(symbol: str) -> str:
    return symbol.split(" ")[0].split(".")[0]


def perf_stacks(program: Path, arguments: list[str]) -> list[list[str]]:
    """For each sample, the program's own functions on the stack, innermost first."""
    samples = FOLDER / "perf.data"
    event = ["-e", "cpu-clock:u", "-F", "4000", "--call-graph", "dwarf,16384"]
    run("perf", "record", "-q", *event, "-o", samples, program, *arguments)
    listing = run("perf", "script", "-i", samples, "--no-inline", "-F", "ip,sym,dso").output
    samples.unlink()
    stacks = [
        [line.split()[1] for line in stack.splitlines() if line.endswith(f"{program})")]
        for stack in listing.split("\n\n")
    ]
    return [
        [source_name(name) for name in stack if name != "[unknown]" and "@" not in name]
        for stack in stacks
    ]


def perf_shares(stacks: list[list[str]], muted: Container[str] = ()) -> Shares:
    """As in Fluoro, the time of a library or of a muted function goes to its caller."""
    owners = (next((name for name in stack if name not in muted), None) for stack in stacks)
    return shares_of(Counter(filter(None, owners)))


def our_shares(
    program: Path, arguments: list[str], *options: str, raw: bool = False
) -> tuple[Shares, set[str]]:
    """By self time on the processor, with the names of the functions that were muted."""
    record(*options, program, *arguments)
    times: dict[str, float] = {}
    rows = ask("report", *(["--raw"] if raw else []))["functions"]
    for row in rows:
        name = source_name(row["name"])
        times[name] = times.get(name, 0) + row["self_ns"] - (row.get("waiting_ns") or 0)
    return shares_of(times), {source_name(row["name"]) for row in rows if row["muted"]}


def misplaced(truth: Shares, found: Shares) -> float:
    """The share of all time that is put down to another function than perf's."""
    return sum(abs(found.get(name, 0) - truth.get(name, 0)) for name in {*truth, *found}) / 2


def print_row(name: str, *cells: str | float) -> None:
    texts = [cell if isinstance(cell, str) else f"{cell:.1f}" for cell in cells]
    print(f"  {name[:33]:<33}" + "".join(f"{text:>10}" for text in texts))


def measure_against_perf(lab: Lab) -> None:
    server = ROOT / "examples" / "server.c"
    subjects: dict[str, tuple[Path, Path, list[str], list[str]]] = {
        program.name: (
            build_program(program, ["gcc"]),
            build_program(program, with_sleds("gcc")),
            program.arguments(rounds),
            [],
        )
        for program, rounds in ((DUKTAPE, 200), (SQLITE, 200))
    }
    # Only a trace knows when its threads were waiting.
    subjects["server"] = (
        build(server, ["gcc"]),
        build(server, with_sleds("gcc")),
        ["-n", "30000", "-e", "0", "-w", "1"],
        ["--mode", "trace"],
    )
    for name, (plain, traced, arguments, options) in subjects.items():
        lab.heading(f"Shares of self time in {name}, beside perf on the plain build")
        stacks = perf_stacks(plain, arguments)
        truth = perf_shares(stacks)
        raw, _ = our_shares(traced, arguments, *options, raw=True)
        ours = [our_shares(traced, arguments, *options)[0] for _ in range(lab.rounds)]
        budget, muted = our_shares(traced, arguments, *options, "--budget", "5%")
        print_row("", "perf", "fluoro", "--raw", "--budget")
        for function in sorted(truth, key=truth.__getitem__, reverse=True)[:SHOWN]:
            corrected = statistics.median(shares.get(function, 0) for shares in ours)
            budgeted = "muted" if function in muted else budget.get(function, 0.0)
            print_row(function, truth[function], corrected, raw.get(function, 0.0), budgeted)
        typical = statistics.median(misplaced(truth, shares) for shares in ours)
        errors = [typical, misplaced(truth, raw), misplaced(perf_shares(stacks, muted), budget)]
        print_row("misplaced, of all functions", "", *errors)
