"""Builds and runs tests/programs/xray_api/driver.cc, and decodes the logs that it leaves."""

import os
import struct
from collections import Counter, namedtuple
from types import SimpleNamespace

from harness import FLUORO, PROGRAMS, Project, cxx
from xray_logs import CUSTOM, ENTER, ENTER_ARG, TYPED

SOURCES = PROGRAMS / "xray_api"
LIB = FLUORO.parent / "lib"
INCLUDE = FLUORO.parent / "include"
RUNTIME = ["-Wl,--whole-archive", LIB / "libfluoro.a", "-Wl,--no-whole-archive"]
ONLY_MARKED = ["-fxray-instrument", "-fxray-ignore-loops", "-fxray-instruction-threshold=100000"]
STOCK_RUNTIME = ["-fxray-instrument", "-fxray-modes=xray-basic,xray-fdr,xray-profiling"]
EVERY_CALL = "func_duration_threshold_us=0"
MODES = ["basic", "fdr", "profiling"]
CPUS = sorted(os.sched_getaffinity(0))

Event = namedtuple("Event", "kind id extra time tid pid cpu")


def read_basic(data):
    assert len(data) % 32 == 0
    events = []
    for at in range(32, len(data), 32):
        tag, cpu, kind, function, time, tid, pid = struct.unpack_from("<HBBiQII", data, at)
        if tag == 0:
            events.append(Event(kind, function, None, time, tid, pid, cpu))
            continue
        function, tid, pid, value = struct.unpack_from("<4xiIIQ", data, at)
        last = events[-1]
        assert (last.kind, last.id, last.tid, last.pid) == (ENTER_ARG, function, tid, pid)
        events[-1] = last._replace(extra=value)
    return events


def fdr_buffers(data):
    at, buffers = 32, []
    while at < len(data):
        assert data[at] == 0x0F
        end = at + 16 + struct.unpack_from("<Q", data, at + 1)[0]
        buffers.append(data[at + 16 : end])
        at = end
    assert at == len(data)
    return buffers


def read_fdr_buffer(data):
    assert data[:64:16] == bytes([0x01, 0x09, 0x13, 0x05])
    (tid,), (pid,) = struct.unpack_from("<i", data, 1), struct.unpack_from("<i", data, 33)
    at, events, time, cpu = 48, [], 0, 0
    while at < len(data):
        tag, fields, size = data[at], data[at + 1 : at + 16], 16
        if tag % 2 == 0:
            (word, delta), size = struct.unpack_from("<II", data, at), 8
            time += delta
            events.append(Event(word >> 1 & 7, word >> 4, None, time, tid, pid, cpu))
        elif tag == 0x05:
            cpu, time = struct.unpack_from("<HQ", fields)
        elif tag == 0x07:
            (time,) = struct.unpack_from("<Q", fields)
        elif tag == 0x0D:
            assert events[-1].kind == ENTER_ARG
            events[-1] = events[-1]._replace(extra=struct.unpack_from("<Q", fields)[0])
        else:
            kind = {0x0B: CUSTOM, 0x11: TYPED}[tag]
            length, delta, type_ = struct.unpack_from("<iiH", fields)
            time, size = time + delta, 16 + length
            payload = data[at + 16 : at + size].decode()
            events.append(Event(kind, type_ * (kind == TYPED), payload, time, tid, pid, cpu))
        at += size
    assert at == len(data)
    return events


def read_profile(data):
    """For each block, rows of (ids from the root, calls, ticks)."""
    assert struct.unpack_from("<QQ", data) == (0x7872617970726F66, 0x20180424)
    at, blocks = 32, []
    while at < len(data):
        size, number = struct.unpack_from("<II", data, at)
        assert number == len(blocks)
        end, at, rows, path = at + size, at + 16, [], []
        while at < end:
            (function,), at = struct.unpack_from("<i", data, at), at + 4
            if function:
                path.append(function)
            else:
                rows.append((tuple(reversed(path)), *struct.unpack_from("<QQ", data, at)))
                at, path = at + 16, []
        assert at == end
        blocks.append(rows)
    assert at == len(data)
    return blocks


