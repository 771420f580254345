"""Programs and recorders that run while a test acts on them."""

import os
import signal
import subprocess
import time
from contextlib import contextmanager, suppress
from pathlib import Path

from harness import FLUORO


@contextmanager
def running(project, *command, **options):
    child = subprocess.Popen(
        [str(word) for word in command],
        cwd=project.folder,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        **options,
    )
    try:
        yield child
    finally:
        # A recorder's program outlives it, and would keep the pipes open.
        with suppress(ProcessLookupError):
            os.killpg(child.pid, signal.SIGKILL)
        child.communicate(timeout=60)


def recording(project, *arguments, **options):
    return running(project, FLUORO, "record", *arguments, **options)


def expect_line(stream, text):
    line = stream.readline()
    assert text in line, line


def go_on(child):
    child.stdin.write("\n")
    child.stdin.flush()


def child_of(parent):
    return int(Path(f"/proc/{parent.pid}/task/{parent.pid}/children").read_text().split()[0])


def status_kb(pid, field):
    return int(Path(f"/proc/{pid}/status").read_text().split(f"{field}:")[1].split()[0])


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def stop(process):
    process.send_signal(signal.SIGSTOP)
    until(lambda: "\nState:\tT" in Path(f"/proc/{process.pid}/status").read_text())


def sleds_of(project, program, pid):
    """The byte that switches each sled, as it is in the process."""
    base = int(Path(f"/proc/{pid}/maps").read_text().split("-")[0], 16)
    listing = project.fluoro("xray", "extract", program).stdout
    addresses = [int(part.split(",")[0], 16) for part in listing.split("address: ")[1:]]
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        return {os.pread(memory.fileno(), 1, base + address) for address in addresses}
