"""Every row of the table in docs/building.md names tests that exist."""

import re

from harness import ROOT


def test_each_row_is_backed_by_a_test():
    section = (ROOT / "docs" / "building.md").read_text().split("## What is supported")[1]
    rows = [line for line in section.splitlines() if line.startswith("| ")][1:]
    sources = "".join(path.read_text() for path in (ROOT / "tests" / "e2e").glob("test_*.py"))
    defined = set(re.findall(r"^def (test_\w+)", sources, re.MULTILINE))
    assert rows
    for row in rows:
        named = set(re.findall(r"`(test_\w+)`", row))
        assert named, row
        assert named <= defined, row
