"""Recordings with exact times, written by tests/tools/write_recording.c."""

from dataclasses import dataclass, field

from harness import FLUORO

MODES = ["profile", "count", "trace", "flight"]


@dataclass
class Call:
    """A call that spends `self_ns` in itself, and then makes its callees' calls."""

    name: str
    self_ns: int = 0
    callees: list = field(default_factory=list)


class Script:
    def __init__(self, mode="trace", waits=False):
        self.head = [f"begin {MODES.index(mode)} {int(waits)} ./program"]
        self.lines = []
        self.numbers = {}
        self.now = self.end = 0

    def number(self, name):
        if name not in self.numbers:
            self.numbers[name] = len(self.numbers)
            self.head.append(f"function {10 * len(self.numbers)} {name}")
        return self.numbers[name]

    def add(self, *words):
        self.lines.append(" ".join(map(str, words)))
        return self

    def thread(self, tid, name, *calls):
        self.add("thread", tid, name)
        self.now = 0
        pending = list(reversed(calls))
        while pending:
            call = pending.pop()
            if call is None:
                self.add("exit", self.now, 0)
                continue
            self.add("enter", self.now, self.number(call.name))
            self.now += call.self_ns
            pending += [None, *reversed(call.callees)]
        self.end = max(self.end, self.now)
        return self

    def write(self, project, path="fluoro.data"):
        text = "\n".join([*self.head, *self.lines, f"end {self.end}", ""])
        project.run(FLUORO.parent / "write-recording", path, input=text)
        return path


def counted(calls):
    """A count recording with these calls, by name."""
    script = Script("count").thread(100, "main")
    for name, count in calls.items():
        script.add("root", script.number(name), count, 0)
    return script
