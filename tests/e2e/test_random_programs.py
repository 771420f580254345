"""Recorded trees against the ones that random programs compute. FLUORO_SEEDS=N tries more."""

import os

import pytest
import tools
from random_programs import expected_paths, expected_times, generate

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


@pytest.mark.parametrize("seed", range(int(os.environ.get("FLUORO_SEEDS", "10"))))
def test_tree_is_the_programs_own(project, seed):
    compiler, flags = toolchain(seed)
    project.build(
        project.write("random.cc", generate(seed)), "-pthread", "-w", *flags, compiler=compiler
    )
    for mode in ("profile", "count", "trace"):
        for timer in ([], ["timer"]):
            options = ["-q", "--mode", mode, "--budget", "off"]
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
