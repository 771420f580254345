"""Recorded trees against the ones that random programs compute. FLUORO_SEEDS=N tries more."""

import os
from collections import Counter

import pytest
import tools
from harness import cxx
from random_programs import expected_paths, expected_times, generate

pytestmark = pytest.mark.unsanitized

# No two of these lengths have a common factor, so enough seeds reach every combination.
COMPILERS = ["gcc", "clang-22", "newest gcc", "clang-14", "clang-19"]
LEVELS = ["-O2", "-O3", "-Os", "-O0", "-O1", "-O2", "-Og"]
DEBUG = ["-g", "-g0", "-g1"]
LINKERS = ["bfd", "lld", "mold", "gold"]
CLOCK_ERROR = 0.01  # of the rate at which a short recording converts the processor's counter


def toolchain(seed):
    compiler, level, debug, linker = (
        row[seed % len(row)] for row in (COMPILERS, LEVELS, DEBUG, LINKERS)
    )
    if compiler == "newest gcc":  # it looks for other linkers under a prefix of its own
        return tools.newest_gcc(), [level, debug]
    return compiler, [level, debug, f"-fuse-ld={linker}"]


def assert_times_are_within(project, wanted):
    paths, totals = {}, {}
    for node in project.json("tree", "--raw")["nodes"]:
        above = "" if node["parent"] is None else paths[node["parent"]] + ";"
        path = paths[node["id"]] = above + node["name"]
        totals[path] = totals.get(path, 0) + node["total_ns"]
    for path, (least, most) in wanted.items():
        assert least * (1 - CLOCK_ERROR) <= totals[path] <= most * (1 + CLOCK_ERROR), path


@pytest.mark.parametrize("seed", range(int(os.environ.get("FLUORO_SEEDS", "7"))))
def test_tree_is_the_programs_own(project, seed):
    compiler, flags = toolchain(seed)
    project.build(
        project.write("random.cc", generate(seed)), "-pthread", "-w", *flags, compiler=compiler
    )
    for mode in ("profile", "count", "trace"):
        for timer in ([], ["timer"]):
            options = ["-q", "--mode", mode, "--budget", "off"]
            # Samples correct a profile's bounded calls, and a run this short has too few.
            options += ["--sample-rate", "off"] if mode == "profile" else []
            output = project.record(*options, "./program", *timer).stdout
            wanted = expected_paths(output)
            ticks = wanted.pop("ticks")
            found = project.paths()
            assert len(wanted) > 100
            assert {path: n for path, n in found.items() if "on_tick" not in path} == wanted
            assert (
                sum(n for path, n in found.items() if path.endswith("on_tick;tick_work")) == ticks
            )
            assert project.json("report")["lost_events"] == 0
            if mode != "count":
                assert_times_are_within(project, expected_times(output))


def without(paths, names):
    rest = Counter()
    for path, calls in paths.items():
        if path.split(";")[-1] not in names:
            rest[";".join(name for name in path.split(";") if name not in names)] += calls
    return rest


@pytest.mark.parametrize("seed", range(int(os.environ.get("FLUORO_SEEDS", "5"))))
def test_a_patched_tree_is_the_programs_own(project, seed):
    compiler, flags = toolchain(seed)
    source = project.write("random.cc", generate(seed))
    project.run(cxx(str(compiler)), source, "-pthread", "-w", *flags, "-o", "program")
    names = set(";".join(expected_paths(project.run("./program").stdout)).split(";")) - {"ticks"}
    listed = project.json("list", "program")["functions"]
    refused = names & {row["name"] for row in listed if not row["traceable"]}
    assert len(refused) <= len(names) / 10
    # Its entry shows that an earlier jump to the C library has returned before the signal comes.
    helpers = {row["name"] for row in listed if row["name"].startswith("by_signal")}
    project.write("names", "\n".join(names | helpers))
    for mode, timer in (("profile", ["timer"]), ("trace", [])):
        options = ["-q", "--mode", mode, "--budget", "off", "--patch", "@names"]
        wanted = expected_paths(project.record(*options, "./program", *timer).stdout)
        assert without(project.paths(), helpers) == without(wanted, refused | {"ticks"})
