"""Whether memory stays flat through ten minutes of flight recording, and through 200 attaches."""

import subprocess
import time
from pathlib import Path

from lab import DATA, FLUORO, MODES, Lab, build, record, with_sleds
from programs import ROOT

MINUTES = 10
ATTACHES = 200


def resident_mb(pid: int) -> float:
    return int(Path(f"/proc/{pid}/status").read_text().split("VmRSS:")[1].split()[0]) / 1024


def growth(lab: Lab, name: str, before: float, after: float) -> None:
    lab.row(name, after - before, "MiB more", f"{before:.1f} MiB once warm", at_most=1)


def measure(lab: Lab) -> None:
    lab.heading("Memory over time")
    churn = build("odd-jobs.c", with_sleds("gcc"))
    command: list[str | Path] = [
        FLUORO,
        "record",
        "-q",
        "-o",
        DATA,
        "--mode",
        "flight",
        churn,
        "threads",
        str(10**12),
    ]
    with subprocess.Popen(command) as recorder:
        time.sleep(60)
        children = Path(f"/proc/{recorder.pid}/task/{recorder.pid}/children").read_text()
        program = int(children.split()[0])
        before = [resident_mb(pid) for pid in (program, recorder.pid)]
        time.sleep(60 * MINUTES)
        growth(lab, "flight: the program", before[0], resident_mb(program))
        growth(lab, "flight: the recorder", before[1], resident_mb(recorder.pid))
        recorder.terminate()

    binary = build(ROOT / "examples" / "server.c", with_sleds("gcc"))
    with subprocess.Popen([binary, "-n", "0", "-w", "2"], stdout=subprocess.DEVNULL) as server:
        sizes = []
        for turn in range(2 * len(MODES) + ATTACHES):
            record("-p", server.pid, "--for", "20ms", "--mode", MODES[turn % len(MODES)])
            sizes.append(resident_mb(server.pid))
        growth(lab, f"{ATTACHES} attaches", sizes[-1 - ATTACHES], sizes[-1])
        server.terminate()
