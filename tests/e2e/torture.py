"""Kills, stops or starves a recorder at a seeded point, under a busy program that checks itself."""

import os
import platform
import random
import signal
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
SOURCES = ROOT / "tests" / "programs" / "torture"
FAULTS = ["kill", "stop", "starve"]
FILLERS = 400  # functions with a page each, so that patching takes many writes
FLIGHT = ["--mode", "flight", "--trigger", "request>1ms", "--arg", "request"]


@dataclass(frozen=True)
class Phase:
    """Where a fault lands: at one of the first `calls` calls of `counted` that follow `after`."""

    after: str
    counted: str
    calls: int
    options: list[list[str]]
    # What has the recorder enter the phase once it runs; "" if it does so by itself.
    cause: str = ""
    launched: bool = False


ANY_MODE = [
    ["--mode", "profile"],
    ["--mode", "count", "--skip", "check"],
    ["--mode", "trace", "--memory", "1M"],
    FLIGHT,
]
PHASES = {
    "attach": Phase("memfd_create", "any", 60, ANY_MODE),
    "patch": Phase("any", "pwrite", FILLERS, ANY_MODE),
    "budget": Phase("futex", "pwrite", 4, [["--budget", "1%"], [*FLIGHT, "--budget", "1%"]]),
    "trigger": Phase("any", "any", 60, [FLIGHT, [*FLIGHT, "--memory", "1M"]], cause="time"),
    "snapshot": Phase("recvmsg", "any", 12, ANY_MODE, cause="snapshot"),
    "detach": Phase("any", "pwrite", FILLERS // 2, ANY_MODE, cause="interrupt"),
    "launched": Phase("any", "any", 60, [["--mode", "profile"], FLIGHT], "time", launched=True),
}
if platform.machine() == "x86_64":
    PHASES["detours"] = Phase(
        "memfd_create", "wait4", 2, [["--patch", "usleep"], ["--mode", "flight", "--waits"]]
    )


def build(fluoro: Path, folder: Path) -> None:
    fillers = folder / "fillers.c"
    fillers.write_text(
        "".join(
            f"__attribute__((aligned(4096))) int filler{i}(int x) {{ return x + {i}; }}\n"
            for i in range(FILLERS)
        )
    )
    traced = [str(fluoro), "cc", "gcc", "-O2", "-pthread", str(SOURCES / "busy.c")]
    for command in (
        [*traced, str(fillers), "-o", "busy"],
        [*traced, "-DLIBRARY", "-shared", "-fPIC", "-o", "library.so"],
        ["gcc", "-O1", "-D_GNU_SOURCE", str(SOURCES / "inject.c"), "-o", "inject"],
    ):
        subprocess.run(command, cwd=folder, check=True)


@contextmanager
def started(folder: Path, *command: object) -> Iterator["subprocess.Popen[str]"]:
    """The process and its children are killed at the end."""
    pipe = subprocess.PIPE
    with subprocess.Popen(
        [str(word) for word in command],
        cwd=folder,
        stdin=pipe,
        stdout=pipe,
        stderr=pipe,
        text=True,
        start_new_session=True,
    ) as process:
        try:
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def read_line(stream: object) -> str:
    """Fails if nothing comes for a minute, which is what a program that is held up looks like."""

    def give_up(*_: object) -> None:
        raise TimeoutError("no answer for a minute")

    assert isinstance(stream, Iterator)
    before = signal.signal(signal.SIGALRM, give_up)
    signal.alarm(60)
    try:
        return str(next(stream, ""))
    finally:
        signal.alarm(0)
        signal.signal(signal.SIGALRM, before)


def serve_a_round(program: "subprocess.Popen[str]") -> None:
    assert program.stdin
    program.stdin.write("\n")
    program.stdin.flush()
    assert read_line(program.stdout) == "ok\n"


def await_words(injector: "subprocess.Popen[str]", *words: str) -> str:
    said = []
    while line := read_line(injector.stderr):
        if any(word in line for word in words):
            return line
        said.append(line)
    raise AssertionError(f"the recorder ended, and said {said}")


def torture(fluoro: Path, built: Path, folder: Path, name: str, fault: str, seed: int) -> int:
    """Returns the program's longest pause in nanoseconds."""
    dice, phase = random.Random(f"{name} {fault} {seed}"), PHASES[name]
    inject = [built / "inject", fault, "armed" if phase.cause else "now", phase.after]
    point = [phase.counted, dice.randint(1, phase.calls)]
    record = [*inject, *point, fluoro, "record", *dice.choice(phase.options)]
    with ExitStack() as stack:
        if phase.launched:  # with no library, since that would rightly wait for the recorder
            program = injector = stack.enter_context(started(folder, *record, built / "busy"))
        else:
            program = stack.enter_context(started(folder, built / "busy", built / "library.so"))
            serve_a_round(program)
            injector = stack.enter_context(started(folder, *record, "-p", program.pid))
        recorder = int(read_line(injector.stderr))
        if phase.cause:
            if not phase.launched:
                await_words(injector, "attached")
            serve_a_round(program)
            injector.send_signal(signal.SIGUSR1)
        if phase.cause == "snapshot":
            stack.enter_context(started(folder, fluoro, "snapshot", recorder))
        if phase.cause == "interrupt":
            os.kill(recorder, signal.SIGINT)
        assert await_words(injector, "injected", "missed") == "injected\n", record

        serve_a_round(program)
        injector.send_signal(signal.SIGUSR2)
        serve_a_round(program)
        if not phase.launched:
            if fault != "kill" and phase.cause != "interrupt":
                os.kill(recorder, signal.SIGINT)
            injector.wait(60)
            # Whatever state that left the program in, the next recorder can use it.
            with started(folder, fluoro, "record", "-o", "next.data", "-p", program.pid) as again:
                await_words(again, "attached")
                serve_a_round(program)
                again.send_signal(signal.SIGINT)
                assert again.wait(60) == 0, again.communicate()[1]
        assert program.stdin
        program.stdin.close()
        wrong, longest = map(int, read_line(program.stdout).split())
        assert program.wait(60) == 0
        assert wrong == 0
    return longest
