"""A simulated fleet from real recordings, and what periods cost. One round makes it all small."""

import shutil
import statistics
import subprocess
import sys
import time
from pathlib import Path

from lab import FLUORO, FOLDER, Lab, build, build_program, run, with_sleds
from programs import DUKTAPE, ROOT
from soak import resident_mb

from fleet import QUERIES, copy_periods, duckdb  # isort: skip

PLACE = FOLDER / "fleet"
SERVER = ROOT / "examples" / "server.c"
PERIODS = 60
NOON = 1772366400
PEAK = (
    "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True);"
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)


def periods_in(folder: Path) -> list[Path]:
    return sorted(folder.glob("[!.]*.data"))


def size_of(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def whole_periods(name: str, server: Path, seconds: int, count: int) -> list[Path]:
    every: list[str | Path] = ["--every", f"{seconds}s", "-o", PLACE / name]
    run(FLUORO, "record", "-q", *every, server, "-t", str(seconds * count + 1), "-w", "2")
    return periods_in(PLACE / name)[:count]


def fluoro_peak(*arguments: str | Path) -> tuple[float, float]:
    """Seconds, and MB at most."""
    done = run(sys.executable, "-c", PEAK, FLUORO, *arguments)
    return done.seconds, int(done.output.split()[-1]) * 1024 / 1e6


def measure_reading(lab: Lab, server: Path, small: bool) -> None:
    hosts, seconds = (10, 1) if small else (1000, 60)
    lab.heading(f"A fleet of {hosts:,} hosts with {PERIODS} periods of {seconds} s each")
    slower = PLACE / "slower.c"
    slower.write_text(SERVER.read_text().replace("PASSES = 6", "PASSES = 9"))
    sources = {
        "41": whole_periods("41", server, seconds, 2),
        "42": whole_periods("42", build(slower, with_sleds("gcc")), seconds, 1),
    }
    size = statistics.mean(path.stat().st_size for path in sources["41"])
    lab.row("a host's day", size * 1440 / 1e6, "MB", f"{size:,.0f} bytes a period", at_most=20)

    lines = []
    for host in range(hosts):
        (PLACE / "all" / f"web-{host}").mkdir(parents=True)
        for at in range(PERIODS):
            label = "41" if at < PERIODS // 2 else "42"
            source = sources[label][(host + at) % len(sources[label])].relative_to(PLACE)
            target = f"all/web-{host}/{at}.data"
            lines.append(f"{source} {target} web-{host} {NOON + 60 * at} build={label}")
    copy_periods(FLUORO, PLACE, lines)

    took, peak = fluoro_peak("report", PLACE / "all")
    lab.row("report", peak, "MB", f"{took:.1f} s", at_most=256)
    took, peak = fluoro_peak("diff", "--before=build=41", "--after=build=42", PLACE / "all")
    lab.row("diff of two builds", peak, "MB", f"{took:.1f} s")
    took, peak = fluoro_peak("export", "--format=parquet", PLACE / "all", "-o", PLACE / "tables")
    detail = f"{size_of(PLACE / 'tables') / 1e6:.0f} MB out, {peak:.0f} MB peak"
    lab.row("export to Parquet", len(lines) / took, "periods/s", detail)
    duckdb(PLACE, "SELECT 1")
    for name, query in zip(["costliest", "regression", "worst p99"], QUERIES, strict=True):
        began = time.perf_counter()
        first = next(iter(duckdb(PLACE, query)[0].values()))
        lab.row(f"DuckDB: {name}", time.perf_counter() - began, "s", first, at_most=5)


def measure_rotation(lab: Lab, server: Path, small: bool) -> None:
    lab.heading("Periods")
    command: list[str | Path] = [
        build_program(DUKTAPE, with_sleds("gcc")),
        *DUKTAPE.arguments(1 if small else 10),
    ]

    def timed(every: str) -> float:
        shutil.rmtree(PLACE / "timed", ignore_errors=True)
        options: list[str | Path] = ["-q", "--every", every, "-o", PLACE / "timed"]
        return run(FLUORO, "record", *options, *command).seconds

    ratio = lab.ratio(lambda: timed("250ms"), lambda: timed("1h"), 1 if small else 8)
    lab.row("four rotations a second", 100 * (ratio - 1), "% longer", "Duktape", at_most=1)

    warm, more = (20, 50) if small else (500, 1000)
    churn = build("odd-jobs.c", with_sleds("gcc"))
    programs: dict[str, list[str | Path]] = {
        "server": [server, "-n", "0", "-w", "1"],
        "thread churn": [churn, "threads", str(10**12)],
    }
    for name, program in programs.items():
        folder = PLACE / name
        words = [FLUORO, "record", "-q", "--every", "20ms", "-o", folder, *program]
        with subprocess.Popen([str(word) for word in words], stdout=subprocess.DEVNULL) as recorder:
            sizes = []
            for count in (warm, warm + more):
                while len(periods_in(folder)) < count and recorder.poll() is None:
                    time.sleep(0.5)
                sizes.append(resident_mb(recorder.pid))
            recorder.terminate()
        detail = f"{sizes[0]:.1f} MiB once warm"
        lab.row(f"{more:,} periods: {name}", sizes[1] - sizes[0], "MiB more", detail, at_most=1)


def measure(lab: Lab) -> None:
    shutil.rmtree(PLACE, ignore_errors=True)
    PLACE.mkdir()
    run("cmake", "--build", FLUORO.parent, "--target", "copy-period")
    server = build(SERVER, with_sleds("gcc"))
    measure_reading(lab, server, lab.rounds == 1)
    measure_rotation(lab, server, lab.rounds == 1)
    shutil.rmtree(PLACE)
