"""Builds, records and reads small programs in a scratch folder."""

import json
import os
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
FLUORO = Path(os.environ.get("FLUORO", ROOT / "build" / "fluoro")).resolve()
PROGRAMS = ROOT / "tests" / "programs"


def cxx(compiler):
    return compiler.replace("clang", "clang++").replace("gcc", "g++")


class Project:
    def __init__(self, folder):
        self.folder = Path(folder)

    def run(self, *command, status=0, env=None, timeout=120, **options):
        """Runs a command in the folder and checks its status; None accepts any."""
        done = subprocess.run(
            [str(word) for word in command],
            cwd=self.folder,
            env={**os.environ, **(env or {})},
            capture_output=True,
            text=True,
            errors="surrogateescape",
            timeout=timeout,
            check=False,
            **options,
        )
        assert status in (None, done.returncode), f"{command}: {done.returncode}\n{done.stderr}"
        return done

    def fluoro(self, *arguments, **options):
        return self.run(FLUORO, *arguments, **options)

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    def build(self, source, *flags, compiler="gcc", output="program"):
        """Builds a file, given by its path or by its name under tests/programs, with sleds."""
        source = PROGRAMS / source
        driver = cxx(compiler) if source.suffix == ".cc" else compiler
        self.fluoro("cc", driver, "-O2", "-g", source, *flags, "-o", output)
        return self.folder / output

    def record(self, *arguments, **options):
        return self.fluoro("record", *arguments, **options)

    def json(self, command, *arguments):
        return json.loads(self.fluoro(command, "--format", "json", *arguments).stdout)

    def functions(self, *arguments):
        """The report's rows by name, but for those that only samples found."""
        rows = self.json("report", *arguments)["functions"]
        return {row["name"]: row for row in rows if row["tier"] != "sampled"}

    def paths(self, *arguments):
        """Calls by stack, where they are known: {"main;step": 3}."""
        names, calls = {}, {}
        for node in self.json("tree", *arguments)["nodes"]:
            above = "" if node["parent"] is None else names[node["parent"]] + ";"
            path = names[node["id"]] = above + node["name"]
            if node["calls"] is not None:
                calls[path] = calls.get(path, 0) + node["calls"]
        return calls
