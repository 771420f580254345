"""The engines that read a fleet's tables, and the queries that docs/fleet.md gives for them."""

import json
import re
import subprocess
from pathlib import Path
from typing import Any

import tools

ROOT = Path(__file__).resolve().parents[2]

Rows = list[dict[str, Any]]

DUCKDB_VIEWS, SPARK_VIEWS, *QUERIES = re.findall(
    r"```sql\n(.*?)```", (ROOT / "docs" / "fleet.md").read_text(), re.DOTALL
)


def duckdb(folder: Path, query: str) -> Rows:
    """Runs a query in the folder that holds `tables`."""
    program = tools.conda("duckdb", "duckdb-cli=1.5.1") / "bin" / "duckdb"
    output = tools.run(program, "-json", "-c", DUCKDB_VIEWS + query, folder=folder)
    rows: Rows = json.loads(output or "[]")
    return rows


def copy_periods(tool: Path, folder: Path, lines: list[str]) -> None:
    """Runs tests/tools/copy_period.c, which is built beside `tool`."""
    text = "".join(f"{line}\n" for line in lines)
    subprocess.run([tool.parent / "copy-period"], cwd=folder, input=text, text=True, check=True)
