"""What `fluoro record` costs with no option, and how far it is from `perf` on the plain build.

Both tools are held to user time, and the kernel's share is left out of either. Time is *misplaced*
if it is put down to another function: half the sum of the differences of all shares.
"""

import re
import statistics
import subprocess
from collections import Counter
from collections.abc import Container, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lab import COMPILERS, FOLDER, Lab, ask, build_program, record, run, with_sleds
from programs import Program

Shares = dict[str, float]

SECONDS = 2.2
# perf needs many samples to be a yardstick, and a copy of the stack only for total shares.
PERF_RATE, PERF_STACK_RATE, PERF_STACK_BYTES = 10000, 3000, 32768
# What starts a program or a thread. Fluoro's stacks begin beneath it.
STARTUP = re.compile(r"_start|__libc_start_.*|start_thread|.*_clone3?|clone3?|\(.*\)")


@dataclass
class Profile:
    own: Shares
    total: Shares


def shares_of(amounts: Mapping[str, float], whole: float | None = None) -> Shares:
    whole = whole or sum(amounts.values())
    return {name: 100 * amount / whole for name, amount in amounts.items()}


def misplaced(truth: Shares, found: Shares) -> float:
    return sum(abs(found.get(name, 0) - truth.get(name, 0)) for name in {*truth, *found}) / 2


class Names:
    """One name for a function in either tool, whichever of its aliases and clones that chose."""

    def __init__(self) -> None:
        self.objects: dict[str, dict[str, str]] = {}

    @staticmethod
    def plain(name: str) -> str:
        clone = r"\[clone [^]]*\]|\(?\.(cold|part|isra|constprop)\b.*"
        return re.sub(rf"{clone}|@@?[A-Z].*|\s", "", name)

    @staticmethod
    def symbols(path: str) -> list[list[str]]:
        notes = run("readelf", "-n", path).output
        builds = re.findall(r"Build ID: (..)(\w+)", notes)
        debug = [Path(f"/usr/lib/debug/.build-id/{a}/{b}.debug") for a, b in builds]
        commands = [
            ["nm", path],
            ["nm", "-D", path],
            *(["nm", str(d)] for d in debug if d.exists()),
        ]
        listings = [
            subprocess.run(c, capture_output=True, text=True, check=False) for c in commands
        ]
        rows = [line.split() for listing in listings for line in listing.stdout.splitlines()]
        return sorted(row for row in rows if len(row) == 3 and row[1] in "tTwW")

    def load(self, path: str) -> dict[str, str]:
        rows = self.symbols(path) if Path(path).is_file() else []
        spelled = "\n".join(symbol for _, _, symbol in rows)
        demangled = subprocess.check_output(
            ["llvm-cxxfilt-22"], input=spelled, text=True
        ).splitlines()
        first: dict[str, str] = {}
        names = {}
        for (address, _, symbol), name in zip(rows, demangled, strict=True):
            chosen = first.setdefault(address, self.plain(name))
            names[self.plain(symbol)] = names[self.plain(name)] = chosen
        return names

    def of(self, path: str | None, name: str) -> str:
        """Code that has no symbol counts as one function for each object."""
        if not path:
            return name
        if path not in self.objects:
            self.objects[path] = self.load(path)
        library = re.search(r"[^/]*\.so", path)
        return self.objects[path].get(self.plain(name), f"({library[0] if library else 'program'})")


def perf_stacks(names: Names, command: list[str | Path], *options: str) -> list[list[str]]:
    """For each sample, the functions on the stack, innermost first."""
    samples = FOLDER / "perf.data"
    run("perf", "record", "-q", "-N", "-e", "cpu-clock:u", *options, "-o", samples, *command)
    fields = ["--no-inline", "--no-demangle", "--max-stack", "1000", "-F", "ip,sym,dso"]
    listing = run("perf", "script", "-i", samples, *fields).output
    samples.unlink()
    frame = re.compile(r"^\s*\w+ (\S+) \((.*)\)$", re.MULTILINE)
    texts = listing.split("\n\n" if "--call-graph" in options else "\n")
    stacks = [[names.of(path, name) for name, path in frame.findall(text)] for text in texts]
    return [stack for stack in stacks if stack]


def perf_own(names: Names, command: list[str | Path]) -> Shares:
    return shares_of(Counter(s[0] for s in perf_stacks(names, command, "-F", str(PERF_RATE))))


