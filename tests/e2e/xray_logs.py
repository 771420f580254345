"""XRay's files, from its own runtime and written by hand."""

import struct
from collections import namedtuple

from harness import PROGRAMS

STOCK = "llvm-xray-22"
ENTER, EXIT, TAIL, ENTER_ARG, CUSTOM, TYPED = range(6)
KINDS = [
    "function-enter",
    "function-exit",
    "function-tail-exit",
    "function-enter-arg",
    "custom-event",
    "typed-event",
]
# `extra` is an argument or a payload.
Record = namedtuple("Record", "kind id time tid pid extra", defaults=(7, 5, None))


def calls(text, tid=7, pid=5):
    """Records from words such as `+1@10 -1@20 >2@30`: an entry, an exit and a tail exit."""
    words = (word.split("@") for word in text.split())
    return [
        Record("+->".index(what[0]), int(what[1:]), int(time), tid, pid) for what, time in words
    ]


def header(version, kind, frequency=10**9, order="<"):
    return struct.pack(order + "HHIQQQ", version, kind, 3, frequency, 256 * kind, 0)


def basic(records, version=3, frequency=10**9, order="<"):
    parts = [header(version, 0, frequency, order)]
    for r in records:
        parts.append(struct.pack(order + "HBBiQII8x", 0, 3, r.kind, r.id, r.time, r.tid, r.pid))
        if r.kind == ENTER_ARG:
            parts.append(struct.pack(order + "H2xiIIQ8x", 1, r.id, r.tid, r.pid, r.extra))
    return b"".join(parts)


def metadata(tag, layout="", *values):
    return (bytes([tag]) + struct.pack("<" + layout, *values)).ljust(16, b"\0")


def fdr_record(r, delta, version):
    if r.kind == TYPED:
        return metadata(0x11, "iiH", len(r.extra), delta, r.id) + r.extra
    if r.kind == CUSTOM and version == 5:
        return metadata(0x0B, "ii", len(r.extra), delta) + r.extra
    if r.kind == CUSTOM:
        return metadata(0x0B, "iQH", len(r.extra), r.time, 3 * (version == 4)) + r.extra
    argument = metadata(0x0D, "Q", r.extra) if r.kind == ENTER_ARG else b""
    return struct.pack("<II", r.id << 4 | r.kind << 1, delta) + argument


def fdr_buffer(records, version=5):
    first = records[0]
    body = metadata(0x01, "i", first.tid) + metadata(0x09, "qi", first.time, first.time % 10**6)
    body += metadata(0x13, "i", first.pid) * (version >= 3) + metadata(0x05, "HQ", 3, first.time)
    time = first.time
    for r in records:
        if not 0 <= r.time - time < 2**31:
            body, time = body + metadata(0x07, "Q", r.time), r.time
        body += fdr_record(r, r.time - time, version)
        time = time if r.kind == CUSTOM and version < 5 else r.time
    return body + metadata(0x03) if version == 1 else metadata(0x0F, "Q", len(body)) + body


def fdr(buffers, version=5):
    return header(version, 1) + b"".join(fdr_buffer(records, version) for records in buffers)


def yaml(records, version=1, frequency=10**9, names=None):
    lines = ["---", "header:", f"  version: {version}", "  type: 0", "  constant-tsc: true"]
    lines += ["  nonstop-tsc: true", f"  cycle-frequency: {frequency}", "records:"]
    for r in records:
        name = f"function: {names[r.id]}, " if names else ""
        args = f"args: [ {r.extra} ], " if r.kind == ENTER_ARG else ""
        lines.append(
            f"  - {{ type: 0, func-id: {r.id}, {name}{args}cpu: 0, thread: {r.tid}, "
            f"process: {r.pid}, kind: {KINDS[r.kind]}, tsc: {r.time} }}"
        )
    return "\n".join([*lines, "...", ""]).encode()


def profile(blocks):
    """`blocks` maps a tid to rows of (ids from the root, calls, ticks)."""
    data = struct.pack("<4Q", 0x7872617970726F66, 0x20180424, 0, 5)
    for number, (tid, rows) in enumerate(blocks.items()):
        body = b"".join(
            struct.pack(f"<{len(path) + 1}iQQ", *reversed(path), 0, count, ticks)
            for path, count, ticks in rows
        )
        data += struct.pack("<IIQ", 16 + len(body), number, tid) + body
    return data


def save(project, data, name="log"):
    (project.folder / name).write_bytes(data)
    return name


def build_stock(project, *arguments, output="program"):
    """Builds with XRay's runtime. Only the functions that ask for sleds get them."""
    flags = ["-O2", "-fxray-instrument", "-fxray-ignore-loops"]
    flags += ["-fxray-instruction-threshold=100000"]
    project.run("clang++-22", *flags, *arguments, "-o", output)


def run_stock(project, name, *command, mode="basic", options=""):
    """Runs a program and renames its log. Modes other than basic need tests/programs/stock_xray."""
    options += " func_duration_threshold_us=0 grace_period_ms=0"
    env = {"XRAY_OPTIONS": f"xray_logfile_base={name}-"}
    if mode == "basic":
        env["XRAY_OPTIONS"] += " patch_premain=true xray_mode=xray-basic"
        project.run(*command, env={**env, "XRAY_BASIC_OPTIONS": options})
    else:
        project.run(*command, f"xray-{mode}", options, env=env)
    (log,) = project.folder.glob(f"{name}-*")
    log.rename(project.folder / name)


def make_stock_logs(project):
    """Leaves `program` and logs named MODE.SCENE in the project's folder."""
    modes = "-fxray-modes=xray-basic,xray-fdr,xray-profiling"
    build_stock(project, "-g", modes, PROGRAMS / "stock_xray" / "main.cc")
    for name in [
        *("basic.short", "basic.long", "basic.threads", "basic.throw", "basic.fork"),
        *("fdr.short", "fdr.threads", "profiling.short"),
    ]:
        mode, scene = name.split(".")
        run_stock(project, name, "./program", scene, mode=mode)
    ring = "buffer_size=1024 buffer_max=5"
    run_stock(project, "fdr.ring", "./program", "long", mode="fdr", options=ring)
    return project
