"""What --capture adds to a call."""

import statistics
from functools import partial

from call_cost import lossless
from lab import Lab, build, with_sleds

CAPTURES = {
    "an integer": ("number", 5.0, 3.0),
    "a short string behind a pointer": ("request->key", 1000.0, 0.5),
}


def measure(lab: Lab) -> None:
    program = build("values.c", with_sleds("gcc"))
    lab.heading("What --capture adds to a call in workloads/values.c")
    for mode in ("trace", "flight"):
        for name, (expression, target, millions) in CAPTURES.items():
            plain = partial(lossless, "--mode", mode, program, millions)
            captured = partial(
                lossless, "--mode", mode, "--capture", f"serve@{expression}", program, millions
            )
            added = statistics.median(a - b for a, b in lab.pairs(captured, plain, 1))
            lab.row(name, added, "ns", mode, at_most=target)
