"""Installs pinned tools from npm and conda-forge into ${XDG_CACHE_HOME:-~/.cache}/fluoro/NAME.

    npm("speedscope", "speedscope@1.25.0") / "node_modules" / "speedscope"
    conda("go", "go-nocgo=1.26.3") / "bin" / "go"

Any number of processes may ask at once. A folder is filled again when its pins change, or when an
earlier attempt did not finish.
"""

import fcntl
import os
import shutil
import subprocess
import tarfile
from collections.abc import Callable
from pathlib import Path

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "fluoro"


class ToolError(Exception):
    pass


def cached(name: str, pin: str, fill: Callable[[Path], object]) -> Path:
    """The folder NAME, which `fill` creates unless it was last made for the same `pin`."""
    folder = CACHE / name
    stamp = folder / ".fluoro-pin"
    folder.parent.mkdir(parents=True, exist_ok=True)
    with folder.with_name(f"{folder.name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (stamp.exists() and stamp.read_text() == pin):
            shutil.rmtree(folder, ignore_errors=True)
            fill(folder)
            stamp.write_text(pin)
    return folder


def run(*command: str | Path, folder: Path | None = None) -> str:
    words = [str(word) for word in command]
    done = subprocess.run(words, cwd=folder, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        raise ToolError(f"`{' '.join(words)}` failed:\n{done.stdout}{done.stderr}")
    return done.stdout


def program(names: list[str], advice: str) -> str:
    for name in names:
        if path := shutil.which(name):
            return path
    raise ToolError(f"{names[0]} is not on PATH: {advice}")


def run_npm(folder: Path, *arguments: str) -> str:
    folder.mkdir()
    return run(program(["npm"], "install Node.js and npm"), *arguments, folder=folder)


def npm(name: str, *packages: str) -> Path:
    """A folder whose node_modules holds `packages`, each given as NAME@VERSION."""
    options = ["--prefix", ".", "--ignore-scripts", "--no-audit", "--no-fund", "--save-exact"]
    return cached(name, " ".join(packages), lambda to: run_npm(to, "install", *options, *packages))


def npm_files(name: str, package: str, *members: str) -> Path:
    """A folder with just these files of one package, under their base names."""

    def fill(folder: Path) -> None:
        tarball = folder / run_npm(folder, "pack", "--silent", package).split()[-1]
        with tarfile.open(tarball) as archive:
            for member in members:
                content = archive.extractfile(f"package/{member}")
                if content is None:
                    raise ToolError(f"{member} is not a file in {package}")
                (folder / Path(member).name).write_bytes(content.read())
        tarball.unlink()

    return cached(name, " ".join([package, *members]), fill)


def conda(name: str, *packages: str, dependencies: bool = True) -> Path:
    """A prefix that holds conda-forge's `packages`, each given as NAME=VERSION."""
    options = ["--override-channels", "-c", "conda-forge", *([] if dependencies else ["--no-deps"])]

    def fill(folder: Path) -> None:
        advice = f"install it, or mamba or conda, to get {' '.join(packages)} from conda-forge"
        installer = program(["micromamba", "mamba", "conda"], advice)
        run(installer, "create", "--yes", "--quiet", "--prefix", folder, *options, *packages)

    return cached(name, " ".join([*options, *packages]), fill)


def newest_gcc() -> str:
    """Not pinned, so that a release that changes its assembly fails the tests of a new machine."""
    return str(conda("gnu", "gxx_impl_linux-64") / "bin" / "x86_64-conda-linux-gnu-gcc")


def ruff() -> Path:
    return conda("ruff", "ruff=0.16.9", dependencies=False) / "bin" / "ruff"


if __name__ == "__main__":
    try:
        print(ruff())
    except ToolError as error:
        raise SystemExit(str(error)) from None


def aarch64_root(folder: Path) -> Path:
    """For qemu's -L: the libraries, and a list of clocks that has the generic timer."""
    root = folder / "aarch64-root"
    clocks = root / "sys/devices/system/clocksource/clocksource0/available_clocksource"
    if not clocks.exists():
        clocks.parent.mkdir(parents=True)
        clocks.write_text("arch_sys_counter\n")
        (root / "lib").symlink_to("/usr/aarch64-linux-gnu/lib")
    return root
