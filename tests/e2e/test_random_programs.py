"""Recorded trees against the ones that random programs compute. FLUORO_SEEDS=N tries more."""

import os

import pytest
from random_programs import expected_paths, generate


@pytest.mark.parametrize("seed", range(int(os.environ.get("FLUORO_SEEDS", "3"))))
def test_tree_is_the_programs_own(project, compiler, seed):
    source = project.write("random.cc", generate(seed))
    project.build(source, "-pthread", "-w", compiler=compiler)
    for mode in ("profile", "count", "trace"):
        for timer in ([], ["timer"]):
            wanted = expected_paths(
                project.record("-q", "--mode", mode, "./program", *timer).stdout
            )
            ticks = wanted.pop("ticks")
            found = project.paths()
            assert len(wanted) > 100
            assert {path: n for path, n in found.items() if "on_tick" not in path} == wanted
            assert (
                sum(n for path, n in found.items() if path.endswith("on_tick;tick_work")) == ticks
            )
            assert project.json("report")["lost_events"] == 0
