"""Whether the times are true, against the program's own clock."""

from functools import partial
from pathlib import Path

from default_profile import shares_of
from lab import COMPILERS, Lab, ask, build, record, run, with_sleds


def phase_error(plain: Path, traced: Path, mode: str, arguments: list[str]) -> float:
    lines = run(plain, *arguments).output.splitlines()
    truth = shares_of({name: float(ns) for name, ns in map(str.split, lines)})
    record("--mode", mode, traced, *arguments)
    rows = ask("report")["functions"]
    found = shares_of(
        {row["name"]: row["total_running_ns"] for row in rows if row["name"] in truth}
    )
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
