"""How often `diff` finds a planted slowdown, and is quiet on a build against itself."""

import json
from pathlib import Path

from lab import FLUORO, FOLDER, Lab, build_program, run, with_sleds
from programs import DUKTAPE

RUNS = 5
ROUNDS = 10  # of the workload; one more is the planted 10%


def measure(lab: Lab) -> None:
    trials = 1 if lab.rounds == 1 else 20
    lab.heading(f"diff with --runs {RUNS}, in {trials} trials of Duktape")
    program = build_program(DUKTAPE, with_sleds("gcc"))
    found = quiet = 0
    for _ in range(trials):
        for name, rounds in [("again", ROUNDS), ("before", ROUNDS), ("slower", ROUNDS + 1)]:
            options: list[str | Path] = ["-q", "--runs", str(RUNS), "-o", FOLDER / f"{name}.data"]
            run(FLUORO, "record", *options, program, *DUKTAPE.arguments(rounds))
        again, slower = (
            json.loads(run(FLUORO, "diff", "--format=json", "before.data", f"{name}.data").output)
            for name in ("again", "slower")
        )
        found += slower["verdict"] == "slower"
        quiet += again["verdict"] == "same" and not any(
            r["significant"] for r in again["functions"]
        )
    lab.row("10% more work is found", found, f"of {trials}", at_least=0.95 * trials)
    lab.row("the same build is quiet", quiet, f"of {trials}", at_least=0.95 * trials)
