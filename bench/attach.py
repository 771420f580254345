"""How long it takes to attach to a process with very many libraries."""

import os
import resource
import shutil
import subprocess
import time

from lab import DATA, FLUORO, FOLDER, Lab, ask, build, run, with_sleds
from programs import ROOT

LIBRARIES = int(os.environ.get("BENCH_LIBRARIES", "1500"))
USUAL_DESCRIPTORS = 1024


def usual_limit() -> None:
    resource.setrlimit(resource.RLIMIT_NOFILE, (USUAL_DESCRIPTORS, USUAL_DESCRIPTORS))


def attach_and_leave(pid: int) -> float:
    DATA.unlink(missing_ok=True)
    began = time.perf_counter()
    options = ["--quiet", "-o", str(DATA), "-p", str(pid), "--for", "20ms"]
    subprocess.run([FLUORO, "record", *options], check=True, preexec_fn=usual_limit)
    return time.perf_counter() - began


def measure(lab: Lab) -> None:
    lab.heading("Attaching")
    folder = FOLDER / "libraries"
    folder.mkdir(exist_ok=True)
    source = folder / "part.c"
    source.write_text("void in_library(void) {}\n")
    run(*with_sleds("gcc"), "-O2", "-g", "-shared", "-fPIC", source, "-o", folder / "part.so")
    for number in range(LIBRARIES):
        shutil.copy(folder / "part.so", folder / f"part{number}.so")
    host = build(ROOT / "tests" / "programs" / "record" / "confined.c", with_sleds("gcc"))
    command = [str(host), "load", f"{folder}/part%ld.so", str(LIBRARIES)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as program:
        assert program.stdout and program.stdout.readline() == b"up\n"
        seconds = lab.interleave({"attach": lambda: attach_and_leave(program.pid)})["attach"]
        program.communicate(b"\n")
    if ask("report")["incomplete"]:
        raise SystemExit("bench: the recording of the libraries is incomplete")
    lab.row(f"{LIBRARIES:,} libraries", seconds, "s", "attach, 20 ms, leave", at_most=1)
