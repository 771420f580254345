"""How often `diff` finds a planted slowdown, and is quiet on a build against itself."""

import json
from typing import Any

from lab import FLUORO, FOLDER, Lab, build_program, run, with_sleds
from programs import DUKTAPE

RUNS = 5
ROUNDS = 200  # of the workload: two seconds or more


def measure(lab: Lab) -> None:
    trials, rounds = (1, ROUNDS // 20) if lab.rounds == 1 else (4 * lab.rounds, ROUNDS)
    lab.heading(f"diff with --runs {RUNS}, in {trials} trials of Duktape")
    program = build_program(DUKTAPE, with_sleds("gcc"))

    def record(name: str, work: int) -> None:
        output = FOLDER / f"{name}.data"
        run(FLUORO, "record", "-q", "--runs", RUNS, "-o", output, program, *DUKTAPE.arguments(work))

    def diff(*names: str) -> dict[str, Any]:
        files = [f"{name}.data" for name in names]
        answer: dict[str, Any] = json.loads(run(FLUORO, "diff", "--format=json", *files).output)
        return answer

    found = quiet = 0
    record("usual-0", rounds)
    for trial in range(trials):
        before, after = f"usual-{trial % 2}", f"usual-{1 - trial % 2}"
        record("slower", rounds * 11 // 10)
        record(after, rounds)
        found += diff(before, "slower")["verdict"] == "slower"
        again = diff(before, after)
        quiet += again["verdict"] == "same" and not any(
            r["significant"] for r in again["functions"]
        )
    lab.row("10% more work is found", found, f"of {trials}", at_least=0.95 * trials)
    lab.row("the same build is quiet", quiet, f"of {trials}", at_least=0.95 * trials)