class Log:
    def __init__(self, path, names):
        self.path, self.names, self.data = path, names, path.read_bytes()
        self.blocks, self.events = [], []
        if self.data.startswith(b"forpyarx"):
            self.blocks = read_profile(self.data)
        elif self.data[2] == 0:
            self.events = read_basic(self.data)
        else:
            self.events = [e for part in fdr_buffers(self.data) for e in read_fdr_buffer(part)]

    def name(self, function):
        return self.names.get(function, f"{function >> 24}.{function & 0xFFFFFF}")

    def word(self, e):
        if e.kind >= CUSTOM:
            return f"{e.id}:{e.extra}"
        return "+->+"[e.kind] + self.name(e.id) + (f"({e.extra})" if e.kind == ENTER_ARG else "")

    def story(self):
        """`+f` is an entry, `-f` an exit, `>f` a tail exit and `TYPE:TEXT` an event. A profile has
        `f;g=CALLS` for each path."""
        rows = [row for block in self.blocks for row in block]
        paths = [";".join(map(self.name, path)) + f"={calls}" for path, calls, _ in rows]
        return " ".join(paths + [self.word(e) for e in self.events])

    def calls(self):
        counts = Counter(self.name(e.id) for e in self.events if e.kind in (ENTER, ENTER_ARG))
        for path, calls, _ in (row for block in self.blocks for row in block):
            counts[self.name(path[-1])] += calls
        return +counts


def take_logs(project, names=None):
    paths = sorted(project.folder.glob("xray-log.*"), key=lambda path: path.stat().st_mtime_ns)
    return [Log(path.rename(path.with_name(path.name[5:])), names or {}) for path in paths]


def drive(project, program, steps, env=None, before=()):
    done = project.run(*before, program, "names", *steps.split(), env=env)
    lines = done.stdout.splitlines()
    names = {int(line.split()[1]): line.split()[2] for line in lines if line.startswith("name ")}
    logs = take_logs(project, names)
    return SimpleNamespace(
        answers=lines[len(names) :],
        names=names,
        errors=done.stderr,
        logs=logs,
        log=logs[0] if len(logs) == 1 else None,
    )


def session(mode, steps, options=EVERY_CALL):
    """The steps that log `steps` through the API."""
    return f"select=xray-{mode} init={options} patch {steps} finalize flush"


def from_environment(mode, options=EVERY_CALL):
    return {
        "XRAY_OPTIONS": f"patch_premain=true xray_mode=xray-{mode}",
        f"XRAY_{mode.upper()}_OPTIONS": options,
    }


class Drivers:
    """Each is built when first asked for. Clang compiles against its own headers."""

    def __init__(self, folder):
        self.project = Project(folder)

    def make(self, name, *command):
        if not (self.project.folder / name).exists():
            self.project.run(*command, "-o", name)
        return self.project.folder / name

    def compiled(self, compiler):
        wrapper = [FLUORO, "cc"] * (compiler == "gcc")
        command = [*wrapper, cxx(compiler), "-O2", *ONLY_MARKED, "-c", SOURCES / "driver.cc"]
        return self.make(f"{compiler}.o", *command)

    def ours(self, compiler="clang-22"):
        link = [cxx(compiler), self.compiled(compiler), *RUNTIME, "-rdynamic"]
        return self.make(f"ours-{compiler}", *link)

    def stock(self):
        link = ["clang++-22", self.compiled("clang-22"), *STOCK_RUNTIME, "-rdynamic"]
        return self.make("stock", *link)

    def plugin(self):
        """Built with nothing of Fluoro's."""
        flags = ["-fxray-instrument", "-fxray-instruction-threshold=1", "-fxray-shared", "-fPIC"]
        return self.make("plugin.so", "clang-22", "-O2", *flags, "-shared", SOURCES / "plugin.c")