def perf_total(names: Names, command: list[str | Path]) -> Shares:
    options = ["-F", str(PERF_STACK_RATE), "-m", "16M", "--call-graph", f"dwarf,{PERF_STACK_BYTES}"]
    stacks = perf_stacks(names, command, *options)
    return shares_of(Counter(name for stack in stacks for name in set(stack)), len(stacks))


def our_profile(names: Names) -> Profile:
    """Of the last recording."""
    own: dict[str, float] = {}
    total: dict[str, float] = {}
    above: dict[int | None, frozenset[str]] = {None: frozenset()}
    for node in ask("tree")["nodes"]:
        name = names.of(node["object"], node["name"])
        stack = above[node["id"]] = above[node["parent"]] | {name}
        time = 0 if name == "(kernel)" else node["self_ns"] - (node["waiting_ns"] or 0)
        own[name] = own.get(name, 0) + time
        for caller in stack if time else ():
            total[caller] = total.get(caller, 0) + time
    return Profile(shares_of(own), shares_of(total, sum(own.values())))


def tail_callers(names: Names, program: Path) -> set[str]:
    """The functions that jump to another. perf finds them on no stack once they have."""
    found, current = set(), ""
    for line in run("objdump", "-d", "--no-show-raw-insn", program).output.splitlines():
        if start := re.fullmatch(r"\w+ <(.*)>:", line):
            current = names.of(str(program), start[1])
        elif jump := re.search(r"\tj\w+ +\w+ <([^+]*)>$", line):
            found |= {current} - {names.of(str(program), jump[1])}
    return found


def worst_total(truth: Shares, found: Shares, but: Container[str] = ()) -> tuple[float, str]:
    names = (name for name in {*truth, *found} if not STARTUP.fullmatch(name) and name not in but)
    return max((abs(found.get(name, 0) - truth.get(name, 0)), name) for name in names)


def counts(rows: list[dict[str, Any]]) -> Counter[str]:
    found: Counter[str] = Counter()
    for row in rows:
        found[row["name"]] += row["calls"] or 0
    return +found


def arguments_for(program: Program, plain: Path, seconds: float) -> list[str]:
    rounds = 1
    while (took := run(plain, *program.arguments(rounds)).seconds) < seconds / 8:
        rounds *= 4
    return program.arguments(round(rounds * seconds / took))


def measure_build(lab: Lab, program: Program, compiler: str) -> None:
    plain, traced = (build_program(program, words) for words in ([compiler], with_sleds(compiler)))
    arguments = arguments_for(program, plain, SECONDS)
    names = Names()
    lab.heading(f"The default profile of {program.name} under {compiler}")
    profiles = []

    def recorded() -> float:
        seconds = record(traced, *arguments).seconds
        profiles.append(our_profile(names))
        return seconds

    ratio = lab.ratio(recorded, lambda: run(plain, *arguments).seconds, times=1)
    rows = ask("report")["functions"]
    tiers = Counter(row["tier"] for row in rows)
    detail = f"{tiers['counted']} counted, {tiers['timed']} timed"
    lab.row("run time", ratio, "x plain", detail, at_most=1.25)

    truth = perf_own(names, [plain, *arguments])
    again = misplaced(truth, perf_own(names, [plain, *arguments]))
    error = statistics.median(misplaced(truth, profile.own) for profile in profiles)
    lab.row("self time misplaced", error, "%", f"perf against itself {again:.1f}", at_most=8)
    totals = perf_total(names, [plain, *arguments])
    left_out = {
        "worst total share": set[str](),
        "  but for tail callers": tail_callers(names, plain),
    }
    for label, but in left_out.items():
        worst, name = statistics.median_low(worst_total(totals, p.total, but) for p in profiles)
        lab.row(label, worst, "points off", name.split("(")[0][-26:], at_most=5)

    def counts_under(*options: str) -> Counter[str]:
        """With no random addresses, which some programs hash."""
        record(*options, "setarch", "-R", traced, *arguments)
        return counts(ask("report")["functions"])

    ours, exact = counts_under(), counts_under("--mode", "count")
    differ = sum(ours[name] != exact[name] for name in {*ours, *exact})
    lab.row("counts unlike --mode count", differ, "functions", f"of {len(exact)}", at_most=0)

    for options in (["--budget", "off"], ["--mode", "trace"]):
        record(*options, traced, *arguments)
        error = misplaced(truth, our_profile(names).own)
        lab.row(f"misplaced with {' '.join(options)}", error, "%", at_most=15)


def measure(lab: Lab, program: Program) -> None:
    for compiler in COMPILERS:
        measure_build(lab, program, compiler)
