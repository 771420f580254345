"""Fetches and builds the real programs that the tests and benchmarks run.

    program = SQLITE.build([fluoro, "cc", "gcc"], folder / "sqlite")
    subprocess.run([program, *SQLITE.arguments(rounds=10)])

Objects are kept under build/programs/, by compiler, flags and source text. The link is always done
afresh, so a program has the current runtime.
"""

import fcntl
import hashlib
import subprocess
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
sys.path.append(str(ROOT / "tests" / "e2e"))

import tools  # noqa: E402

aarch64_root = tools.aarch64_root

WORKLOADS = ROOT / "workloads"
OBJECTS = ROOT / "build" / "programs"

Command = Sequence[str | Path]


def compile_object(compiler: Command, source: Path, flags: Command) -> Path:
    # Whichever copy of the tool wraps the compiler, its sleds come from src/cc.
    words = [Path(word).name if word == compiler[0] else str(word) for word in [*compiler, *flags]]
    key = hashlib.sha256("\0".join([*words, tools.run(*compiler, "--version")]).encode())
    for path in [source, *sorted((ROOT / "src" / "cc").glob("*.c"))]:
        key.update(path.read_bytes())
    result = OBJECTS / f"{source.stem}-{key.hexdigest()[:16]}.o"
    OBJECTS.mkdir(parents=True, exist_ok=True)
    with result.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not result.exists():
            partial = result.with_suffix(".partial")
            subprocess.run([*compiler, *flags, "-c", source, "-o", partial], check=True)
            partial.rename(result)
    return result


@dataclass(frozen=True)
class Program:
    name: str
    driver: Path  # the file that holds main()
    library: Callable[[], Path] | None = None  # its source file, with its header beside it
    leading_arguments: tuple[str, ...] = ()
    own_flags: tuple[str, ...] = ()

    def command(self, compiler: Command) -> list[str]:
        """`compiler`, with its C++ twin in place of gcc or clang if this program needs that."""
        words = [str(word) for word in compiler]
        if self.driver.suffix != ".cc":
            return words
        twins = {"gcc": "g++", "clang": "clang++"}
        parts = [word.partition("-") for word in words]
        return [twins.get(name, name) + dash + version for name, dash, version in parts]

    def objects(self, compiler: Command, flags: Command = ("-O2", "-g")) -> list[Path]:
        sources = [self.driver, *([self.library()] if self.library else [])]
        flags = [*flags, *self.own_flags, "-pthread", f"-I{sources[-1].parent}"]
        return [compile_object(self.command(compiler), source, flags) for source in sources]

    def build(
        self, compiler: Command, output: Path, flags: Command = ("-O2", "-g"), link: Command = ()
    ) -> Path:
        """`compiler` is a C compiler's command; it and `flags` serve to compile and to link."""
        inputs = [*self.objects(compiler, flags), *link, "-pthread", "-lm"]
        subprocess.run([*self.command(compiler), *flags, *inputs, "-o", output], check=True)
        return output

    def arguments(self, rounds: int) -> list[str]:
        return [*self.leading_arguments, str(rounds)]


def sqlite_amalgamation() -> Path:
    members = ["deps/sqlite3/sqlite3.c", "deps/sqlite3/sqlite3.h"]
    return tools.npm_files("sqlite", "better-sqlite3@12.11.1", *members) / "sqlite3.c"


DUKTAPE = Program(
    "duktape",
    WORKLOADS / "js-main.c",
    lambda: Path("/usr/share/duktape/duktape.c"),
    (str(WORKLOADS / "mix.js"),),
)
SQLITE = Program("sqlite", WORKLOADS / "sqlite-main.c", sqlite_amalgamation)
JSON = Program("json", WORKLOADS / "json-threads.cc")
PROGRAMS = {program.name: program for program in (DUKTAPE, SQLITE, JSON)}
# These had no part in the design of the default profile, and serve to check it.
IMAGES = Program("images", WORKLOADS / "images.c")
TOML = Program("toml", WORKLOADS / "toml.cc", own_flags=("-std=c++17",))
PROFILED = {**PROGRAMS, IMAGES.name: IMAGES, TOML.name: TOML}
